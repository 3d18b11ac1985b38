"""An edited copy of a text that maps its own offsets back to those of the original."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

Range = tuple[int, int]


class Excerpt:
    """Each part is either a range of `source` or a new string."""

    def __init__(self, source: "str | Excerpt", parts: Iterable[Range | str]) -> None:
        self._source, self._parts = source, list(parts)
        text = source if isinstance(source, str) else source.text
        pieces = [part if isinstance(part, str) else text[part[0] : part[1]] for part in self._parts]
        self._starts = [0, *accumulate(map(len, pieces))]
        self.text: str = "".join(pieces)

    def replace(self, pattern: re.Pattern[str], by: str = "") -> "Excerpt":
        parts: list[Range | str] = []
        position = 0
        for match in pattern.finditer(self.text):
            parts += [(position, match.start()), by]
            position = match.end()
        return Excerpt(self, [*parts, (position, len(self.text))]) if parts else self

    def locate(self, start: int, end: int) -> Iterator[Range]:
        """Yield the ranges of the original text that a range of this one was made from."""
        for index in range(bisect_right(self._starts, start) - 1, len(self._parts)):
            part, offset = self._parts[index], self._starts[index]
            if offset >= end:
                return
            if not isinstance(part, str):
                first, last = part[0] + max(0, start - offset), min(part[1], part[0] + end - offset)
                if isinstance(self._source, Excerpt):
                    yield from self._source.locate(first, last)
                elif first < last:
                    yield first, last
