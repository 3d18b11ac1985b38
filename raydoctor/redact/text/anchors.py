"""Find the lines on which any of many patterns occurs."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from raydoctor.text.multisearch import Scanner

# Compiling for Hyperscan takes as long as searching this many bytes without it, or 600 short strings.
_WORTH_COMPILING, _PER_SCAN = 300_000, 500
# `re` takes quadratic time on some long words.
_LONG_WORD = re.compile(rb"(?<!\S)\S{2000}")
_LITERAL = re.compile(rb"(\(\?i\))?((?:\\\W|[^\\\[({|^$.?*+])+)")


class Anchors:
    """Patterns in the syntax that Hyperscan and `re` share. A short paste is searched without Hyperscan."""

    def __init__(self, patterns: Sequence[str], first_only: bool = False) -> None:
        self._patterns, self._first_only = [pattern.encode() for pattern in patterns], first_only
        self._scanner: Scanner | None = None
        self._searched = 0
        self._lock = threading.Lock()

    def compile(self) -> Scanner:
        with self._lock:
            self._scanner = self._scanner or Scanner(self._patterns, first_only=self._first_only)
            return self._scanner

    def scan(self, data: bytes, limit: int | None = None) -> list[tuple[int, int]]:
        """Return the end offset and the index of each pattern, at least once for each line that has it."""
        if self._scanner:
            return self._scanner.scan(data, limit)
        self._searched += len(data) + _PER_SCAN
        if self._searched > _WORTH_COMPILING or _LONG_WORD.search(data):
            return self.compile().scan(data, limit)
        return list(self.scan_without_compiling(data))

    def scan_without_compiling(self, data: bytes) -> Iterator[tuple[int, int]]:
        lowered = data.lower()
        for index, (find, ignores_case) in enumerate(self._searches):
            position = 0
            while end := find(lowered if ignores_case else data, position):
                yield end, index
                # The next occurrence may begin with this line's break.
                line_break = data.find(b"\n", end - 1)
                position = len(data) if line_break < 0 else max(line_break, position + 1)

    @cached_property
    def _searches(self) -> list[tuple[Callable[[bytes, int], int], bool]]:
        searches: list[tuple[Callable[[bytes, int], int], bool]] = []
        for pattern in self._patterns:
            if literal := _LITERAL.fullmatch(pattern):
                text = re.sub(rb"(?s)\\(.)", rb"\1", literal[2])
                searches.append(
                    (partial(_literal_end, text.lower() if literal[1] else text), bool(literal[1]))
                )
            else:
                searches.append((partial(_match_end, re.compile(pattern)), False))
        return searches


def _literal_end(literal: bytes, data: bytes, position: int) -> int:
    start = data.find(literal, position)
    return start + len(literal) if start >= 0 else 0


def _match_end(pattern: re.Pattern[bytes], data: bytes, position: int) -> int:
    match = pattern.search(data, position)
    return match.end() if match else 0
