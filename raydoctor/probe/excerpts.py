"""Which parts of which logs to keep when they do not all fit: evidence first, then heads and tails."""

from __future__ import annotations

import re
import zlib
from bisect import bisect_left
from collections import Counter
from typing import Iterator, List, NamedTuple, Tuple

Range = Tuple[int, int]
Ranges = List[Range]

# Ray's markers say whose output follows.
MARKERS = (b":job_id:", b":actor_name:", b":task_name:")
_BEFORE, _AFTER, _LINE = 3 << 10, 12 << 10, 1 << 10
_LONG_LINE = 32 << 10
_FIRST_TAIL = 2 << 10
# A member's two zip headers and its manifest entry, besides its name; and one cut's marker and entry.
_FILE_COST, _CUT_COST = 200, 40
_MAX_OFFSETS = 2000
# A progress bar makes one line of any length, which can be entered wherever the bar is drawn anew.
_BREAK = re.compile(rb"\n|\r(?!\n)")
_VARIABLE = re.compile(rb"\w*\d\w*")


class Cut(NamedTuple):
    lines: int | None


class Log:
    """A log that can be read anywhere. `weight` scales its share of the room for heads and tails."""

    def __init__(self, name: str, size: int, weight: float) -> None:
        self.name, self.size, self.weight = name, size, weight
        self.kept: Ranges = []
        self.found: dict[bytes, list[int]] = {}
        self._sightings: Counter[bytes] = Counter()

    def read(self, start: int, end: int) -> bytes:
        raise NotImplementedError

    def count_lines(self, start: int, end: int) -> int | None:
        return sum(chunk.count(b"\n") for chunk in self.chunks(start, end))

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, 1 << 20):
            yield self.read(offset, min(offset + (1 << 20), end))

    def note(self, literal: bytes, offset: int) -> None:
        """Remember where a literal stands. Past a limit, only an ever thinner sample and the last one."""
        offsets = self.found.setdefault(literal, [])
        self._sightings[literal] += 1
        stride = 1 + self._sightings[literal] // (_MAX_OFFSETS * (50 if literal in MARKERS else 1))
        if self._sightings[literal] % stride:
            offsets.pop()
        offsets.append(offset)

    def line_at(self, offset: int) -> Range:
        start = max(offset - _LINE, 0)
        start += self.read(start, offset).rfind(b"\n") + 1
        rest = self.read(offset, min(offset + _LINE, self.size))
        return start, offset + (rest.find(b"\n") + 1 or len(rest))

    def pieces(self) -> Iterator[bytes | Cut]:
        """The kept ranges, trimmed to whole lines, with a `Cut` for each gap."""
        position = 0
        for start, end in map(self._whole_lines, self.kept):
            if start < end:
                if start > position:
                    yield Cut(self.count_lines(position, start))
                yield from self.chunks(start, end)
                position = end
        if position < self.size:
            lines = self.count_lines(position, self.size - 1)
            yield Cut(None if lines is None else lines + 1)

    def _whole_lines(self, span: Range) -> Range:
        # Half a line could hold half a secret, which nothing would recognise.
        start, end = span
        if start:
            line_break = _BREAK.search(self.read(start - 1, min(start + (1 << 16), end)))
            start = start + line_break.start() if line_break else end
        if end < self.size:
            look_from = max(end - (1 << 16), start)
            newline = self.read(look_from, end).rfind(b"\n")
            end = look_from + newline + 1 if newline >= 0 else start
        return start, end


def merged(ranges: Ranges) -> Ranges:
    result: Ranges = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


def fits_whole(logs: list[Log], budget: int) -> bool:
    return sum(log.size + _FILE_COST + 2 * len(log.name) for log in logs) <= budget


def choose(logs: list[Log], budget: int) -> None:
    """Fill in each log's `kept`, to about `budget` bytes once deflated."""
    purse = _Purse(budget)
    evidence = _ranked_evidence(logs)
    for log, offset in evidence:
        # Some room is saved for the ends of logs, which show what was going on when all went quiet.
        if purse.left < budget // 5:
            break
        purse.keep(log, [_around(log, offset), *_markers_before(log, offset)])
    tail, wanting = _FIRST_TAIL, sorted(logs, key=lambda log: -log.weight)
    while wanting:
        grown = []
        for log in wanting:
            length = int(tail * log.weight)
            if purse.keep(log, [(0, length // 2), (log.size - length, log.size)]) and length < log.size:
                grown.append(log)
        tail, wanting = tail * 3 // 2, grown


def _ranked_evidence(logs: list[Log]) -> list[tuple[Log, int]]:
    """Every literal's first kind of line, then every literal's second...; repeats of a line come last."""
    ranked = []
    repeats: Counter[tuple[bytes, bytes]] = Counter()
    turns: Counter[tuple[bytes, int]] = Counter()
    for log in sorted(logs, key=lambda log: -log.weight):
        for literal, offsets in log.found.items():
            if literal in MARKERS:
                continue
            firsts = {_VARIABLE.sub(b"", log.read(*log.line_at(at))): at for at in reversed(offsets)}
            for template, offset in [*reversed(list(firsts.items())), (b"", offsets[-1])]:
                repeat = repeats[literal, template] = repeats[literal, template] + 1
                turns[literal, repeat] += 1
                ranked.append((repeat * turns[literal, repeat], log, offset))
    ranked.sort(key=lambda entry: entry[0])
    return [(log, offset) for _, log, offset in ranked]


def _around(log: Log, offset: int) -> Range:
    """Wider than usual where the line itself is long, since half a line is dropped."""
    earliest = max(offset - _LONG_LINE, 0)
    before = log.read(earliest, offset)
    line_break = max(before.rfind(b"\n"), before.rfind(b"\r"))
    start = earliest + line_break + 1 if line_break >= 0 or not earliest else offset
    end = offset + log.read(offset, min(offset + _LONG_LINE, log.size)).find(b"\n") + 1
    return min(start, offset - _BEFORE), max(end, offset + _AFTER)


def _markers_before(log: Log, offset: int) -> Iterator[Range]:
    for marker in MARKERS:
        offsets = log.found.get(marker, [])
        index = bisect_left(offsets, offset)
        if index:
            yield log.line_at(offsets[index - 1])


class _Purse:
    def __init__(self, budget: int) -> None:
        self.left = budget

    def keep(self, log: Log, ranges: Ranges) -> bool:
        """Add the ranges to the log's excerpt, if what is new in them fits."""
        wanted = merged([(max(start, 0), min(end, log.size)) for start, end in ranges])
        kept = merged(log.kept + wanted)
        cost = _CUT_COST * (len(kept) - len(log.kept)) + (0 if log.kept else _FILE_COST + 2 * len(log.name))
        for start, end in _outside(wanted, log.kept):
            for chunk in log.chunks(start, end):
                if cost > self.left:
                    return False
                cost += len(zlib.compress(chunk, 1))
        if cost > self.left:
            return False
        self.left -= cost
        log.kept = kept
        return True


def _outside(ranges: Ranges, taken: Ranges) -> Iterator[Range]:
    for start, end in ranges:
        for taken_start, taken_end in taken:
            if taken_start < end and taken_end > start:
                if taken_start > start:
                    yield start, taken_start
                start = taken_end
        if start < end:
            yield start, end
