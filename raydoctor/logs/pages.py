"""Read a log in overlapping pages, and track the line number, writer and time while moving through them."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from raydoctor.bundle import cuts
from raydoctor.logs.lines import origins
from raydoctor.logs.lines.cleaning import MAX_LINE, as_lines, clean
from raydoctor.logs.lines.times import Times
from raydoctor.logs.model import Line, Origin
from raydoctor.text.encoding import decode
from raydoctor.text.lazy_regex import lazy_regex

PAGE_SIZE = 1 << 20
# How far a hit's neighbours can reach on each side.
MARGIN = 1 << 17
_LEAD_IN = 1 << 12
_FLOOD = 1000
_TIME_REACH = 1 << 14
_CUT = cuts.MARKER_START.encode()
_MARKERS = [marker.encode() for marker in origins.MARKERS]
_LAST_DATE = lazy_regex(rb"(?s:.*)-\d\d-\d\d[ T]\d\d:\d\d:\d\d")


class LogPage(Struct, frozen=True):
    """A part of a log. `data[start:end]` is searched, and the rest gives the neighbouring lines."""

    data: bytes
    start: int
    end: int


def pages(chunks: Iterable[bytes]) -> Iterator[LogPage]:
    data, start = b"", 0
    for chunk in chunks:
        data += chunk
        while len(data) - start >= PAGE_SIZE + MARGIN:
            limit = len(data) - MARGIN
            # Only a line longer than a page is ever split.
            end = data.rfind(b"\n", start, limit) + 1 or limit
            yield LogPage(data, start, end)
            keep = (data.find(b"\n", end - MARGIN, end) + 1 or end) if end > MARGIN else 0
            data, start = data[keep:], end - keep
    yield LogPage(data, start, len(data))


def spans_holding(page: LogPage, firsts: dict[bytes, int]) -> list[tuple[int, int]]:
    """Return the start and end of each line that contains a literal, given each literal's first offset."""
    data, find, stop = page.data, page.data.find, page.end
    ends = set()
    for literal, place in firsts.items():
        while place >= 0 and (end := find(b"\n", place)) >= 0:
            ends.add(end)
            place = find(literal, end, stop)
        if place >= 0:
            ends.add(len(data))
        # In a flood, one literal can account for every line.
        if (
            len(ends) > _FLOOD
            and len(ends) == data.count(b"\n", page.start, stop)
            and data[stop - 1] == ord("\n")
        ):
            break
    spans = [(data.rfind(b"\n", 0, end) + 1, end) for end in sorted(ends)]
    if all(end - start <= MAX_LINE for start, end in spans):
        return spans
    return [part for span in spans for part in _parts(page, *span, firsts)]


def _parts(page: LogPage, start: int, end: int, literals: Collection[bytes]) -> Iterator[tuple[int, int]]:
    """Split a very long line into parts that each start a little before an anchor."""
    if end - start <= MAX_LINE:
        yield start, end
        return
    place, stop = max(start, page.start), min(end, page.end)
    while found := [at for literal in literals if (at := page.data.find(literal, place, stop)) >= 0]:
        first = max(min(found) - _LEAD_IN, place)
        place = min(first + MAX_LINE, end)
        yield first, place


