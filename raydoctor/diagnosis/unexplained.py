"""List the errors that no finding explains, so that a report never hides a failure."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from raydoctor.diagnosis.groups import Group
from raydoctor.diagnosis.model import Unexplained
from raydoctor.diagnosis.scope_filter import ScopeFilter
from raydoctor.diagnosis.severity import SHUTDOWN_SECONDS
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.failures.error_lines import error_lines
from raydoctor.facts.runs.first_exception import was_survived
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.logs.evidence import Evidence, Position
from raydoctor.logs.model import Hit
from raydoctor.logs.templates import template
from raydoctor.parsers.traceback.context import is_routine, is_symptom
from raydoctor.rules.base import Observation, Subject, subjects, subjects_of
from raydoctor.rules.catalogue import Rule
from raydoctor.rules.signatures import Signature

Observed = Sequence[tuple[Rule, Observation]]

_MAX_TEMPLATES = 20
_MAX_EVIDENCE = 3


class _Error(Struct):
    template: str
    evidence: Evidence
    count: int
    is_explained: bool
    is_shown: bool
    in_table: bool = False


class _CitedLines:
    def __init__(self, facts: Facts, observed: Observed, groups: Sequence[Group]) -> None:
        lines = defaultdict(set)
        # A rule that fired also accounts for the matches that it left out in favour of a better source.
        for rule in {rule.id: rule for rule, _ in observed}.values():
            for hit in (hit for signature in rule.signatures for hit in _sure_hits(facts, signature)):
                lines[hit.member.cited_as].add(hit.line.position)
        reported = [group.lead.observation for group in groups if group.lead.rule.is_generic]
        for observation in (*reported, *(o for rule, o in observed if not rule.is_generic)):
            for evidence in (*observation.evidence, *observation.repeats):
                lines[evidence.file].add(evidence.position)
        self._lines = {file: sorted(positions) for file, positions in lines.items()}

    def any_between(self, file: str, first: Position, last: Position) -> bool:
        positions = self._lines.get(file, [])
        return bisect_left(positions, first) < bisect_right(positions, last)


def _sure_hits(facts: Facts, signature: Signature) -> list[Hit]:
    """Return the hits that match whatever the lines around them say."""
    return [] if signature.require or signature.unless else facts.scan.hits[signature.pattern]


def unexplained(
    facts: Facts, observed: Observed, groups: Sequence[Group], scope_filter: ScopeFilter
) -> list[Unexplained]:
    cited, by_template = _CitedLines(facts, observed, groups), defaultdict(list)
    for error in (*_exceptions(facts, cited, scope_filter), *_error_lines(facts, cited, scope_filter)):
        by_template[error.template].append(error)
    found = []
    for text, copies in by_template.items():
        shown = [error for error in copies if error.is_shown]
        # Where one copy of a message is explained, so are those in other files.
        if shown and not any(error.is_explained for error in copies):
            count = max(sum(e.count for e in shown if e.in_table is side) for side in (True, False))
            found.append(Unexplained(text, count, [e.evidence.as_reported() for e in shown[:_MAX_EVIDENCE]]))
    found.sort(key=lambda entry: -entry.count)
    if len(found) > _MAX_TEMPLATES:
        found, rest = found[: _MAX_TEMPLATES - 1], found[_MAX_TEMPLATES - 1 :]
        examples = [entry.evidence[0] for entry in rest[:_MAX_EVIDENCE]]
        found.append(Unexplained(f"{len(rest):,} other kinds of error", sum(e.count for e in rest), examples))
    return found


def _exceptions(facts: Facts, cited: _CitedLines, scope_filter: ScopeFilter) -> Iterator[_Error]:
    for logged in exception_chains(facts):
        run, chain = runs(facts).owner_of.get(logged), logged.chain
        if is_routine(chain) or (logged.record and (logged.record.ongoing or logged.record.was_retried)):
            continue
        first, last = logged.cite(chain.first_line), logged.cite(chain.last_line)
        is_explained = cited.any_between(first.file, first.position, last.position)
        is_shown = _matters(run, logged) and scope_filter.admits(_subjects(logged), logged.time, run)
        yield _Error(
            logged.key, logged.evidence, logged.count, is_explained, is_shown, logged.record is not None
        )


def _matters(run: Run | None, logged: LoggedException) -> bool:
    if run is None or (logged.chain.from_notebook and logged is not run.exception):
        return True
    is_consequence = run.first_exception is not None and (is_symptom(logged.chain) or logged is run.exception)
    return (
        not is_consequence
        and not _succeeded_after(run, logged.time)
        and (run.ending.outcome != "failed" or not was_survived(run, logged))
    )


def _succeeded_after(run: Run, time: float | None) -> bool:
    """Return whether the run succeeded after this time. Its detached actors can fail much later."""
    return run.ending is Ending.SUCCESS and not (time and run.ended and time > run.ended + SHUTDOWN_SECONDS)


def _subjects(logged: LoggedException) -> frozenset[Subject]:
    if logged.member:
        return subjects_of(Hit(logged.member, logged.line, {}))
    about = logged.record.about if logged.record else {}
    return subjects(("job", about.get("job")), ("node", about.get("node")), ("worker", about.get("worker")))


def _error_lines(facts: Facts, cited: _CitedLines, scope_filter: ScopeFilter) -> Iterator[_Error]:
    for error in optional(error_lines, facts):
        hit, file = error.hit, error.hit.member.cited_as
        run = runs(facts).of(file, hit.line.position, [hit.line.job], hit.line.origin.pid)
        is_explained = cited.any_between(file, hit.line.position, error.last_line.position)
        is_shown = not (run and _succeeded_after(run, hit.last_time)) and scope_filter.admits(
            subjects_of(hit), hit.last_time, run
        )
        yield _Error(template(error.message), hit.cite(), hit.count - hit.unlike, is_explained, is_shown)
        if hit.unlike:
            yield _Error(
                "More kinds of error than could be kept apart", hit.cite(), hit.unlike, False, is_shown
            )
