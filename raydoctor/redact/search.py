"""Hyperscan says which lines may hold something; Python looks only at those."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

from raydoctor.multisearch import Scanner as Scanner
from raydoctor.redact.spans import Span, keeping_json_valid


class Finder(NamedTuple):
    """`find(text, start, end)` is given each line on which an anchor ends, and may read around it.

    Anchors are Hyperscan regexes, and must also fire on the JSON-encoded form of what `find` looks for.
    Each occurrence costs a call into Python. Each anchor that is not a plain literal costs start-up time.
    """

    anchors: tuple[str, ...]
    find: Callable[[str, int, int], Iterable[Span]]


def literals(words: str, ignore_case: bool = False) -> tuple[str, ...]:
    """Anchors for words that are separated by `|`. Apart, they compile twenty times as fast as together."""
    return tuple("(?i)" * ignore_case + re.escape(word) for word in words.split("|"))


class Search:
    def __init__(self, finders: Sequence[Finder]) -> None:
        self._finders = [finder for finder in finders for _ in finder.anchors]
        anchors = [anchor.encode() for finder in finders for anchor in finder.anchors]
        # Compiling releases the GIL, so the command can go on starting meanwhile.
        pool = ThreadPoolExecutor(1)
        self._scanner = pool.submit(Scanner, anchors)
        pool.shutdown(wait=False)

    @cached_property
    def scanner(self) -> Scanner:
        return self._scanner.result()

    def spans(self, data: bytes) -> Iterator[Span]:
        hits = self.scanner.scan(data)
        text = data.decode("latin-1") if hits else ""
        searched_to: dict[Finder, int] = {}
        for offset, index in sorted(hits):
            finder = self._finders[index]
            if offset > searched_to.get(finder, 0):
                end = line_end(text, offset - 1)
                searched_to[finder] = end + 1
                start = line_start(text, offset - 1)
                yield from keeping_json_valid(text, start, end, list(finder.find(text, start, end)))


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
