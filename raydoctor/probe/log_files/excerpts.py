"""Choose which parts of which logs to keep when they do not all fit: evidence first, then heads and tails."""

from __future__ import annotations

import re
import zlib
from bisect import bisect_left
from collections import Counter
from typing import Callable, Iterator, List, NamedTuple, Sequence, Tuple

Range = Tuple[int, int]
Ranges = List[Range]
Compress = Callable[[bytes, int], bytes]

# Ray writes these lines to say whose output follows.
MARKERS = (b":job_id:", b":actor_name:", b":task_name:")
# The first line of a crash trace holds one of these.
BANNERS = (b" received at time=", b"Fatal Python error: ", b"Check failed: ")

# The bytes kept before and after a line of evidence. A wide window ranks `_WIDE_RANK` times lower.
_NARROW, _WIDE, _WIDE_RANK, _WIDE_REPEATS = (512, 2560), (3 << 10, 12 << 10), 8, 20
_TEMPLATE_REACH, _LINE, _LONG_LINE = 256, 1 << 10, 32 << 10
# Evidence leaves this share of the budget to the ends of logs, which show what ran last.
_ENDS_SHARE = 0.2
# The zip headers and manifest entry of a file, without its name; the marker and entry of a cut.
_FILE_COST, _CUT_COST = 200, 25
_SMALLEST_EXCERPT = 300
_SAMPLE, _SAMPLE_STRIDE = 64 << 10, 256 << 10
_MAX_OFFSETS = 2000
# A progress bar makes one line of any length, so an excerpt may also start at a carriage return.
_BREAK = re.compile(rb"\n|\r(?!\n)")
_VARIABLE = re.compile(rb"\d\w*")


class Omission(NamedTuple):
    lines: int | None
    # Set only for a cut that the log already had.
    reason: str | None = None


