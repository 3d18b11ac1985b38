"""The whole tracebacks that a finding cites, and the lines before them."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from raydoctor.diagnosis.model import Finding
from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.exceptions.reported import cited_exception
from raydoctor.logs.excerpts import lines_around
from raydoctor.parsers.traceback.model import ExceptionChain, Frame, Relation
from raydoctor.phrases import listing, plural, shorten

_MAX_TRACEBACKS, _LINES_BEFORE, _MAX_MESSAGE, _MAX_BEFORE = 2, 10, 4000, 400
_HEADER = "Traceback (most recent call last):"
_JOINTS = {
    Relation.RAISED_FROM: "The above exception was the direct cause of the following exception:",
    Relation.WHILE_HANDLING: "During handling of the above exception, another exception occurred:",
}


class Passage(Struct, frozen=True):
    lines: list[str]
    # For frames in libraries, what stands for them while they are folded.
    folded_as: str = ""
    # The user's own frames, and the exception with which it began.
    stands_out: bool = False


class WholeTraceback(Struct, frozen=True):
    file: str
    line: int | None
    before: list[tuple[int, str]]
    passages: list[Passage]


def whole_tracebacks(facts: Facts, findings: list[Finding]) -> dict[str, list[WholeTraceback]]:
    """Return the tracebacks of each finding, by its id. Each log is read once for all of them."""
    cited = {}
    for finding in findings:
        found = filter(None, (cited_exception(facts, [evidence]) for evidence in finding.evidence))
        distinct = list({logged.key: logged for logged in reversed(list(found))}.values())[::-1]
        cited[finding.id] = [_fullest(facts, logged) for logged in distinct[:_MAX_TRACEBACKS]]
    starts = {logged: logged.cite(logged.chain.first_line) for each in cited.values() for logged in each}
    around = lines_around(facts.bundle, [s for logged, s in starts.items() if logged.member], _LINES_BEFORE)

    def whole(logged: LoggedException) -> WholeTraceback:
        start = starts[logged]
        before = [
            (n, shorten(text, _MAX_BEFORE)) for n, text in around.get(start, ()) if n < (start.line or 0)
        ]
        return WholeTraceback(start.file, start.line, before, list(_passages(logged.chain)))

    return {finding_id: list(map(whole, each)) for finding_id, each in cited.items()}


def _fullest(facts: Facts, logged: LoggedException) -> LoggedException:
    """Return the copy with most of the user's frames. Only the driver's has the call that waited for it."""
    same = (logged.key, logged.pid, logged.chain.place)
    copies = [e for e in exception_chains(facts) if (e.key, e.pid, e.chain.place) == same and logged.pid]
    return max([logged, *copies], key=lambda copy: len(_own_frames(copy.chain)))


def _own_frames(chain: ExceptionChain) -> set[Frame]:
    return {frame for printed in chain.exceptions for frame in printed.frames if frame.package is None}


def _passages(chain: ExceptionChain) -> Iterator[Passage]:
    """Give the lines as they were printed, without prefixes and without other processes' lines among them."""
    for printed in chain.exceptions:
        opening = ["", _JOINTS[printed.relation], ""] if printed.relation in _JOINTS else []
        opening += [_HEADER] if printed.frames and printed.relation is not Relation.WRAPPED else []
        yield Passage(opening)
        for is_own, run in groupby(printed.frames, lambda frame: frame.package is None):
            frames = list(run)
            packages = f"{plural(len(frames), 'frame')} in {listing(frame.package for frame in frames)}"
            lines = [line.text for frame in frames for line in (frame.printed, frame.source) if line]
            yield Passage(lines, "" if is_own else packages, is_own)
        message = shorten("\n".join(line.text for line in printed.lines), _MAX_MESSAGE)
        yield Passage(message.splitlines(), stands_out=printed is chain.root)
