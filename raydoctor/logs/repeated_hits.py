"""Bound the cost of repeated lines. All are counted, but only some become hits of their own."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from msgspec import Struct

from raydoctor.logs.model import Hit, Pattern
from raydoctor.text.lazy_regex import lazy_regex

# Lines have one shape if they differ only in ids and long numbers. A page's few are never folded;
# of more, the first and the last are hits of their own.
FEW, FIRST, LAST = 40, 4, 16
# Between those, lines that differ in more than their time: this many of each shape in each file.
DISTINCT = 1000
MAX_HITS = 10_000
MAX_PATTERN_WEIGHT = 16_000_000
MAX_TOTAL_WEIGHT = 64_000_000

_MAX_SHAPES = 10_000
_CONTEXT = 2000
# Short numbers stay: an exit code or a count of 0 changes what a line means.
_LONG_NUMBER = lazy_regex(rb"[0-9][0-9a-f:,.-]{3,}")
_TIME = lazy_regex(rb"-\d\d-\d\d[ T]\d\d:\d\d:\d\d[\d,.]*")
_HEX = b"0123456789abcdef"


Span = tuple[int, int]


class Candidate(Struct):
    """A line with an anchor. It stands for `count` lines, of which the last starts at `last_start`."""

    start: int
    end: int
    count: int = 1
    last_start: int | None = None


def _shape(lines: bytes) -> bytes:
    return _LONG_NUMBER.sub(b"", lines).translate(None, b"abcdef")


class Folder:
    """Merges one file's repeated lines before any is parsed, in a few microseconds each."""

    def __init__(self, has_context: Callable[[bytes], bool]) -> None:
        """`has_context` says whether some pattern reads the neighbours of a line."""
        self._has_context = has_context
        self._distinct: dict[int, int] = {}

    def fold_runs(self, data: bytes, spans: list[Span], starts: list[Span]) -> list[Candidate]:
        """Fold each run's lines apart, so that every run keeps its own start, faults and ending."""
        cuts = [0, *(bisect_left(spans, start) for start in starts), len(spans)]
        return [found for first, last in pairwise(cuts) for found in self._fold(data, spans[first:last])]

    def _fold(self, data: bytes, spans: list[Span]) -> list[Candidate]:
        if len(spans) <= FEW:
            return [Candidate(*span) for span in spans]
        texts = _TIME.sub(b"", b"\n".join([data[start:end] for start, end in spans])).split(b"\n")
        distinct = dict.fromkeys(texts)
        shapes = dict(zip(distinct, _shape(b"\n".join(distinct)).split(b"\n"), strict=True))
        by_shape = defaultdict(list)
        for index, text in enumerate(texts):
            by_shape[shapes[text]].append(index)
        kept = []
        for shape, indexes in by_shape.items():
            alike = [spans[index] for index in indexes]
            if len(alike) > FEW:
                kept += self._fold_middle(
                    data, hash(shape), alike, map(texts.__getitem__, indexes[FIRST:-LAST])
                )
                alike = alike[:FIRST] + alike[-LAST:]
            kept += [Candidate(*span) for span in alike]
        return sorted(kept, key=lambda candidate: candidate.start)

    def _fold_middle(
        self, data: bytes, shape: int, alike: list[Span], keys: Iterable[object]
    ) -> list[Candidate]:
        """Merge the repeats between the first and the last line. `keys` are those lines, undated."""
        if len(self._distinct) > _MAX_SHAPES:
            self._distinct.clear()
        allowance = DISTINCT - self._distinct.get(shape, 0)
        middle = alike[FIRST:-LAST]
        if allowance <= 1:
            return [Candidate(*middle[0], len(middle), middle[-1][0])]
        if self._has_context(data[slice(*middle[0])]):
            keys = zip(keys, _contexts(data, alike[FIRST - 1 :]), strict=False)
        kept: dict[object, Candidate] = {}
        for index, (key, (start, end)) in enumerate(zip(keys, middle, strict=True)):
            if first := kept.get(key):
                first.count += 1
                first.last_start = start
            elif len(kept) + 1 < allowance:
                kept[key] = Candidate(start, end)
            else:
                kept[key] = Candidate(start, end, len(middle) - index, middle[-1][0])
                break
        self._distinct[shape] = self._distinct.get(shape, 0) + len(kept) - 1
        return list(kept.values())


def _contexts(data: bytes, spans: list[Span]) -> Iterator[object]:
    """Return the text around each line but the first, without its numbers, for comparing repeats."""
    gaps = (
        data[end : start if start - end < _CONTEXT else end + _CONTEXT].translate(None, _HEX)
        for (_, end), (start, _) in pairwise(spans)
    )
    return pairwise(gaps)


class Hits:
    """Every pattern's hits, in order and within the limits above."""

    def __init__(self) -> None:
        self.by_pattern: dict[Pattern, list[Hit]] = defaultdict(list)
        self._weights: dict[Pattern, int] = defaultdict(int)
        self.weight = 0
        self._added: dict[Pattern, int] = defaultdict(int)

    def __iter__(self) -> Iterator[tuple[Pattern, Hit]]:
        return ((pattern, hit) for pattern, hits in self.by_pattern.items() for hit in hits)

    def absorb(self, pattern: Pattern, count: int) -> bool:
        """Count matches without a hit, if the pattern has had so many that one would be dropped anyway."""
        if pattern.dividers or self._added[pattern] < 2 * MAX_HITS:
            return False
        latest = self.by_pattern[pattern][-1]
        latest.count += count
        latest.unlike += count
        return True

    def add(self, pattern: Pattern, hit: Hit) -> None:
        self._added[pattern] += 1
        self.by_pattern[pattern].append(hit)
        if pattern.dividers:
            return
        self._weights[pattern] += hit.weight
        self.weight += hit.weight
        if len(self.by_pattern[pattern]) > MAX_HITS or self._weights[pattern] > MAX_PATTERN_WEIGHT:
            self._thin(pattern)
        elif self.weight > MAX_TOTAL_WEIGHT:
            self._thin(max(self._weights, key=self._weights.__getitem__))

    def _thin(self, pattern: Pattern) -> None:
        self.by_pattern[pattern] = hits = _thinned(self.by_pattern[pattern])
        weight = sum(hit.weight for hit in hits)
        self.weight += weight - self._weights[pattern]
        self._weights[pattern] = weight


def _thinned(hits: list[Hit]) -> list[Hit]:
    """Keep about half of the hits: the first, the latest, and one of each wording from each file or host."""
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
        alike = folded_into.get(in_file) or folded_into.get(shape)
        into = alike or kept[-1]
        into.unlike += hit.unlike if alike else hit.count
        into.count += hit.count
        into.last_time = max(filter(None, (into.last_time, hit.last_time)), default=None)
    return kept
