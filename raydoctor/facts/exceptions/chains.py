"""Find every traceback in the logs and the state tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.output_ends import output_ends
from raydoctor.facts.pasted import pastes
from raydoctor.facts.processes.ranks import rank_of
from raydoctor.facts.state.recorded_errors import reported_errors
from raydoctor.logs.evidence import Position
from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.logs.templates import template
from raydoctor.parsers.traceback import syntax
from raydoctor.parsers.traceback.chains import parse_lines, parse_text
from raydoctor.parsers.traceback.context import ends_program

_BEFORE, _AFTER = 120, 60
TRACEBACK_PARTS = scan_for(*syntax.ANCHORS, regex=syntax.ANCHORED_LINE, before=_BEFORE, after=_AFTER)
# Reading the lines around a match takes about 3 ms, so only this many are read.
_MAX_READ = 400
# The fatal exception is among the last things that a driver prints.
_LAST_OF_A_DRIVER = 12

# These only quote a worker's exception, inside a message of their own.
_CPP_LOGS = ("python-core-", "gcs_server.out", "raylet.out", "event_")

_Kind = tuple[str | None, str]


@view
def exception_chains(facts: Facts) -> list[LoggedException]:
    """Return the tracebacks of all logs in the order of their lines, then those of the state tables."""
    found = list(_in_text(facts))
    for record in reported_errors(facts):
        found += [
            LoggedException(chain, record=record, count=record.count) for chain in parse_text(record.text)
        ]
    for logged in found:
        root, task, origin = logged.chain.root, logged.chain.task, logged.line.origin
        if root.rank is None and origin.rank is None:
            host = logged.member.host if logged.member else None
            # Ray cuts the start of a long error, which names its process, but the row has that too.
            row = logged.record.about if logged.record else {}
            pid, address = logged.pid or row.get("pid"), task.ip if task else origin.ip or row.get("address")
            root.rank = rank_of(facts, pid if isinstance(pid, int) else None, str(address or ""), host)
    return found


@view
def lines_without_events(facts: Facts) -> set[tuple[Member, Position]]:
    """The source lines that tracebacks quote, and the exceptions that their programs expected."""
    return {
        (logged.member, line.position)
        for logged in _in_text(facts)
        if logged.member
        for line in (*logged.chain.source_lines, *(line for e in logged.chain.expected for line in e.lines))
        if line.number
    }


@view
def _in_text(facts: Facts) -> list[LoggedException]:
    found = optional(_in_logs, facts)
    # Tune's saved state repeats each trial's error.txt, in JSON and in pickles.
    for paste in (p for p in pastes(facts) if not re.search(r"^experiment_state-|\.pkl$", p.member.name)):
        for chain in parse_lines(paste.lines):
            found.append(LoggedException(chain, paste.member))
            found[-1].count = found[-1].line.repeats
    return found


def _in_logs(facts: Facts) -> list[LoggedException]:
    """Parse a few copies of each exception, and count the rest."""
    parsed_from = {paste.member: paste.lines[0].position for paste in pastes(facts) if paste.lines}
    hits = [
        hit
        for hit in facts.hits(TRACEBACK_PARTS)
        if (hit.member not in parsed_from or hit.line.position < parsed_from[hit.member])
        and not hit.member.name.startswith(_CPP_LOGS)
    ]
    kinds = {id(hit): _kind(hit.line) for hit in hits}
    uncounted: Counter[_Kind] = Counter()
    for hit in hits:
        uncounted[kinds[id(hit)]] += hit.count - hit.unlike
    found = [
        LoggedException(chain, member)
        for member, lines in _stretches(_worth_reading(hits, kinds))
        for chain in parse_lines(lines)
        # The end of the lines that were read can cut a traceback short.
        if chain.root.type
    ]
    # However many runs there are, each keeps the traceback that ended it.
    known = {(logged.member, logged.position) for logged in found}
    for member, lines in output_ends(facts).items():
        last = (LoggedException(c, member) for c in parse_lines(lines) if member.is_pasted or ends_program(c))
        found += [e for e in last if e.chain.root.type and (member, e.position) not in known]
    uncounted.subtract(_kind(logged.line) for logged in found)
    for logged in found:
        logged.count += max(uncounted.pop(_kind(logged.line), 0), 0)
    return found


def _kind(line: Line) -> _Kind:
    return line.origin.job_id, template(line.text)


def _worth_reading(hits: list[Hit], kinds: dict[int, _Kind]) -> list[Hit]:
    """The end of each driver's log, then the earliest of each kind, the rarest kinds first."""
    by_kind: dict[_Kind, list[Hit]] = defaultdict(list)
    of_drivers: dict[Member, list[Hit]] = defaultdict(list)
    for hit, following in zip(hits, [*hits[1:], None], strict=False):
        if hit.member.is_pasted or hit.member.name.startswith("job-driver-"):
            of_drivers[hit.member].append(hit)
        kind = kinds[id(hit)]
        if syntax.HEADER in hit.line.text:
            # Headers are all alike. One matters only if no line that names its exception was found.
            is_followed = (
                following and following.member is hit.member and _lines_apart(hit, following) < _BEFORE
            )
            if is_followed and following and syntax.HEADER not in following.line.text:
                continue
            kind = (hit.member.path, str(hit.line.number))
        by_kind[kind].append(hit)
    endings = sorted(
        (last[-_LAST_OF_A_DRIVER:] for last in of_drivers.values()), key=lambda last: -(last[-1].time or 0)
    )
    alike = sorted(by_kind.values(), key=lambda alike: (syntax.HEADER in alike[0].line.text, len(alike)))
    earliest = [min(copies, key=lambda hit: hit.time or float("inf")) for copies in alike]
    chosen = {id(hit) for hit in [hit for last in endings for hit in last][:_MAX_READ] + earliest[:_MAX_READ]}
    return [hit for hit in hits if id(hit) in chosen]


def _stretches(hits: list[Hit]) -> Iterator[tuple[Member, list[Line]]]:
    """Join the lines around hits where they overlap, so that a long traceback is read whole."""
    lines: list[Line] = []
    for hit, following in zip(hits, [*hits[1:], None], strict=False):
        window = (*hit.before, hit.line, *hit.after)
        lines += [line for line in window if line.position > lines[-1].position] if lines else window
        if (
            not following
            or following.member is not hit.member
            or _lines_apart(hit, following) > _BEFORE + _AFTER
        ):
            yield hit.member, lines
            lines = []


def _lines_apart(hit: Hit, other: Hit) -> float:
    return abs(other.line.number - hit.line.number) if hit.line.number and other.line.number else float("inf")
