"""Join each run's ending to the graph of findings. The run's cause is the root of what it is joined to."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from raydoctor.diagnosis.groups import Group, in_order
from raydoctor.diagnosis.occurrences import NOTICED_LATE_SECONDS, Link, Occurrence
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.first_exception import is_uncaught
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.parsers.traceback.context import is_reaction, is_symptom

# A cause that is further than this from the ending is only called likely.
_SURE_LINES, _SURE_SECONDS = 200, 300


class RunCause(Struct):
    group: Group
    is_sure: bool = True

    @property
    def fault(self) -> Group:
        """The root of the cause. A warning or a note may lie behind a failure, but is not what failed."""
        return [
            g for g in (self.group, *self.group.ancestors()) if g.severity in ("error", self.group.severity)
        ][-1]


def choose_causes(runs: Sequence[Run], groups: Sequence[Group]) -> dict[Run, RunCause]:
    """Return each run's direct cause. The errors that only report that failure are linked to it."""
    graph, causes = _Graph(groups, runs), {}
    for run in runs:
        if run.ending is Ending.RUNNING:
            holding = (g for g in graph.of_run[run] if g.lead.rule.run_effect in ("blocks", "slows"))
            if group := next((group for group in holding if group.ongoing), None):
                causes[run] = RunCause(group)
        elif run.ending.outcome in ("failed", "unknown") and (cause := _behind_the_ending(run, graph)):
            causes[run] = cause
            cause.group.ended_a_run |= run.ending.outcome == "failed"
            # A notebook's kernel outlives an exception, and so does its Ray. A later start is a fresh try.
            first = run.first_exception
            if (
                first
                and not is_symptom(first.chain)
                and not (first.chain.from_notebook or run.went_on_after(first.evidence))
            ):
                _link_consequences(run, first, cause.group.root, graph)
    return causes


class _Graph:
    """The groups above the level of a note, most important first, by run and by exception."""

    def __init__(self, groups: Sequence[Group], runs: Sequence[Run]) -> None:
        self.generic = {group.run: group for group in reversed(groups) if group.lead.rule.is_generic}
        self.of_run: dict[Run | None, list[Group]] = defaultdict(list)
        self._citing: dict[LoggedException, list[Group]] = defaultdict(list)
        self._order = {group: number for number, group in enumerate(in_order(groups))}
        for group in (g for g in self._order if not g.lead.rule.is_generic and g.severity != "info"):
            for run in dict.fromkeys(o.run for o in group.occurrences if not o.harmless):
                self.of_run[run].append(group)
            for logged in {logged for o in group.occurrences for logged in o.exceptions}:
                self._citing[logged].append(group)
        self.of_cluster: dict[Run, list[Group]] = defaultdict(list)
        for group in self.errors(None):
            for run in _runs_hit(group, runs):
                self.of_cluster[run].append(group)

    def errors(self, run: Run | None) -> list[Group]:
        return [
            g
            for g in self.of_run[run]
            if g.severity == "error" and g.lead.rule.run_effect in ("ends", "blocks")
        ]

    def explaining(self, run: Run, *exceptions: LoggedException) -> list[Group]:
        """Return the groups that cite any of the run's copies of these exceptions."""
        keys = {logged.key for logged in exceptions}
        copies = [*exceptions, *(other for other in run.exceptions if other.key in keys)]
        return sorted({group for copy in copies for group in self._citing[copy]}, key=self._order.__getitem__)


def _runs_hit(group: Group, runs: Sequence[Run]) -> list[Run]:
    """Return the runs that a fault which names none may have ended."""
    # Pasted text that shows several runs does not show that they shared a cluster.
    if group.lead.previous_session or (group.lead.pasted and len(runs) > 1 and not group.lead.span):
        return []
    if len(runs) == 1 and not (runs[0].started and group.lead.span):
        return list(runs)
    times = {time for o in group.occurrences if not o.harmless for time in o.span or ()}
    during = [run for run in runs if any(run.was_running_at(time, NOTICED_LATE_SECONDS) for time in times)]
    # One worker's fault that names no job may be any run's, and does not end a driver silently.
    is_its_own = len(during) == 1 and (len(runs) == 1 or during[0].exception)
    return during if is_its_own or not group.lead.is_of_one_worker else []


def _behind_the_ending(run: Run, graph: _Graph) -> RunCause | None:
    first, fatal = run.first_exception, run.exception
    # A link from the driver's error to a kill or a crash is surer than an earlier exception.
    of_fatal = graph.explaining(run, fatal) if fatal and first and fatal.key != first.key else []
    if traced := [group for group in of_fatal if group.cause and group.root.lead.observation.struck]:
        return RunCause(traced[0])
    # The program or its owner chose these endings, so a fault elsewhere in the cluster is not their cause.
    is_chosen = run.ending is Ending.EXIT_CODE or run.ending.is_imposed
    errors = graph.errors(run) + ([] if is_chosen else graph.of_cluster[run])
    explaining = graph.explaining(run, first) if first else []
    # An exception that says what is wrong needs no other cause.
    if first and not is_reaction(first.chain):
        errors = []
    # A crash does not make a run reach its time limit, though it can leave it waiting until then.
    elif run.ending.is_imposed:
        records = {cited.file for cited in run.evidence if not run.output_in(cited.file)}
        errors = [
            g for g in errors if g.ongoing or g.lead.rule.run_effect == "blocks" or g.lead.file in records
        ]
    group = next(iter(explaining or errors), graph.generic.get(run))
    if group is None:
        return None
    if first and not is_symptom(first.chain) and not group.lead.observation.run:
        group.exception = first
    if first and (explaining or not errors):
        # The driver's failure or a dead process vouches for it. Otherwise it was only logged.
        return RunCause(group, bool(fatal or is_uncaught(first) or is_symptom(first.chain)))
    return RunCause(group, any(_is_near_the_end(o, run) for o in group.occurrences))


def _is_near_the_end(occurrence: Occurrence, run: Run) -> bool:
    if (output := run.output_in(occurrence.file)) and output.ending:
        return occurrence.position.lines_to(output.ending.position) <= _SURE_LINES
    return not (occurrence.span and run.ended) or run.ended - occurrence.span[1] <= _SURE_SECONDS


def _link_consequences(run: Run, first: LoggedException, cause: Group, graph: _Graph) -> None:
    symptoms = [e for e in run.exceptions if e is run.exception or is_symptom(e.chain)]
    for group in set(graph.explaining(run, first, *symptoms)).intersection(graph.errors(run)):
        if not group.cause and group is not cause:
            group.cause, group.link = cause, Link.RUN