class Cursor:
    """Tracks the line number, writer and time in a log. It computes them only where they are asked for."""

    def __init__(self, origin: Origin, times: Times) -> None:
        self.number: int | None = 1
        self.origin = origin
        self.time: float | None = None
        self.times = times
        self._page = LogPage(b"", 0, 0)
        self._place = 0
        self._present: Collection[bytes] = ()

    def turn_to(self, page: LogPage, present: Collection[bytes]) -> None:
        self.move_to(self._page.end)
        self._page, self._place, self._present = page, page.start, present

    def move_to(self, place: int) -> None:
        """Move forward to the offset `place`."""
        data, start = self._page.data, self._place
        if place <= start:
            return
        self._place = place
        self._read_markers(start, place)
        if self.number is not None:
            self.number += data.count(b"\n", start, place)
        while _CUT in self._present and (cut := data.find(_CUT, start, place)) >= 0:
            line = self._line_from(cut)
            start = cut + len(_CUT)
            if self._starts_line(cut) and cuts.is_marker(line):
                count = cuts.lines_cut(line)
                self.number = None if self.number is None or count is None else self.number + count - 1
                self.time = None
        self.time = self._last_time(start, place, self.time)

    def time_at(self, place: int, default: float | None) -> float | None:
        """Return the time of a later line, or the nearest time before that line."""
        line = self._line_from(place)
        return self.times.of(line, line, self._last_time(self._place, place, default))

    def _last_time(self, start: int, end: int, default: float | None) -> float | None:
        date = _LAST_DATE.match(self._page.data, max(start, end - _TIME_REACH), end)
        if date is None:
            return default
        line = self._line_from(self._page.data.rfind(b"\n", 0, date.end()) + 1)
        return self.times.of(line, line, default)

    def _read_markers(self, start: int, end: int) -> None:
        places = []
        for marker in filter(self._present.__contains__, _MARKERS):
            if place := self._page.data.rfind(b"\n" + marker, start, end) + 1:
                places.append(place)
            elif self._page.data.startswith(marker, start) and self._starts_line(start):
                places.append(start)
        for place in sorted(places):
            self.origin = origins.after_marker(self.origin, self._line_from(place))

    def _starts_line(self, place: int) -> bool:
        return place == 0 or self._page.data[place - 1] == ord("\n")

    def _line_from(self, place: int, limit: int = 400) -> str:
        return decode(self._page.data[place : place + limit].partition(b"\n")[0]).rstrip("\r")


class Window(Struct, frozen=True, eq=False):
    """The bytes around a hit. Calling it parses them into the lines before and after."""

    before: bytes
    after: bytes
    # The lines that share the hit's line of the file, and which of them it is.
    siblings: list[Line]
    index: int
    origin: Origin
    times: Times
    reach: tuple[int, int]

    def __call__(self) -> tuple[list[Line], list[Line]]:
        return _parse(self)


def bytes_around(data: bytes, start: int, end: int, before: int, after: int) -> tuple[bytes, bytes]:
    """Return the whole lines on each side of `data[start:end]`, up to the limits or to a cut."""
    first, last = start, min(end + 1, len(data))
    floor, ceiling = max(start - MARGIN, 0), min(end + MARGIN, len(data))
    if start and data[start - 1] == ord("\n"):
        for _ in range(before):
            previous = data.rfind(b"\n", floor, first - 1) + 1
            if first == 0 or (previous == 0 and floor) or data.startswith(_CUT, previous):
                break
            first = previous
    if data[end : end + 1] != b"\n":
        return data[first:start], b""
    for _ in range(after):
        if last >= ceiling or data.startswith(_CUT, last):
            break
        last = data.find(b"\n", last, ceiling) + 1 or ceiling
    return data[first:start], data[end + 1 : last]


@lru_cache(maxsize=16)
def _parse(window: Window) -> tuple[list[Line], list[Line]]:
    number, (before, after) = window.siblings[0].number, window.reach
    earlier = lines_of(
        window.before, number and number - window.before.count(b"\n"), window.origin, window.times
    )
    later = lines_of(
        window.after, number and number + 1, window.origin, window.times, window.siblings[-1].time
    )
    earlier += window.siblings[: window.index]
    return earlier[max(len(earlier) - before, 0) :], (window.siblings[window.index + 1 :] + later)[:after]


def lines_of(
    content: bytes, number: int | None, origin: Origin, times: Times, time: float | None = None
) -> list[Line]:
    """Parse whole lines that have no cut among them. `number` is that of the first."""
    lines: list[Line] = []
    for offset, line in enumerate(decode(content).removesuffix("\n").split("\n") if content else ()):
        raw = line[:MAX_LINE].rstrip("\r")
        lines += as_lines(clean(raw), number and number + offset, raw, origin, times, time)
        time = lines[-1].time
    return lines
