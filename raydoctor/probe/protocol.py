"""What the probe sends back: frames, each a line of JSON followed by `size` bytes."""

from __future__ import annotations

import json
import threading
import zlib
from typing import IO, Any, Callable, Dict, Iterator, NamedTuple

Json = Dict[str, Any]

_WORTH_PACKING = 512
_MAX_HEADER = 1 << 20


class Frame(NamedTuple):
    """`kind` is the name of the `Output` method that sends it; "alive" is a heartbeat, "done" the end."""

    kind: str
    meta: Json
    data: bytes = b""


class Output:
    """The probe's voice. Any thread may speak, but only one may be sending a log."""

    def __init__(self, send: Callable[[Frame], None]) -> None:
        self.send = send

    def json(self, name: str, value: object, rows_cut: int | None = 0) -> None:
        """A JSON file. `rows_cut` counts rows that Ray withheld; None if it does not say how many."""
        self.send(Frame("json", {"name": name, "rows_cut": rows_cut}, _encode(value)))

    def text(self, name: str, text: str) -> None:
        self.send(Frame("text", {"name": name}, text.encode(errors="replace")))

    def info(self, **values: object) -> None:
        """Values for the collector itself, which are not a file of the bundle."""
        self.send(Frame("info", {}, _encode(values)))

    def learn(self, source: object) -> None:
        """Text or JSON in which to look for secrets. It is never stored."""
        self.send(Frame("learn", {}, _encode(source)))

    def secret(self, value: str) -> None:
        self.send(Frame("secret", {}, value.encode(errors="replace")))

    def outcome(self, source: str, status: str, reason: str = "", seconds: float = 0) -> None:
        meta = {"source": source, "status": status, "reason": reason, "seconds": round(seconds, 2)}
        self.send(Frame("outcome", meta))

    def log_start(self, name: str, size: int | None, modified: float | None, whole: bool = False) -> None:
        """`whole` promises that no cut follows, which spares the collector counting lines."""
        self.send(Frame("log_start", {"name": name, "size": size, "modified": modified, "whole": whole}))

    def log_data(self, data: bytes) -> None:
        self.send(Frame("log_data", {}, data))

    def log_cut(self, lines: int | None, reason: str) -> None:
        self.send(Frame("log_cut", {"lines": lines, "reason": reason}))

    def log_end(self) -> None:
        self.send(Frame("log_end", {}))


def _encode(value: object) -> bytes:
    # Bytes that are not UTF-8 reach here as lone surrogates, which strict JSON readers refuse.
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def frame_writer(stream: IO[bytes], compress: bool = False) -> Callable[[Frame], None]:
    lock = threading.Lock()

    def send(frame: Frame) -> None:
        packed = compress and len(frame.data) > _WORTH_PACKING
        data = zlib.compress(frame.data, 1) if packed else frame.data
        header = json.dumps([frame.kind, frame.meta, len(data), packed]).encode()
        with lock:
            stream.write(header + b"\n")
            stream.write(data)
            # A log's end follows, and each flush wakes the collector.
            if frame.kind not in ("log_start", "log_data"):
                stream.flush()

    return send


def read_frames(stream: IO[bytes]) -> Iterator[Frame]:
    """The frames before "done". Raises `EOFError` if the stream breaks off or is garbled."""
    while True:
        try:
            kind, meta, size, packed = json.loads(stream.readline(_MAX_HEADER))
            data = stream.read(size)
            frame = Frame(kind, meta, zlib.decompress(data) if packed else data)
        except (TypeError, ValueError, zlib.error):
            raise EOFError from None
        if len(data) < size:
            raise EOFError
        if kind == "done":
            return
        if kind != "alive":
            yield frame
