"""Merge the wanted lines of all logs on one clock, with each of Ray's copies of a line once."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from math import inf

from msgspec import Struct

from raydoctor.bundle import cuts
from raydoctor.bundle.model import Member
from raydoctor.errors import RaydoctorError
from raydoctor.facts.base import Facts
from raydoctor.logs.lines import origins
from raydoctor.logs.lines.cleaning import MAX_LINE, as_lines, clean
from raydoctor.logs.lines.times import Times
from raydoctor.logs.pages import Cursor, LogPage, pages
from raydoctor.report.views.copies import MergedLine, without_copies
from raydoctor.report.views.grep import ERRORS, Grep, Span, all_spans
from raydoctor.report.views.selection import Selection, Wanted
from raydoctor.text.encoding import as_utf8, decode
from raydoctor.text.lazy_regex import lazy_regex

# Up to this many lines are all parsed. Beyond that, only the earliest and the latest are.
_MAX_PARSED = 20_000
# How many times Ray may write one line: to a worker's two files, a library's log and the driver's.
_COPIES = 4
_SIGNPOSTS = [text.encode() for text in (*origins.MARKERS, cuts.MARKER_START)]
_ADDED_IDS = lazy_regex(r"(?: (?:job|worker|node|actor|task)_id=[0-9a-f]+)+$")


class MergedLogs(Struct):
    first: list[MergedLine]
    # The lines between `first` and `last`. If `is_estimate`, that includes Ray's copies.
    left_out: int = 0
    last: list[MergedLine] = []
    is_estimate: bool = False


class LogReader:
    def __init__(self, facts: Facts, wanted: Wanted) -> None:
        self._facts, self._selection = facts, Selection(facts, wanted)
        self._logs = [member for member in facts.bundle.members if member.is_log and member.size]
        self._greps = [Grep(pattern) for pattern in (wanted.grep, wanted.errors and ERRORS) if pattern]
        self._start = wanted.scope.start(facts.clock.now or (wanted.scope.last_seconds and self._last_time()))
        self._is_narrowed = wanted != Wanted()
        self._lines: list[MergedLine] = []
        self._skipped = 0
        # Lines between these times can no longer be among the earliest or the latest.
        self._middle = inf, inf

    def merged(self, limit: int) -> MergedLogs:
        """Return the first and the last lines, `limit` in all."""
        keep = min(_COPIES * limit // 2, limit // 2 + _MAX_PARSED)
        for member in self._logs:
            for page, cursor, spans, is_checked in self._candidates(member):
                spans = self._ends(spans, cursor, keep) if is_checked else spans
                self._lines += self._parse(member, page, cursor, spans, is_checked)
                if len(self._lines) > 2 * keep + (
                    min(2 * keep, _MAX_PARSED) if self._skipped else _MAX_PARSED
                ):
                    self._drop_middle(keep)
        lines = without_copies(self._with_writers(self._lines))
        lines = [each for each in lines if not (each.is_dated and (each.time or 0) < (self._start or 0))]
        lines.sort(key=lambda each: self._when(each.time) == inf)
        if not self._skipped and len(lines) <= limit:
            return MergedLogs(lines)
        early = (
            sum(self._when(line.time) <= self._middle[0] for line in lines) if self._skipped else len(lines)
        )
        first = lines[: min(early, (limit + 1) // 2)]
        last = lines[max(len(lines) - limit // 2, early if early < len(lines) else len(first)) :]
        return MergedLogs(first, len(lines) + self._skipped - len(first) - len(last), last, self._skipped > 0)

    def around(self, file: str, number: int, limit: int) -> MergedLogs:
        """Return a line and its neighbours in its file. Most are before it, as a traceback's frames are."""
        named = [m for m in self._logs if m.cited_as == file]
        named = named or [m for m in self._logs if m.cited_as.endswith(f"/{file}")]
        if len(named) != 1:
            raise RaydoctorError(f"--around: {len(named) or 'no'} logs in the input are named {file}.")
        lines: list[MergedLine] = []
        for page, cursor, spans, is_checked in self._candidates(named[0]):
            if cursor.number is None or cursor.number > number + limit:
                break
            if cursor.number + cuts.lines_spanned(page.data[page.start : page.end]) >= number - limit:
                lines += self._parse(named[0], page, cursor, spans, is_checked)
        if not self._is_narrowed and not any(abs((each.line.number or 0) - number) < 9 for each in lines):
            raise RaydoctorError(f"--around: {file} has no line {number:,}. It is shorter, or was cut there.")
        index = sum((each.line.number or inf) < number for each in lines)
        start = max(min(index - limit * 3 // 4, len(lines) - limit), 0)
        return MergedLogs(self._with_writers(lines[start : start + limit]))

    def _pages(self, member: Member) -> Iterator[tuple[LogPage, Cursor]]:
        cursor = Cursor(origins.of_file(member.name), Times(self._facts.clock, member.host))
        try:
            for page in pages(as_utf8(member.chunks())):
                cursor.turn_to(page, _SIGNPOSTS)
                yield page, cursor
        except OSError as error:
            self._facts.problems[member.cited_as] = f"cannot be read to its end: {error.strerror or error}"

    def _last_time(self) -> float | None:
        times = [cursor.time_at(page.end, None) for log in self._logs for page, cursor in self._pages(log)]
        return max(filter(None, times), default=None)

    def _candidates(self, member: Member) -> Iterator[tuple[LogPage, Cursor, list[Span], bool]]:
        """Yield each page's lines that may be wanted, and whether their writers are known to be."""
        needed = self._selection.of_file(member)
        for page, cursor in () if needed is False else self._pages(member):
            data, spans = page.data, self._greps[0].spans(page) if self._greps else all_spans(page)
            if isinstance(needed, bytes):
                spans = [(start, end) for start, end in spans if needed in data[start:end]]
            for grep in self._greps:
                spans = [(start, end) for start, end in spans if grep.matches(data[start:end])]
            if self._start:
                spans = spans[bisect_left(spans, (self._first_since(self._start, member, page, cursor), 0)) :]
            yield page, cursor, spans, needed is True

    def _first_since(self, start: float, member: Member, page: LogPage, cursor: Cursor) -> int:
        """Return the offset of the page's first line that may have been written since `start`."""
        spans, time_of = all_spans(page), partial(_time_of, cursor)
        index = bisect_left(spans, start, key=time_of)
        # A program's own lines seldom have times, so those after the last time may be of any age.
        if index and self._selection.may_print_at(member, start):
            index = bisect_left(spans, time_of(spans[index - 1]), key=time_of)
        return spans[index][0] if index < len(spans) else page.end

    def _when(self, time: float | None) -> float:
        """Return the time to sort by. Under `--since`, lines of unknown age come last."""
        return inf if (time or 0) < (self._start or 0) else time or 0

    def _ends(self, spans: list[Span], cursor: Cursor, keep: int) -> list[Span]:
        if not self._skipped:
            return spans
        early, late = (
            bisect_left(spans, t, key=lambda span: self._when(_time_of(cursor, span))) for t in self._middle
        )
        early, late = min(early, keep), max(late, len(spans) - keep)
        self._skipped += max(late - early, 0)
        return spans[:early] + spans[max(early, late) :]

    def _drop_middle(self, keep: int) -> None:
        self._lines.sort(key=lambda line: (self._when(line.time), line.order))
        self._skipped += len(self._lines) - 2 * keep
        del self._lines[keep:-keep]
        self._middle = self._when(self._lines[keep - 1].time), self._when(self._lines[keep].time)

    def _parse(
        self, member: Member, page: LogPage, cursor: Cursor, spans: list[Span], is_checked: bool
    ) -> Iterator[MergedLine]:
        for start, end in spans:
            cursor.move_to(start)
            raw = decode(page.data[start:end]).rstrip("\r")
            pieces = clean(raw) if len(raw) <= MAX_LINE else [clean(raw[:MAX_LINE])[0]._replace(text=raw)]
            is_dated = cursor.times.of(pieces[0].text, raw, None) is not None
            for line in as_lines(pieces, cursor.number, raw, cursor.origin, cursor.times, cursor.time):
                text = _ADDED_IDS.sub("", line.text) if raw.startswith("{") else pieces[line.part].text
                if (
                    text.strip()
                    and not text.startswith(origins.MARKERS)
                    and (is_checked or self._selection.holds_line(member, line))
                    and all(g.regex.search(text) or (raw[0] != "{" and len(pieces) == 1) for g in self._greps)
                ):
                    yield MergedLine(member, line, text, line.time, is_dated)

    def _with_writers(self, lines: list[MergedLine]) -> list[MergedLine]:
        for each in lines:
            each.writer = self._selection.writers.of(each.member, each.line.origin)
        return lines


def _time_of(cursor: Cursor, span: Span) -> float:
    return cursor.time_at(span[0], cursor.time) or 0
