"""Search bytes for many patterns at once, with Hyperscan."""

import threading
from collections.abc import Sequence
from contextlib import suppress

import hyperscan


class Scanner:
    """A compiled set of patterns. Any number of threads can scan with it at the same time."""

    def __init__(
        self, patterns: Sequence[bytes], literal: bool = False, first_only: bool = False, loose: bool = False
    ) -> None:
        """With `first_only`, a scan reports only the first occurrence of each pattern.

        With `loose`, what Hyperscan cannot match exactly, such as a lookahead, matches more than it should.
        """
        self._database = hyperscan.Database() if patterns else None
        self._local = threading.local()
        if self._database:
            flags = hyperscan.HS_FLAG_SINGLEMATCH if first_only else 0
            flags |= hyperscan.HS_FLAG_PREFILTER if loose else 0
            self._database.compile(
                list(patterns), ids=list(range(len(patterns))), flags=flags, literal=literal
            )

    def scan(self, data: bytes, limit: int | None = None) -> list[tuple[int, int]]:
        """Return the end offset and the pattern's index of each occurrence, up to `limit` of them."""
        hits: list[tuple[int, int]] = []

        def note(index: int, start: int, end: int, flags: int, context: object) -> bool:
            hits.append((end, index))
            return len(hits) == limit

        if self._database:
            if not hasattr(self._local, "scratch"):
                self._local.scratch = hyperscan.Scratch(self._database)
            with suppress(hyperscan.ScanTerminated):
                self._database.scan(data, note, scratch=self._local.scratch)
        return hits