class Log:
    """A log that can be read at any offset. `weight` scales its share of the room for heads and tails."""

    def __init__(self, name: str, size: int, weight: float, traces_only: bool = False) -> None:
        self.name, self.size, self.weight, self.traces_only = name, size, weight, traces_only
        self.kept: Ranges = []
        self.found: dict[bytes, list[int]] = {}
        # Offsets in the lines that a report cites. Those lines are kept whatever the budget.
        self.cited: list[int] = []
        self._counts: dict[bytes, int] = {}

    def read(self, start: int, end: int) -> bytes:
        raise NotImplementedError

    def count_lines(self, start: int, end: int) -> int | None:
        return sum(chunk.count(b"\n") for chunk in self.chunks(start, end))

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, 1 << 20):
            yield self.read(offset, min(offset + (1 << 20), end))

    def note(self, literal: bytes, offset: int) -> None:
        """Record an occurrence of a literal. Past a limit, only a sample and the last one are kept."""
        offsets = self.found.setdefault(literal, [])
        count = self._counts[literal] = self._counts.get(literal, 0) + 1
        if count % (1 + count // (_MAX_OFFSETS * (50 if literal in MARKERS else 1))):
            offsets.pop()
        offsets.append(offset)

    def line_at(self, offset: int) -> Range:
        start = max(offset - _LINE, 0)
        text = self.read(start, min(offset + _LINE, self.size))
        end = text.find(b"\n", offset - start) + 1 or len(text)
        return start + text.rfind(b"\n", 0, offset - start) + 1, start + end

    def pieces(self) -> Iterator[bytes | Omission]:
        """Yield the kept ranges, trimmed to whole lines, with an `Omission` for each gap."""
        position = 0
        for start, end in map(self._whole_lines, self.kept):
            if start < end:
                if start > position:
                    yield Omission(self.count_lines(position, start))
                yield from self.chunks(start, end)
                position = end
        if position < self.size:
            lines = self.count_lines(position, self.size)
            yield Omission(None if lines is None else lines + (self.read(self.size - 1, self.size) != b"\n"))

    def _whole_lines(self, span: Range) -> Range:
        # Half a line could hold half a secret, which the redactor would not recognise.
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


def fits_whole(logs: Sequence[Log], budget: int | None) -> bool:
    """Return True if the logs fit even without compression."""
    return budget is None or sum(log.size + _file_cost(log) for log in logs) <= budget


def choose(logs: Sequence[Log], budget: int, compress: Compress = zlib.compress) -> None:
    """Set each log's `kept`, so that together they add about `budget` bytes to a zip."""
    room = _Room(budget, compress)
    for log in logs:
        for offset in log.cited:
            room.keep(log, _window(log, offset, (0, 0)), required=True)
    for log, offset, width in _ranked_evidence(logs):
        if room.left < budget * _ENDS_SHARE:
            break
        room.keep(log, _window(log, offset, width))
    # Windows were priced one by one, but they compress better together.
    costs = {log: room.cost(log, log.kept) for log in logs}
    left, weights = budget - sum(costs.values()), sum(log.weight for log in logs)
    # Small logs go first, so that large ones get the room that they leave.
    for log in sorted(logs, key=lambda log: log.size / log.weight):
        left -= room.add_ends(log, costs[log], left * log.weight / weights)
        weights -= log.weight


def _ranked_evidence(logs: Sequence[Log]) -> list[tuple[Log, int, Range]]:
    """Order the evidence: cited lines, crashes, each literal's first kind of line, its second, and so on."""
    lines = [(0.0, 1, log, offset) for log in logs for offset in log.cited]
    repeats: Counter[tuple[bytes, bytes]] = Counter()
    turns: Counter[tuple[bytes, int]] = Counter()
    for log in sorted(logs, key=lambda log: -log.weight):
        for literal, offsets in log.found.items():
            if literal in MARKERS:
                continue
            firsts = {_template(log, offset): offset for offset in reversed(offsets)}
            for template, offset in [*reversed(list(firsts.items())), (b"", offsets[-1])]:
                repeat = repeats[literal, template] = repeats[literal, template] + 1
                turns[literal, repeat] += 1
                rank = repeat * turns[literal, repeat] / (2 * _WIDE_RANK if literal in BANNERS else 1)
                lines.append((rank, repeat, log, offset))
    windows = [(rank, log, offset, _NARROW) for rank, _, log, offset in lines]
    windows += [
        (rank * _WIDE_RANK or 1, log, offset, _WIDE)
        for rank, repeat, log, offset in lines
        if repeat <= _WIDE_REPEATS
    ]
    return [window[1:] for window in sorted(windows, key=lambda window: window[0])]


def _template(log: Log, offset: int) -> bytes:
    """Return the line without its numbers and ids, so that repeats are equal."""
    start = max(offset - _TEMPLATE_REACH, 0)
    text = log.read(start, min(offset + _TEMPLATE_REACH, log.size))
    line = text[text.rfind(b"\n", 0, offset - start) + 1 :].partition(b"\n")[0]
    return _VARIABLE.sub(b"", line).translate(None, b"abcdef")


def _window(log: Log, offset: int, width: Range) -> Ranges:
    """Return the range around a line, and the lines of the markers that say whose output it is."""
    start, end = log.line_at(offset)
    if end - start >= _LINE:
        # A window that holds only part of its line would be dropped.
        earliest = max(offset - _LONG_LINE, 0)
        before = log.read(earliest, offset)
        line_break = max(before.rfind(b"\n"), before.rfind(b"\r"))
        start = earliest + line_break + 1 if line_break >= 0 or not earliest else offset
        end = offset + log.read(offset, min(offset + _LONG_LINE, log.size)).find(b"\n") + 1
    ranges = [(max(min(start, offset - width[0]), 0), min(max(end, offset + width[1]), log.size))]
    for marker in MARKERS:
        offsets = log.found.get(marker, [])
        if index := bisect_left(offsets, offset):
            ranges.append(log.line_at(offsets[index - 1]))
    return merged(ranges)


def _file_cost(log: Log) -> int:
    return _FILE_COST + 2 * len(log.name)


def _length(ranges: Ranges) -> int:
    return sum(end - start for start, end in ranges)


class _Room:
    """What is left of a budget, in compressed bytes."""

    def __init__(self, budget: int, compress: Compress) -> None:
        self.left, self._compress = float(budget), compress

    def cost(self, log: Log, ranges: Ranges) -> float:
        return self._packed(log, ranges) + _CUT_COST * len(ranges) + _file_cost(log) if ranges else 0

    def keep(self, log: Log, ranges: Ranges, required: bool = False) -> None:
        """Add the ranges to the log's excerpt, if their new parts fit."""
        kept = merged(log.kept + ranges)
        cost = self._packed(log, list(_outside(ranges, log.kept))) + _CUT_COST * (len(kept) - len(log.kept))
        cost += 0 if log.kept else _file_cost(log)
        if required or cost <= self.left:
            self.left -= cost
            log.kept = kept

    def add_ends(self, log: Log, spent: float, share: float) -> float:
        """Add as much of the log's head and tail as `share` pays for, and return what that costs."""
        entry = 0 if log.kept else _file_cost(log) + _CUT_COST
        if share - entry < min(_SMALLEST_EXCERPT, log.size):
            return 0
        # Start from a usual compression ratio, and measure again while the guess is far too small.
        length, scale = 1.0, 3 * (share - entry) + 1
        while scale > 2:
            length = min(length * scale, log.size)
            cost = self.cost(log, _with_ends(log, length)) - spent
            if length == log.size and cost <= share:
                log.kept = [(0, log.size)]
                return cost
            scale = (share - entry) / max(cost - entry, 1)
        log.kept = _with_ends(log, length * scale)
        return share

    def _packed(self, log: Log, ranges: Ranges) -> float:
        """Estimate the compressed size of the ranges from an even sample of them."""
        length = _length(ranges)
        share = min(max(_SAMPLE / (length or 1), 1 / 16), 1)
        sample = b"".join(
            log.read(offset, offset + int(min(_SAMPLE_STRIDE, end - offset) * share))
            for start, end in ranges
            for offset in range(start, end, _SAMPLE_STRIDE)
        )
        return len(self._compress(sample, 1)) * length / len(sample) if sample else 0


def _with_ends(log: Log, length: float) -> Ranges:
    """Return the kept ranges with a head and a tail, which is twice as long."""
    head = int(min(length, log.size)) // 3
    return merged([*log.kept, (0, head), (max(log.size - int(length) + head, 0), log.size)])


def _outside(ranges: Ranges, taken: Ranges) -> Iterator[Range]:
    for start, end in ranges:
        for taken_start, taken_end in taken:
            if taken_start < end and taken_end > start:
                if taken_start > start:
                    yield start, taken_start
                start = taken_end
        if start < end:
            yield start, end
