"""The probe's replies. Each frame is a line of JSON, followed by `size` bytes of data."""

from __future__ import annotations

import json
import threading
import zlib
from typing import IO, Any, Callable, Dict, Iterator, NamedTuple

Json = Dict[str, Any]

_MIN_COMPRESSED_BYTES = 512
_MAX_HEADER = 1 << 20


class WireFrame(NamedTuple):
    """`kind` is the name of the `Output` method that sends it; "alive" is a heartbeat, "done" the end."""

    kind: str
    meta: Json
    data: bytes = b""


class Output:
    """Sends frames to the collector. Any thread may use it, but only one at a time may send a log."""

    def __init__(self, send: Callable[[WireFrame], None]) -> None:
        self.send = send

    def json(self, name: str, value: object, rows_cut: int | None = 0) -> None:
        """Send a JSON file. `rows_cut` is the number of rows that are missing, or None if unknown."""
        self.send(WireFrame("json", {"name": name, "rows_cut": rows_cut}, _encode(value)))

    def text(self, name: str, text: str) -> None:
        self.send(WireFrame("text", {"name": name}, text.encode(errors="replace")))

    def info(self, **values: object) -> None:
        """Send values that the collector needs. They do not become a file of the bundle."""
        self.send(WireFrame("info", {}, _encode(values)))

    def learn(self, source: object) -> None:
        """Send text or JSON to be searched for secrets. It is never stored."""
        self.send(WireFrame("learn", {}, _encode(source)))

    def secret(self, value: str) -> None:
        self.send(WireFrame("secret", {}, value.encode(errors="replace")))

    def outcome(self, source: str, status: str, reason: str = "", seconds: float = 0) -> None:
        meta = {"source": source, "status": status, "reason": reason, "seconds": round(seconds, 2)}
        self.send(WireFrame("outcome", meta))

    def log_start(self, name: str, size: int | None, modified: float | None, whole: bool = False) -> None:
        """Start a log. `whole` means that no cut follows, so the collector need not count lines."""
        self.send(WireFrame("log_start", {"name": name, "size": size, "modified": modified, "whole": whole}))

    def log_data(self, data: bytes) -> None:
        self.send(WireFrame("log_data", {}, data))

    def log_cut(self, lines: int | None, reason: str) -> None:
        self.send(WireFrame("log_cut", {"lines": lines, "reason": reason}))

    def log_end(self) -> None:
        self.send(WireFrame("log_end", {}))


def _encode(value: object) -> bytes:
    # Bytes that are not UTF-8 reach here as lone surrogates, which strict JSON readers refuse.
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def frame_writer(stream: IO[bytes], compress: bool = False) -> Callable[[WireFrame], None]:
    lock = threading.Lock()

    def send(frame: WireFrame) -> None:
        packed = compress and len(frame.data) > _MIN_COMPRESSED_BYTES
        data = zlib.compress(frame.data, 1) if packed else frame.data
        header = json.dumps([frame.kind, frame.meta, len(data), packed]).encode()
        with lock:
            stream.write(header + b"\n")
            stream.write(data)
            # Each flush wakes the collector, so a log is flushed only at its end.
            if frame.kind not in ("log_start", "log_data"):
                stream.flush()

    return send


def read_frames(stream: IO[bytes]) -> Iterator[WireFrame]:
    """Yield frames until "done". Raises `EOFError` if the stream ends early or is corrupt."""
    while True:
        try:
            kind, meta, size, packed = json.loads(stream.readline(_MAX_HEADER))
            data = stream.read(size)
            frame = WireFrame(kind, meta, zlib.decompress(data) if packed else data)
        except (TypeError, ValueError, zlib.error):
            raise EOFError from None
        if len(data) < size:
            raise EOFError
        if kind == "done":
            return
        if kind != "alive":
            yield frame
