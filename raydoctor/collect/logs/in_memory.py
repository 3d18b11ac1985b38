"""Cut logs in the collector's own process, by the same rules as on a node."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache

from isal import isal_zlib

from raydoctor.bundle import cuts
from raydoctor.bundle.deflate import CHUNK_SIZE
from raydoctor.probe.log_files.excerpts import Log, Omission
from raydoctor.probe.protocol import Output
from raydoctor.probe.steps.logs import Tools, cut_logs, excerpt_frames
from raydoctor.text.multisearch import Scanner


class MarkedLog(Log):
    """A log that may have been cut before. `why_short` is the reason for the cut markers in it."""

    why_short = ""

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        # Chunks end at line breaks, so that no marker is split.
        while start < end:
            chunk = self.read(start, min(start + CHUNK_SIZE, end))
            chunk = chunk[: chunk.rfind(b"\n") + 1] or chunk
            start += len(chunk)
            yield chunk

    def count_lines(self, start: int, end: int) -> int | None:
        lines = 0
        for chunk in self.chunks(start, end):
            if cuts.marker(None) in chunk:
                return None
            lines += cuts.lines_spanned(chunk)
        return lines

    def pieces(self) -> Iterator[bytes | Omission]:
        for piece in super().pieces():
            if isinstance(piece, Omission):
                yield piece
                continue
            for part in cuts.split_at_markers(piece):
                yield part if isinstance(part, bytes) else Omission(part, self.why_short)


class HeldLog(MarkedLog):
    def __init__(self, name: str, content: bytes, weight: float, traces_only: bool, why_short: str) -> None:
        super().__init__(name, len(content), weight, traces_only)
        self.content, self.why_short = content, why_short

    def read(self, start: int, end: int) -> bytes:
        return self.content[start:end]


def send_logs(logs: list[HeldLog], budget: int | None, literals: Sequence[str], output: Output) -> list[str]:
    """Send what fits the budget, as the probe would. Return what the user should be told."""
    problems = cut_logs(logs, budget, literals, FAST_TOOLS, math.inf)
    for log in logs:
        if log.kept:
            output.log_start(log.name, None if cuts.marker(None) in log.content else log.size, None)
            for frame in excerpt_frames(log):
                output.send(frame)
            output.log_end()
    return problems


@lru_cache(2)
def _scanner(literals: tuple[bytes, ...]) -> Scanner:
    return Scanner(literals, literal=True)


def _search(logs: Sequence[Log], literals: Sequence[bytes], deadline: float) -> bool:
    scanner, overlap = _scanner(tuple(literals)), max(map(len, literals))
    for log in logs:
        for offset in range(0, log.size, CHUNK_SIZE):
            if time.monotonic() > deadline:
                return False
            for end, index in scanner.scan(log.read(offset, min(offset + CHUNK_SIZE + overlap, log.size))):
                if (start := end - len(literals[index])) < CHUNK_SIZE:
                    log.note(literals[index], offset + start)
    return True


FAST_TOOLS = Tools(_search, isal_zlib.compress)
