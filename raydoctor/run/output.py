"""Pass a command's standard output and error through unchanged, and keep a copy."""

import fcntl
import os
import select
import subprocess
import termios
import threading
import time
from contextlib import suppress

from raydoctor.bundle import cuts

# Together they are under the 4 MB of pasted text in which analysis also reads tables.
_HEAD_SIZE, _TAIL_SIZE = 500_000, 3_000_000
_READ_SIZE = 1 << 16
# The most that a pipe can hold, and so the most that a command can leave unread when it exits.
_PIPE_SIZE = 1 << 20


def say(message: str) -> None:
    with suppress(OSError):
        os.write(2, f"raydoctor: {message}\n".encode(errors="replace"))


class Transcript:
    """The start and the end of the output, in bounded memory."""

    def __init__(self) -> None:
        self.last_output = time.monotonic()
        self._head, self._tail = bytearray(), bytearray()
        self._lines_cut = 0
        # By stream. A line waits here for its end, so that the two streams never mix within a line.
        self._unfinished: dict[int, bytes] = {}
        self._lock = threading.Lock()

    def add(self, stream: int, data: bytes) -> None:
        with self._lock:
            self.last_output = time.monotonic()
            data = self._unfinished.get(stream, b"") + data
            end = data.rfind(b"\n") + 1 or (len(data) if len(data) > _READ_SIZE else 0)
            self._unfinished[stream] = data[end:]
            (self._head if len(self._head) < _HEAD_SIZE else self._tail).extend(data[:end])
            if (excess := len(self._tail) - _TAIL_SIZE) > 0:
                cut = self._tail.find(b"\n", excess, excess + _READ_SIZE) + 1 or excess
                self._lines_cut += max(self._tail.count(b"\n", 0, cut), not self._lines_cut)
                del self._tail[:cut]

    def content(self) -> bytes:
        with self._lock:
            head = bytes(self._head)
            if self._lines_cut:
                head = head.removesuffix(b"\n") + b"\n" + cuts.marker(self._lines_cut)
            return head + self._tail + b"".join(line + b"\n" for line in self._unfinished.values() if line)


class Relay:
    """Copies what the command writes to `command_end` to the file descriptor `target`, on a thread.

    If the target is a terminal, the command gets a pseudo-terminal, so it keeps its colours and buffering.
    """

    def __init__(self, target: int, transcript: Transcript) -> None:
        self._target, self._transcript = target, transcript
        self._source, self.command_end = os.openpty() if os.isatty(target) else os.pipe()
        self._stop_reader, self._stop_writer = os.pipe()
        self._has_lost_output = False
        self._thread = threading.Thread(target=self._copy, daemon=True)
        if os.isatty(target):
            mode = termios.tcgetattr(target)
            # The real terminal turns "\n" into "\r\n". It must not be done twice.
            mode[1] &= ~termios.OPOST
            termios.tcsetattr(self.command_end, termios.TCSANOW, mode)
            self.copy_window_size()

    def copy_window_size(self) -> None:
        with suppress(OSError):
            size = fcntl.ioctl(self._target, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._source, termios.TIOCSWINSZ, size)

    def start(self) -> None:
        os.close(self.command_end)
        self._thread.start()

    def stop(self) -> None:
        """Ask the thread to end once it has copied what the command left unread."""
        os.close(self._stop_writer)

    def is_done(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _copy(self) -> None:
        left = _PIPE_SIZE
        try:
            while left > 0:
                ready = select.select([self._source, self._stop_reader], [], [])[0]
                # The command's last output may have arrived just after `select` looked at the source.
                if not select.select([self._source], [], [], 0)[0]:
                    break
                if not (data := os.read(self._source, _READ_SIZE)):
                    return
                self._write(data)
                self._transcript.add(self._target, data)
                left -= len(data) if self._stop_reader in ready else 0
            # A background process still holds the stream. Without a reader, its next write would kill it.
            subprocess.Popen(["cat"], stdin=self._source, stdout=self._target, stderr=subprocess.DEVNULL)
        except OSError:
            # A pseudo-terminal ends with EIO. After EPIPE, closing the source passes SIGPIPE on.
            return
        finally:
            os.close(self._source)

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._target, data) :]
            except BlockingIOError:
                select.select([], [self._target], [])
            except BrokenPipeError:
                raise
            except OSError as error:
                # A full disk or a closed terminal loses the output, but must not end the command.
                if not self._has_lost_output:
                    say(f"some of the command's output could not be written: {error.strerror}.")
                self._has_lost_output = True
                return


def open_relays(transcript: Transcript) -> dict[int, Relay]:
    """Return the relays for descriptors 1 and 2. If both lead to one file they share one, to keep order."""
    output = Relay(1, transcript)
    return {1: output, 2: output if os.path.sameopenfile(1, 2) else Relay(2, transcript)}
