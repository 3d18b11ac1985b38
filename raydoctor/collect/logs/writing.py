"""Stream logs into the bundle, marking where lines were cut."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice, takewhile

import msgspec

from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import Cut, Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.replies import timed
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.probe.protocol import Json, WireFrame

# Masking and deflating release the GIL. A file of up to this many frames is handed to another thread whole.
_THREADS, _FRAMES_HELD = 2, 3
# With a smaller file, threads would spend more time passing the GIL than they save.
_WORTH_A_THREAD = 64 << 10
# Enough that a large file at the front of the queue does not leave the other thread idle.
_QUEUED_FILES, _QUEUED_BYTES = 16, 8 << 20


def receive_logs(
    transport: Transport, request: Json, seconds: float, host: str | None, writer: BundleWriter
) -> None:
    """Stage a host's logs. If the transfer fails, keep the complete files and raise `TransportError`."""
    pending: deque[tuple[Future[None], int]] = deque()
    with (
        closing(transport.ask(timed(request, seconds), seconds)) as frames,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        try:
            for frame in frames:
                if frame.kind == "outcome":
                    writer.record(msgspec.convert({**frame.meta, "host": host}, Outcome))
                elif frame.kind == "log_start":
                    path = f"hosts/{host}/{frame.meta['name']}" if host else frame.meta["name"]
                    body = takewhile(lambda part: part.kind != "log_end", frames)
                    head = list(islice(body, _FRAMES_HELD))
                    size = sum(len(part.data) for part in head)
                    if len(head) == _FRAMES_HELD:
                        add_log(writer, path, frame.meta, chain(head, body))
                    elif size < _WORTH_A_THREAD:
                        add_log(writer, path, frame.meta, head)
                    else:
                        pending.append((pool.submit(add_log, writer, path, frame.meta, head), size))
                while len(pending) > _QUEUED_FILES or sum(size for _, size in pending) > _QUEUED_BYTES:
                    pending.popleft()[0].result()
        finally:
            for future, _ in pending:
                future.result()


def add_log(writer: BundleWriter, path: str, about: Json, body: Iterable[WireFrame]) -> None:
    if ".." in path.split("/"):
        raise TransportError(f"the host sent a file named {path!r}")
    made: list[Cut] = []
    entry = writer.add(path, _marked(body, made, about.get("whole", False)), modified=about["modified"])
    if entry and made:
        entry.cuts, entry.original_size = made, about["size"]


def _marked(body: Iterable[WireFrame], made: list[Cut], whole: bool) -> Iterator[bytes]:
    next_line: int | None = None if whole else 1
    uncounted = b""
    for frame in body:
        # Lines are counted one chunk late, so a file of one chunk needs no counting.
        if next_line is not None:
            next_line += uncounted.count(b"\n")
        if frame.kind == "log_cut":
            lines, uncounted = frame.meta["lines"], b""
            made.append(Cut(unit="lines", count=lines, first_line=next_line, reason=frame.meta["reason"]))
            next_line = None if next_line is None or lines is None else next_line + lines
            yield cuts.marker(lines)
        elif frame.kind == "log_data":
            uncounted = frame.data
            yield frame.data
