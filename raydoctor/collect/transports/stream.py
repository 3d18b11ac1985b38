"""Send the probe and a request over a byte stream, and read the frames that come back."""

import io
import json
import math
import re
import socket
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import raydoctor.probe
from raydoctor.bundle.masked_log import get_logger
from raydoctor.collect.transports.base import STOPPED, Transport, TransportError, too_slow
from raydoctor.probe.commands import last_words
from raydoctor.probe.protocol import Json, WireFrame, read_frames

# The loader prints its clock, and again for each empty line. Any other line holds the probe's sources and the
# request, so nothing is installed or left on the node. It has no single quote, so it is easy to quote.
LOADER = """import json,sys,time
m=b"\\n"
while m==b"\\n":print("raydoctor-time",time.time(),flush=True);m=sys.stdin.buffer.readline()
s,r=json.loads(m);g={};exec(s["bootstrap"],g);g["load"](s).serve(r)"""
PYTHON_ARGUMENTS = ("-I", "-S", "-c", LOADER)
_TIME = re.compile(rb"raydoctor-time (\d+(?:\.\d+)?)\r?\n")
_CLOCK_SAMPLES = 4
_BUFFER, _IN_FLIGHT = 1 << 18, 1 << 20

logger = get_logger(__name__)


@cache
def _probe_sources() -> bytes:
    folder = Path(raydoctor.probe.__file__).parent
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*.py"))
    sources = {".".join(path.with_suffix("").parts): (folder / path).read_text("utf-8") for path in paths}
    return json.dumps(sources).encode()


class StreamTransport(Transport, ABC):
    """The probe sends a heartbeat, so a host that is silent for `max_silence` seconds counts as lost."""

    def __init__(self, via: str, max_silence: float = math.inf) -> None:
        self.via = via
        self._max_silence = max_silence
        self._sockets: set[socket.socket] = set()
        self._closed = False

    @abstractmethod
    def _connect(
        self, ours: socket.socket, theirs: socket.socket, errors: IO[bytes]
    ) -> AbstractContextManager[None]:
        """Start a loader that talks on `theirs` and writes its errors to `errors`. Stop it on exit."""

    def ask(self, request: Json, seconds: float) -> Generator[WireFrame, None, None]:
        ours, theirs = socket.socketpair()
        # With the default buffer, the probe and this process wait for each other several times in each frame.
        with suppress(OSError):
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _IN_FLIGHT)
        line, started = _TimedSocket(ours, seconds, self._max_silence), time.monotonic()
        with ours, theirs, tempfile.TemporaryFile() as errors:
            self._sockets.add(ours)
            try:
                if self._closed:
                    raise TransportError(STOPPED)
                with self._connect(ours, theirs, errors):
                    try:
                        yield from self._exchange(line, request)
                    finally:
                        hang_up(ours)
            except TimeoutError:
                raise TransportError(line.why_timed_out()) from None
            except (EOFError, ConnectionError):
                errors.seek(0)
                reason = last_words(errors.read()) or line.why_closed()
                raise TransportError(STOPPED if self._closed else reason) from None
            finally:
                self._sockets.discard(ours)
                logger.debug(
                    "Probe step %s via %s: %.2f s", request["step"], self.via, time.monotonic() - started
                )

    def close(self) -> None:
        self._closed = True
        for each in list(self._sockets):
            hang_up(each)

    def _exchange(self, line: "_TimedSocket", request: Json) -> Iterator[WireFrame]:
        line.read_time()
        if request.get("clock"):
            error, offset = min(line.compare_clocks() for _ in range(_CLOCK_SAMPLES))
            clock = {"clock_offset": round(offset, 3) or 0, "clock_error": round(error + 0.001, 3)}
            yield WireFrame("info", {}, json.dumps(clock).encode())
        # Connecting has taken some of the probe's time.
        seconds = request["seconds"] * line.share_left()
        request = {**request, "seconds": seconds, "compress": not self.is_local}
        line.send(b"[%b,%b]\n" % (_probe_sources(), json.dumps(request).encode()))
        yield from read_frames(line.reader)


def hang_up(connection: socket.socket) -> None:
    """Close the connection. The probe then exits, and any thread that waits for it wakes up."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _TimedSocket(io.RawIOBase):
    """A socket whose reads and writes share one deadline."""

    def __init__(self, connection: socket.socket, seconds: float, max_silence: float) -> None:
        self._socket, self._seconds, self._max_silence = connection, seconds, max_silence
        self._end = time.monotonic() + seconds
        self._last_output = b""
        self._started = False
        self.reader = io.BufferedReader(self, _BUFFER)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._limit_wait()
        return self._socket.recv_into(buffer)

    def send(self, data: bytes) -> None:
        self._limit_wait()
        self._socket.sendall(data)

    def read_time(self) -> float:
        # Login banners and shell start-up files may print before the loader does.
        for text in iter(lambda: self.reader.readline(_BUFFER), b""):
            if match := _TIME.search(text):
                self._started = True
                return float(match[1])
            self._last_output = text.strip() or self._last_output
        raise EOFError

    def compare_clocks(self) -> tuple[float, float]:
        """Return the uncertainty, which is half a round trip, and the offset of the host's clock."""
        asked = time.time()
        self.send(b"\n")
        theirs = self.read_time()
        error = abs(time.time() - asked) / 2
        return error, theirs - asked - error

    def share_left(self) -> float:
        left = self._end - time.monotonic()
        return left / self._seconds if left > 0 else 0

    def why_timed_out(self) -> str:
        if self.share_left() and self._max_silence < self._seconds:
            return f"{'it sent nothing for' if self._started else 'no answer in'} {self._max_silence:.0f} s"
        return too_slow(self._seconds)

    def why_closed(self) -> str:
        if self._started:
            return "the connection broke off"
        return last_words(self._last_output) or "it ended without running the probe; is its input passed on?"

    def _limit_wait(self) -> None:
        left = self._end - time.monotonic()
        if left <= 0:
            raise TimeoutError
        # Windows takes no timeout of more than some weeks.
        self._socket.settimeout(min(left, self._max_silence, 86400))
