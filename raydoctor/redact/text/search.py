"""Search in two steps: Hyperscan finds the lines that may hold something, and Python examines only those."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from raydoctor.redact.spans import Span, keeping_json_valid
from raydoctor.redact.text.anchors import Anchors


class Finder(NamedTuple):
    """`find(text, start, end)` is called for each line on which an anchor ends.

    Anchors are Hyperscan regexes. They must also match the JSON-encoded form of what `find` looks for.
    Each occurrence costs a call into Python, and each anchor that is not a literal costs start-up time.
    """

    anchors: tuple[str, ...]
    find: Callable[[str, int, int], Iterable[Span]]
    # How many lines `find` reads on each side of a given line. Unless that is 0, it also gets the
    # indented lines that follow, all without their prefixes.
    context: Callable[[str], int] = lambda line: 0

    def spans(self, text: str, start: int, end: int) -> Iterator[Span]:
        return keeping_json_valid(text, start, end, list(self.find(text, start, end)))


def literals(words: str, ignore_case: bool = False) -> tuple[str, ...]:
    """Make an anchor of each `|`-separated word. They compile twenty times as fast as one alternation."""
    return tuple("(?i)" * ignore_case + re.escape(word) for word in words.split("|"))


class Search:
    def __init__(self, finders: Sequence[Finder]) -> None:
        self._finders = [finder for finder in finders for _ in finder.anchors]
        self.anchors = Anchors([anchor for finder in finders for anchor in finder.anchors])

    def candidates(self, data: bytes) -> Iterator[tuple[Finder, str, int, int]]:
        """Yield each finder that has an anchor on a line, with the whole text and that line's range."""
        hits = self.anchors.scan(data)
        text = data.decode("latin-1") if hits else ""
        searched_to: dict[object, int] = {}
        for offset, index in sorted(hits):
            finder = self._finders[index]
            if offset > searched_to.get(finder.find, 0):
                end = line_end(text, offset - 1)
                searched_to[finder.find] = end + 1
                yield finder, text, line_start(text, offset - 1), end

    def spans(self, data: bytes) -> Iterator[Span]:
        for finder, text, start, end in self.candidates(data):
            yield from finder.spans(text, start, end)


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
