"""What the scanner looks for, and what it finds."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from raydoctor.bundle.model import Member
from raydoctor.facts.evidence import Evidence

MAX_EVIDENCE_LENGTH = 1000


@dataclass(frozen=True, eq=False)
class Pattern:
    """Lines that hold one of `anchors` and match `regex`, with up to `before` and `after` lines around.

    Anchors are case-sensitive literals, and should be rare in healthy logs: each occurrence costs a
    call into Python. `files` narrows the search to file names that match a glob; pasted text always counts.
    """

    anchors: tuple[str, ...]
    regex: str = ""
    before: int = 0
    after: int = 0
    files: tuple[str, ...] = ()

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.regex)


BUILT_IN_PATTERNS: list[Pattern] = []


def scan_for(
    *anchors: str, regex: str = "", before: int = 0, after: int = 0, files: tuple[str, ...] = ()
) -> Pattern:
    """Declare, at import, a pattern for the one pass. Read its matches with `Facts.hits`."""
    pattern = Pattern(anchors, regex, before, after, files)
    BUILT_IN_PATTERNS.append(pattern)
    return pattern


@dataclass(frozen=True, slots=True)
class Origin:
    """Who wrote a line, as far as its file's name, Ray's markers and its prefix tell."""

    pid: int | None = None
    ip: str | None = None
    worker_id: str | None = None
    job_id: str | None = None
    # The actor's class or the task's name.
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Line:
    # In the original file; None after a cut of unknown length.
    number: int | None
    raw: str
    # Without colour codes, container prefixes and the driver's `(Name pid=1)`. Ray's own log header stays.
    text: str
    origin: Origin = Origin()


@dataclass(slots=True)
class Hit:
    member: Member
    line: Line
    # The regex's named groups that took part in the match.
    groups: dict[str, str]
    before: list[Line] = field(default_factory=list)
    after: list[Line] = field(default_factory=list)
    # The line's time, or the nearest before it.
    time: float | None = None
    # How many matches this hit stands for, the last of them at `last_time`.
    count: int = 1
    last_time: float | None = None

    @property
    def window(self) -> str:
        """The clean text of the line and its neighbours."""
        return "\n".join(line.text for line in (*self.before, self.line, *self.after))

    def cite(self, line: Line | None = None) -> Evidence:
        line = line or self.line
        return Evidence(self.member.cited_as, line.number, line.raw[:MAX_EVIDENCE_LENGTH])
