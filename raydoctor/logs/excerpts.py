"""Read parts of a log after the scan: its end, and the lines around cited evidence."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from raydoctor.bundle import cuts
from raydoctor.bundle.model import Bundle, Member
from raydoctor.logs.evidence import Evidence, excerpt
from raydoctor.logs.lines.cleaning import MAX_LINE, as_lines, clean
from raydoctor.logs.lines.clock import Clock
from raydoctor.logs.lines.escapes import without_colour
from raydoctor.logs.lines.origins import of_file
from raydoctor.logs.lines.times import Times
from raydoctor.logs.model import Line
from raydoctor.logs.pages import Cursor, LogPage, lines_of
from raydoctor.text.encoding import as_utf8, decode

_CUT = cuts.MARKER_START.encode()


def tail_lines(member: Member, clock: Clock, max_bytes: int) -> list[Line]:
    """Read the log again, and return the clean lines in its last `max_bytes`, back to its last cut."""
    cursor = Cursor(of_file(member.name), Times(clock, member.host))
    tail = b""
    with suppress(OSError):
        for block in _whole_lines(member):
            tail += block
            cut = tail.rfind(_CUT)
            excess = max(len(tail) - max_bytes, cut + 1 if cut == 0 or tail[cut - 1 : cut] == b"\n" else 0)
            if excess > 0:
                start = tail.index(b"\n", excess - 1) + 1
                cursor.turn_to(LogPage(tail, 0, start), [_CUT])
                cursor.move_to(start)
                tail = tail[start:]
    return lines_of(tail, cursor.number, cursor.origin, cursor.times, cursor.time)


def lines_before(member: Member, clock: Clock, numbers: Iterable[int], count: int) -> list[Line]:
    """Read the log again, and return the clean lines among the `count` that come before each number."""
    origin, times, lines = of_file(member.name), Times(clock, member.host), list[Line]()
    wanted = {earlier for number in numbers for earlier in range(max(number - count, 1), number)}
    for number, raw in _read(member, wanted).items() if wanted else ():
        is_next = lines and lines[-1].number == number - 1
        lines += as_lines(clean(raw), number, raw, origin, times, lines[-1].time if is_next else None)
    return lines


def lines_around(
    bundle: Bundle, evidence: Iterable[Evidence], radius: int = 5
) -> dict[Evidence, list[tuple[int, str]]]:
    """Return the numbered lines around each citation, without colour codes.

    Each cited file is read once, and only as far as needed. A citation that cannot be found is left out.
    """
    by_file: dict[str, list[tuple[int, Evidence]]] = defaultdict(list)
    for cited in evidence:
        if cited.line is not None:
            by_file[cited.file].append((cited.line, cited))
    found = {}
    for member in bundle.members:
        citations = by_file.pop(member.cited_as, [])
        spans = {cited: range(max(line - radius, 1), line + radius + 1) for line, cited in citations}
        lines = _read(member, {number for span in spans.values() for number in span}) if spans else {}
        for cited, span in spans.items():
            if cited.line in lines:
                found[cited] = [
                    (n, excerpt(without_colour(lines[n]), cited.text)) for n in span if n in lines
                ]
    return found


def _read(member: Member, numbers: set[int]) -> dict[int, str]:
    lines = {}
    ahead = sorted(numbers, reverse=True)
    number = 1
    with suppress(OSError):
        for block in _whole_lines(member):
            count = block.count(b"\n")
            if number + count <= ahead[-1] and _CUT not in block:
                number += count
                continue
            for line in block.split(b"\n")[:-1]:
                if line.startswith(_CUT) and cuts.is_marker(text := decode(line)):
                    # After a cut of unknown length, no line has a number.
                    number += cuts.lines_cut(text) or ahead[0]
                    continue
                if number in numbers:
                    lines[number] = decode(line[:MAX_LINE]).rstrip("\r")
                number += 1
            ahead = [wanted for wanted in ahead if wanted >= number]
            if not ahead:
                break
    return lines


def _whole_lines(member: Member) -> Iterator[bytes]:
    rest = b""
    for chunk in as_utf8(member.chunks()):
        whole, newline, rest = (rest[:MAX_LINE] + chunk).rpartition(b"\n")
        yield whole + newline
    if rest:
        yield rest + b"\n"
