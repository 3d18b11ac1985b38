"""Pass a command's standard output and error through unchanged, and keep a copy."""

import fcntl
import os
import re
import select
import stat
import subprocess
import sys
import termios
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress

import psutil

from raydoctor.bundle import cuts

# Together they are under the 4 MB of pasted text in which analysis also reads tables.
_HEAD_SIZE, _TAIL_SIZE = 500_000, 3_000_000
_READ_SIZE = 1 << 16
# The most that a pipe can hold, and so the most that a command can leave unread when it exits.
_PIPE_SIZE = 1 << 20
_POLL_SECONDS = 0.05
# In a file, raydoctor's messages lie among the command's.
_OWN_LINE = re.compile(rb"(?m)^raydoctor: .*\n")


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
            unfinished = b"".join(line + b"\n" for line in self._unfinished.values() if line)
            return _OWN_LINE.sub(b"", head + self._tail + unfinished)


class Relay(ABC):
    """Copies one of the command's streams into the transcript, on a thread."""

    # What the command writes to. With None, it inherits raydoctor's own stream.
    command_end: int | None = None

    def __init__(self, target: int, transcript: Transcript) -> None:
        self._target, self._transcript = target, transcript
        self._stop_reader, self._stop_writer = os.pipe()
        self._thread = threading.Thread(target=self._copy, daemon=True)

    def start(self) -> None:
        if self.command_end:
            os.close(self.command_end)
        self._thread.start()

    def stop(self) -> None:
        """Ask the thread to end once it has copied what the command left unread."""
        os.close(self._stop_writer)

    def is_done(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def copy_window_size(self) -> None:
        return

    @abstractmethod
    def _copy(self) -> None: ...


class _FileRelay(Relay):
    """The command writes to the file itself, so it meets a full disk as it would alone. This reads along."""

    def __init__(self, target: int, transcript: Transcript) -> None:
        # On macOS, /dev/fd would give a descriptor that can only write.
        files = psutil.Process().open_files() if sys.platform == "darwin" else []
        self._source = os.open(
            next((f.path for f in files if f.fd == target), f"/dev/fd/{target}"), os.O_RDONLY
        )
        self._offset = os.fstat(self._source).st_size
        super().__init__(target, transcript)

    def _copy(self) -> None:
        is_last = False
        with suppress(OSError):
            while not is_last:
                is_last = bool(select.select([self._stop_reader], [], [], _POLL_SECONDS)[0])
                size = os.fstat(self._source).st_size
                # A file that has shrunk was truncated by log rotation.
                self._offset = 0 if size < self._offset else self._offset
                while self._offset < size and (data := os.pread(self._source, _READ_SIZE, self._offset)):
                    self._offset += len(data)
                    self._transcript.add(self._target, data)


class _PipeRelay(Relay):
    """Passes output on. For a terminal the command gets a pseudo-terminal, to keep colours and buffering."""

    def __init__(self, target: int, transcript: Transcript) -> None:
        super().__init__(target, transcript)
        self._source, self.command_end = os.openpty() if os.isatty(target) else os.pipe()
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
                self._transcript.add(self._target, data)
                self._write(data)
                left -= len(data) if self._stop_reader in ready else 0
            # A background process still holds the stream. Without a reader, its next write would kill it.
            subprocess.Popen(["cat"], stdin=self._source, stdout=self._target, stderr=subprocess.DEVNULL)
        except OSError:
            # A pseudo-terminal ends with EIO. After a failed write, closing the source passes the error on.
            return
        finally:
            os.close(self._source)

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._target, data) :]
            except BlockingIOError:
                select.select([], [self._target], [])


def open_relays(transcript: Transcript) -> tuple[list[Relay], list[int | None]]:
    """Return the relays, and the command's standard output and error. One file has one, to keep order."""
    output = _relay_for(1, transcript)
    errors = output if os.path.sameopenfile(1, 2) else _relay_for(2, transcript)
    relays = [relay for relay in dict.fromkeys((output, errors)) if relay]
    return relays, [relay.command_end if relay else None for relay in (output, errors)]


def _relay_for(target: int, transcript: Transcript) -> Relay | None:
    """Only a pipe, a socket or a terminal can hand its write errors on. Anything else is given as it is."""
    file = os.fstat(target)
    can_relay = stat.S_ISFIFO(file.st_mode) or stat.S_ISSOCK(file.st_mode) or os.isatty(target)
    if can_relay or os.path.samestat(file, os.stat(os.devnull)):
        return _PipeRelay(target, transcript)
    with suppress(OSError):
        return _FileRelay(target, transcript) if stat.S_ISREG(file.st_mode) else None
    return None
