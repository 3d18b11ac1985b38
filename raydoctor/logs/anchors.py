"""Find the lines that hold an anchor."""

import json
import threading
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

import hyperscan

from raydoctor.bundle import cuts
from raydoctor.bundle.model import Member
from raydoctor.logs.model import Pattern
from raydoctor.logs.origins import MARKERS

# Lines that change what later lines mean.
_SIGNPOSTS = (*MARKERS, cuts.MARKER_START)
# A JSON record gets its text header only once it is parsed, so every pattern is tried on those of errors.
_JSON_ERRORS = tuple(f'"levelname":{space}"{level}' for space in ("", " ") for level in "ECF")

_LONG, _LONGEST = 12, 120

Wanted = list[tuple[str, Pattern]]


class Anchors:
    """Every pattern's anchors in one Hyperscan database, for any number of threads."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        wanted: dict[str, Wanted] = defaultdict(list, {text: [] for text in _SIGNPOSTS})
        for pattern in dict.fromkeys(patterns):
            for anchor in filter(None, pattern.anchors):
                for spelling in dict.fromkeys((anchor, json.dumps(anchor)[1:-1], *_JSON_ERRORS)):
                    wanted[spelling].append((anchor, pattern))
        self._literals = [literal.encode() for literal in wanted]
        self._wanted = dict(zip(self._literals, wanted.values(), strict=True))
        self._database = hyperscan.Database()
        self._database.compile(
            self._literals, ids=list(range(len(wanted))), flags=hyperscan.HS_FLAG_SINGLEMATCH, literal=True
        )
        self._local = threading.local()

    def present(self, content: bytes) -> dict[bytes, int]:
        """Where each literal first occurs. Later occurrences are left to `bytes.find`, which is much
        cheaper than a call from Hyperscan for each."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = hyperscan.Scratch(self._database)
        ends: dict[int, int] = {}

        def note(literal: int, start: int, end: int, flags: int, context: object) -> None:
            ends[literal] = end

        self._database.scan(content, note, scratch=self._local.scratch)
        return {
            self._literals[index]: end - len(self._literals[index]) for index, end in sorted(ends.items())
        }

    def straddles(self, left: str, right: str) -> bool:
        """Whether a long anchor starts in one text and ends in the other."""
        tail = left[-_LONGEST:].encode(errors="replace")
        found = self.present(tail + right[:_LONGEST].encode(errors="replace"))
        return any(
            len(text) >= _LONG and start < len(tail) < start + len(text) for text, start in found.items()
        )

    def wanted(self, literal: bytes, member: Member) -> Wanted:
        """The anchors and patterns to try on this member's lines that hold the literal."""
        return [entry for entry in self._wanted[literal] if _applies(entry[1], member)]


def _applies(pattern: Pattern, member: Member) -> bool:
    return not pattern.files or member.is_pasted or any(fnmatchcase(member.name, g) for g in pattern.files)
