"""Find the anchors in a log. An anchor is literal text that a line must contain to match a pattern."""

import json
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from raydoctor.bundle import cuts
from raydoctor.bundle.model import Member
from raydoctor.logs.lines.origins import MARKERS
from raydoctor.logs.model import Pattern
from raydoctor.text.multisearch import Scanner

# Lines that change what later lines mean.
_SIGNPOSTS = (*MARKERS, cuts.MARKER_START)
# A JSON record gets its text header only once it is parsed, so every pattern is tried on those of errors.
_JSON_ERRORS = tuple(f'"levelname":{space}"{level}' for space in ("", " ") for level in "ECF")

_LONG, _LONGEST = 12, 120
# Compiling for Hyperscan takes as long as searching this many bytes without it.
_WORTH_COMPILING, _PER_SEARCH = 50_000, 200

Wanted = list[tuple[str, Pattern]]


class LogAnchors:
    """The anchors of all patterns, compiled for a single scan."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        wanted: dict[str, Wanted] = defaultdict(list, {text: [] for text in _SIGNPOSTS})
        for pattern in dict.fromkeys(patterns):
            for anchor in filter(None, pattern.anchors):
                for spelling in dict.fromkeys((anchor, json.dumps(anchor)[1:-1], *_JSON_ERRORS)):
                    wanted[spelling].append((anchor, pattern))
        self._literals = [literal.encode() for literal in wanted]
        self._wanted = dict(zip(self._literals, wanted.values(), strict=True))
        self._searched = 0

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self._literals, literal=True, first_only=True)

    def present(self, content: bytes) -> dict[bytes, int]:
        """Return the offset at which each literal first occurs.

        Later occurrences are left to `bytes.find`, which is much cheaper than a call from Hyperscan for each.
        """
        self._searched += len(content) + _PER_SEARCH
        if self._searched < _WORTH_COMPILING:
            return {literal: start for literal in self._literals if (start := content.find(literal)) >= 0}
        hits = sorted((index, end) for end, index in self._scanner.scan(content))
        return {self._literals[index]: end - len(self._literals[index]) for index, end in hits}

    def straddles(self, left: str, right: str) -> bool:
        """Return True if a long anchor starts in one text and ends in the other."""
        tail = left[-_LONGEST:].encode(errors="replace")
        found = self.present(tail + right[:_LONGEST].encode(errors="replace"))
        return any(
            len(text) >= _LONG and start < len(tail) < start + len(text) for text, start in found.items()
        )

    def wanted(self, literal: bytes, member: Member) -> Wanted:
        """Return the anchors and patterns to try on this member's lines that contain the literal."""
        return [entry for entry in self._wanted[literal] if _applies(entry[1], member)]


def _applies(pattern: Pattern, member: Member) -> bool:
    # A paste or a container's log can hold the lines of any of Ray's files.
    is_mixed = member.is_pasted or member.area == "kubernetes"
    return not pattern.files or is_mixed or any(fnmatchcase(member.name, g) for g in pattern.files)
