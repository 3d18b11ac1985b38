"""The patterns that the scanner searches for, and the lines and hits that it returns."""

import re
from collections.abc import Callable
from functools import cached_property

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.logs.evidence import Evidence, EvidenceWithin, Position, excerpt
from raydoctor.text.lazy_regex import lazy_regex

_JOB_FIELD = lazy_regex(r'\bjob_id"?[=:] ?"?(?!f{8})([0-9a-f]{8})\b')


class Pattern(Struct, frozen=True, eq=False, dict=True):
    """Lines that hold one of `anchors` and match `regex`, with up to `before` and `after` lines around.

    Anchors are case-sensitive literals, and should be rare in healthy logs: each occurrence costs a
    call into Python. `files` narrows the search to file names that match a glob; pasted text always counts.
    `dividers` are the anchors that divide a file into runs. Repeats are counted within one run only.
    """

    anchors: tuple[str, ...]
    regex: str = ""
    before: int = 0
    after: int = 0
    files: tuple[str, ...] = ()
    dividers: tuple[str, ...] = ()

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.regex)


BUILT_IN_PATTERNS: list[Pattern] = []


def scan_for(
    *anchors: str,
    regex: str = "",
    before: int = 0,
    after: int = 0,
    files: tuple[str, ...] = (),
    dividers: tuple[str, ...] = (),
) -> Pattern:
    """Declare, at import, a pattern for the one pass. Read its matches with `Facts.hits`."""
    pattern = Pattern(anchors, regex, before, after, files, dividers)
    BUILT_IN_PATTERNS.append(pattern)
    return pattern


class Origin(Struct, frozen=True):
    """The process that wrote a line, as far as the file's name, Ray's markers and the prefix show it."""

    pid: int | None = None
    ip: str | None = None
    worker_id: str | None = None
    job_id: str | None = None
    # The actor's class or the task's name.
    name: str | None = None
    # In a distributed job, from a prefix such as `[rank3]:`.
    rank: int | None = None


class Line(Struct, frozen=True):
    """A line as Ray wrote it. Several can share one line of the file, such as a JSON record's."""

    # In the original file; None after a cut of unknown length.
    number: int | None
    raw: str
    # Without colour codes, container prefixes and the driver's `(Name pid=1)`. Ray's own log header stays.
    text: str
    origin: Origin = Origin()
    # Its own time, or the nearest before it.
    time: float | None = None
    # The N of `[repeated Nx across cluster]`.
    repeats: int = 1
    # Which of those that share its line of the file.
    part: int = 0

    @property
    def position(self) -> Position:
        return Position(self.number or 0, self.part)

    @property
    def job(self) -> str | None:
        """The job of the process that wrote the line, else the job in the line's own `job_id` field."""
        named = None if self.origin.job_id or "job_id" not in self.raw else _JOB_FIELD.search(self.raw)
        return named[1] if named else self.origin.job_id

    def cite(self, member: Member, focus: str = "") -> Evidence:
        """Quote the raw line. Of a very long line, quote the part that contains `focus` or the clean text."""
        quoted = member.cited_as, self.number, excerpt(self.raw, focus, self.text)
        return EvidenceWithin(*quoted, self.part) if self.part else Evidence(*quoted)


Neighbours = Callable[[], tuple[list[Line], list[Line]]]


class Hit(Struct):
    member: Member
    line: Line
    # The regex's named groups that took part in the match.
    groups: dict[str, str]
    # The lines before and after. They are parsed on demand, since most are never looked at.
    neighbours: Neighbours = lambda: ([], [])
    # The line's time, or the nearest before it.
    time: float | None = None
    # How many matches this hit stands for, the last of them at `last_time`.
    count: int = 1
    last_time: float | None = None
    anchor: str = ""
    # How many of `count` were worded otherwise, and are only counted here since no more hits could be kept.
    unlike: int = 0
    # Roughly the bytes that it keeps in memory.
    weight: int = 0

    @property
    def before(self) -> list[Line]:
        return self.neighbours()[0]

    @property
    def after(self) -> list[Line]:
        return self.neighbours()[1]

    @property
    def window(self) -> str:
        """The clean text of the line and its neighbours."""
        before, after = self.neighbours()
        return "\n".join(line.text for line in (*before, self.line, *after))

    def follows(self, other: "Hit") -> bool:
        """Return whether this hit is later than the other, by their order in one file or else by time."""
        if self.member is other.member and self.line.number and other.line.number:
            return self.line.position > other.line.position
        return bool(self.last_time and other.last_time and self.last_time >= other.last_time)

    @property
    def times(self) -> tuple[float | None, float | None]:
        return self.time, self.last_time

    def cite(self, line: Line | None = None) -> Evidence:
        line = line or self.line
        return line.cite(self.member, self.anchor if line is self.line else "")
