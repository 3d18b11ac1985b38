"""Search all logs in one Hyperscan pass. `re` runs only on the lines that contain a pattern's anchor."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate
from threading import Event

from msgspec import Struct, field
from msgspec.structs import replace

from raydoctor.bundle.model import Member
from raydoctor.logs.anchors import LogAnchors, Wanted
from raydoctor.logs.lines import origins
from raydoctor.logs.lines.cleaning import as_lines, clean
from raydoctor.logs.lines.clock import Clock
from raydoctor.logs.lines.times import Times
from raydoctor.logs.model import Hit, Line, Pattern
from raydoctor.logs.pages import Cursor, LogPage, Window, bytes_around, pages, spans_holding
from raydoctor.logs.parallel import in_order
from raydoctor.logs.paste.mentions import is_mention
from raydoctor.logs.paste.pasted import Paste, TextEnd, bytes_to_repair, repair
from raydoctor.logs.repeated_hits import LAST, Candidate, Folder, Hits
from raydoctor.text.encoding import as_utf8, decode

_BATCH_BYTES = 4 << 20
_LINE_OVERHEAD = 1000


class Scan(Struct):
    hits: dict[Pattern, list[Hit]]
    problems: dict[str, str]
    pastes: list[Paste]


def scan(members: Sequence[Member], patterns: Sequence[Pattern], clock: Clock) -> Scan:
    anchors, repaired = LogAnchors(patterns), bytes_to_repair(members)

    def search(batch: list[Member], abandoned: Event) -> _Found:
        found = _Found()
        for member in batch:
            found.add(_Search(member, anchors, clock, repaired.get(member), abandoned).run())
        return found

    whole = _Found()
    with closing(in_order(search, _batches(members), lambda found: found.hits.weight)) as parts:
        for part in parts:
            whole.add(part)
    for file, number in list(whole.shortened.items())[:1]:
        source, where = file, f"from line {number:,} on"
        if len(whole.shortened) > 1:
            source, where = f"{file} and {len(whole.shortened) - 1:,} more", "near each file's end"
        reason = f"it is long, so tables and wrapped lines were read only {where}"
        whole.problems.setdefault(source, f"{reason}; all of it was searched for errors")
    return Scan(
        {pattern: whole.hits.by_pattern[pattern] for pattern in patterns}, whole.problems, whole.pastes
    )


class _Found(Struct):
    hits: Hits = field(default_factory=Hits)
    problems: dict[str, str] = {}
    pastes: list[Paste] = []
    # The line from which each long text was repaired.
    shortened: dict[str, int] = {}

    def add(self, later: "_Found") -> None:
        for pattern, hit in later.hits:
            self.hits.add(pattern, hit)
        self.problems |= later.problems
        self.pastes += later.pastes
        self.shortened |= later.shortened


def _batches(members: Sequence[Member]) -> Iterator[list[Member]]:
    """Group small files, because handing one to a thread costs about as much as searching it."""
    batch, size = list[Member](), 0
    for member in members:
        batch.append(member)
        size += member.size
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


class _Search:
    """The search of one member."""

    def __init__(
        self, member: Member, anchors: LogAnchors, clock: Clock, repairing: int | None, abandoned: Event
    ) -> None:
        self.member = member
        self._found = _Found()
        self._anchors, self._clock, self._repairing, self._abandoned = anchors, clock, repairing, abandoned
        self._folder = Folder(self._has_context)
        # The literals in the current page, and what to try on lines that hold them.
        self._present: dict[bytes, int] = {}
        self._wanted: dict[bytes, Wanted] = {}

    def run(self) -> _Found:
        chunks = as_utf8(self._chunks())
        if self._repairing is None:
            self._search_log(chunks)
            return self._found
        ending = TextEnd(self._repairing)
        self._search_log(filter(None, ending.before(chunks)))
        paste = repair(self.member, decode(ending.content), self._clock, self._anchors, ending.first_number)
        self._found.pastes.append(paste)
        self._search_paste(paste)
        if ending.first_number > 1:
            self._found.shortened[self.member.cited_as] = ending.first_number
        return self._found

    def _chunks(self) -> Iterator[bytes]:
        """Yield as much of the file as can be read, and record the error if that is not all."""
        try:
            for chunk in self.member.chunks():
                if self._abandoned.is_set():
                    return
                yield chunk
        except OSError as error:
            self._found.problems[self.member.cited_as] = (
                f"cannot be read to its end: {error.strerror or error}"
            )

    def _search_paste(self, paste: Paste) -> None:
        encoded = [line.text.encode(errors="replace") + b"\n" for line in paste.lines]
        index_at = {start: index for index, start in enumerate(accumulate(map(len, encoded), initial=0))}
        data = b"".join(encoded)
        for candidate in self._candidates(LogPage(data, 0, len(data))):
            index = index_at[data.rfind(b"\n", 0, candidate.start) + 1]
            line = paste.lines[index]
            last = paste.lines[index_at.get(candidate.last_start or -1, index)]
            for pattern, anchor, groups in _matches(line.text, self._wanted_in(encoded[index])):
                if is_mention(line.text, anchor):
                    continue
                neighbours = partial(_slices, paste.lines, index, pattern)
                cited, count = _where_wrapped(paste, line, anchor), candidate.count * line.repeats
                hit = Hit(self.member, cited, groups, neighbours, line.time, count, last.time, anchor)
                self._found.hits.add(pattern, hit)

    def _search_log(self, chunks: Iterable[bytes]) -> None:
        cursor = Cursor(origins.of_file(self.member.name), Times(self._clock, self.member.host))
        for page in pages(chunks):
            candidates = self._candidates(page)
            cursor.turn_to(page, self._present)
            for index, candidate in enumerate(candidates):
                is_telling = candidate.count > 1 or index >= len(candidates) - LAST
                self._search_line(page.data, candidate, cursor, is_telling)

    def _search_line(self, data: bytes, candidate: Candidate, cursor: Cursor, is_telling: bool) -> None:
        content = data[candidate.start : candidate.end]
        raw, wanted = decode(content).rstrip("\r"), self._wanted_in(content)
        pieces = clean(raw)
        found = [(i, match) for i, piece in enumerate(pieces) for match in _matches(piece.text, wanted)]
        if self.member.is_pasted:
            found = [(i, match) for i, match in found if not is_mention(pieces[i].text, match[1])]
        if not is_telling:
            found = [
                (i, match) for i, match in found if not self._found.hits.absorb(match[0], pieces[i].repeats)
            ]
        if not found:
            return
        cursor.move_to(candidate.start)
        lines = list(as_lines(pieces, cursor.number, raw, cursor.origin, cursor.times, cursor.time))
        for index, (pattern, anchor, groups) in found:
            line = lines[index]
            last_time = cursor.time_at(candidate.last_start, line.time) if candidate.last_start else line.time
            count = candidate.count * line.repeats
            hit = Hit(
                self.member, line, groups, time=line.time, count=count, last_time=last_time, anchor=anchor
            )
            hit.weight = _LINE_OVERHEAD * len(lines) + 2 * len(raw)
            if pattern.before or pattern.after:
                reach = (pattern.before, pattern.after)
                before, after = bytes_around(data, candidate.start, candidate.end, *reach)
                hit.neighbours = Window(before, after, lines, index, cursor.origin, cursor.times, reach)
                hit.weight += len(before) + len(after)
            self._found.hits.add(pattern, hit)

    def _candidates(self, page: LogPage) -> list[Candidate]:
        self._present = self._anchors.present(page.data[page.start : page.end])
        self._wanted = {
            literal: wanted
            for literal in self._present
            if (wanted := self._anchors.wanted(literal, self.member))
        }
        firsts = {literal: page.start + self._present[literal] for literal in self._wanted}
        dividers = {
            literal: firsts[literal]
            for literal, wanted in self._wanted.items()
            if any(anchor in pattern.dividers and anchor.encode() == literal for anchor, pattern in wanted)
        }
        return self._folder.fold_runs(page.data, spans_holding(page, firsts), spans_holding(page, dividers))

    def _wanted_in(self, line: bytes) -> Wanted:
        return [entry for literal, wanted in self._wanted.items() if literal in line for entry in wanted]

    def _has_context(self, line: bytes) -> bool:
        return any(pattern.before or pattern.after for _, pattern in self._wanted_in(line))


def _matches(text: str, wanted: Wanted) -> Iterator[tuple[Pattern, str, dict[str, str]]]:
    tried = set()
    for anchor, pattern in wanted:
        if anchor in text and pattern not in tried:
            tried.add(pattern)
            if match := pattern.compiled.search(text):
                yield (
                    pattern,
                    anchor,
                    {name: value for name, value in match.groupdict().items() if value is not None},
                )


def _slices(lines: list[Line], index: int, pattern: Pattern) -> tuple[list[Line], list[Line]]:
    return lines[max(index - pattern.before, 0) : index], lines[index + 1 : index + 1 + pattern.after]


def _where_wrapped(paste: Paste, line: Line, anchor: str) -> Line:
    """Return an unwrapped line with the number of the file's line that contains the anchor."""
    for length in (len(anchor), 12):
        for number, raw in [(line.number, line.raw), *paste.continued.get(line.number, ())]:
            if anchor[:length] in raw:
                return line if raw is line.raw else replace(line, number=number, raw=raw)
    return line
