"""Keep floods cheap. Repeats are counted exactly, but only some of them become hits of their own."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from raydoctor.facts.logs.anchors import Wanted
from raydoctor.facts.logs.model import Hit, Pattern

# Of the lines in a page that differ only in ids and long numbers, these many are always hits of their own.
FIRST, LAST = 8, 32
# Between those, lines that differ in more than their time: this many of each shape in each file.
DISTINCT = 1000
MAX_HITS = 10_000
MAX_PATTERN_WEIGHT = 16_000_000
MAX_TOTAL_WEIGHT = 64_000_000

_MAX_SHAPES = 10_000
_CONTEXT = 2000
# Short numbers stay: an exit code or a count of 0 changes what a line means.
_LONG_NUMBER = re.compile(rb"\d[\da-f:,.-]{3,}")
_TIME = re.compile(rb"-\d\d-\d\d[ T]\d\d:\d\d:\d\d[\d,.]*")
_HEX = b"0123456789abcdef"


@dataclass(slots=True)
class Candidate:
    """A line with an anchor, standing for `count` lines, of which the last is `last`."""

    start: int
    end: int
    wanted: Wanted
    count: int = 1
    last: "Candidate | None" = None


def _shape(line: bytes) -> bytes:
    return _LONG_NUMBER.sub(b"", line).translate(None, b"abcdef")


class Folder:
    """Folds one member's repeated lines, before any is parsed."""

    def __init__(self) -> None:
        self._distinct: dict[int, int] = {}

    def fold(self, data: bytes, candidates: list[Candidate]) -> list[Candidate]:
        if len(candidates) <= FIRST + LAST:
            return candidates
        by_shape = defaultdict(list)
        for candidate in candidates:
            by_shape[_shape(data[candidate.start : candidate.end]), len(candidate.wanted)].append(candidate)
        kept = []
        for shape, alike in by_shape.items():
            if len(alike) <= FIRST + LAST:
                kept += alike
            else:
                kept += [*alike[:FIRST], *self._fold_middle(data, hash(shape), alike), *alike[-LAST:]]
        return sorted(kept, key=lambda candidate: candidate.start)

    def _fold_middle(self, data: bytes, shape: int, alike: list[Candidate]) -> list[Candidate]:
        if len(self._distinct) > _MAX_SHAPES:
            self._distinct.clear()
        allowance = max(DISTINCT - self._distinct.get(shape, 0), 1)
        has_context = any(pattern.before or pattern.after for _, pattern in alike[0].wanted)
        kept: dict[tuple[bytes, bytes], Candidate] = {}
        stop = len(alike) - LAST
        for index in range(FIRST, stop):
            line, context = alike[index], b""
            if has_context:
                start = max(alike[index - 1].end, line.start - _CONTEXT)
                context = data[start : min(alike[index + 1].start, line.end + _CONTEXT)].translate(None, _HEX)
            first = kept.setdefault((_TIME.sub(b"", data[line.start : line.end]), context), line)
            if first is not line:
                first.count, first.last = first.count + 1, line
            elif len(kept) == allowance:
                line.count, line.last = stop - index, alike[stop - 1]
                break
        self._distinct[shape] = self._distinct.get(shape, 0) + len(kept) - 1
        return list(kept.values())


class Hits:
    """Every pattern's hits, in order and within the limits above."""

    def __init__(self) -> None:
        self.by_pattern: dict[Pattern, list[Hit]] = defaultdict(list)
        self._weights: dict[Pattern, int] = defaultdict(int)
        self._total = 0

    def __iter__(self) -> Iterator[tuple[Pattern, Hit]]:
        return ((pattern, hit) for pattern, hits in self.by_pattern.items() for hit in hits)

    def add(self, pattern: Pattern, hit: Hit) -> None:
        self.by_pattern[pattern].append(hit)
        self._weights[pattern] += hit.weight
        self._total += hit.weight
        if len(self.by_pattern[pattern]) > MAX_HITS or self._weights[pattern] > MAX_PATTERN_WEIGHT:
            self._thin(pattern)
        elif self._total > MAX_TOTAL_WEIGHT:
            self._thin(max(self._weights, key=self._weights.__getitem__))

    def _thin(self, pattern: Pattern) -> None:
        self.by_pattern[pattern] = hits = _thinned(self.by_pattern[pattern])
        weight = sum(hit.weight for hit in hits)
        self._total += weight - self._weights[pattern]
        self._weights[pattern] = weight


def _thinned(hits: list[Hit]) -> list[Hit]:
    """At most about half: the first, the latest, and one of each shape from each file or else host."""
    share = max(len(hits) // 6, 1)
    latest = set(sorted(range(len(hits)), key=lambda index: hits[index].last_time or 0)[-share:])
    kept: list[Hit] = []
    folded_into: dict[object, Hit] = {}
    spare = share
    for index, hit in enumerate(hits):
        shape = (hit.member.host, _shape(hit.line.text.encode(errors="replace")))
        in_file = (hit.member, shape)
        # Half of the room is saved for shapes that have not been seen.
        is_new = in_file not in folded_into if spare > share / 2 else shape not in folded_into and spare > 0
        if index < share or index in latest or is_new:
            spare -= index >= share and index not in latest
            kept.append(hit)
            folded_into[in_file] = folded_into[shape] = hit
            continue
        into = folded_into.get(in_file) or folded_into.get(shape) or kept[-1]
        into.count += hit.count
        into.last_time = max(filter(None, (into.last_time, hit.last_time)), default=None)
    return kept
