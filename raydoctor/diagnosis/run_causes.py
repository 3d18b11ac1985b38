"""Choose the finding that ended each run, or that holds it back."""

from collections import defaultdict
from collections.abc import Sequence

from raydoctor.diagnosis.groups import Group, in_order
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.logs.evidence import Position
from raydoctor.parsers.traceback.context import is_symptom
from raydoctor.parsers.traceback.model import RAY

# A dead node is noticed up to 90 seconds after the runs on it have failed.
_LATE_SECONDS = 90
_NEAR_LINES = 400
# The program or its owner chose these endings, so a fault elsewhere in the cluster is not their cause.
_CHOSEN = (Ending.EXIT_CODE, Ending.CANCELLED, Ending.INTERRUPTED, Ending.TIME_LIMIT, Ending.PREEMPTED)


def choose_causes(runs: Sequence[Run], groups: Sequence[Group]) -> dict[Run, Group]:
    """Return each run's direct cause. The run's later errors are linked to it as consequences."""
    index = _Index(groups, runs)
    causes = {}
    for run in runs:
        if run.ending is Ending.RUNNING:
            cause = _holding_back(run, index)
        else:
            cause = None if run.ending is Ending.SUCCESS else _ending(run, index)
        if cause:
            causes[run] = cause
            if run.ending.outcome == "failed":
                cause.lead.observation.severity = "error"
            if run.first_exception and not is_symptom(run.first_exception.chain):
                _link_consequences(run, run.first_exception, cause.root, index)
    return causes


class _Index:
    """The groups above the level of a note, most important first, by run and by the lines that they cite."""

    def __init__(self, groups: Sequence[Group], runs: Sequence[Run]) -> None:
        self._runs = runs
        self._during: dict[Group, set[Run]] = {}
        self.generic = {group.run: group for group in reversed(groups) if group.lead.rule.is_generic}
        self.of_run: dict[Run | None, list[Group]] = defaultdict(list)
        self._citing: dict[tuple[str, Position], list[Group]] = defaultdict(list)
        self._order = {group: number for number, group in enumerate(in_order(groups))}
        for group in self._order:
            if group.lead.rule.is_generic or group.lead.observation.severity == "info":
                continue
            for run in dict.fromkeys(o.run for o in group.occurrences if not o.is_harmless):
                self.of_run[run].append(group)
            for o in group.occurrences:
                for cited in (*o.observation.evidence, *o.observation.repeats):
                    self._citing[cited.file, cited.position].append(group)

    def errors(self, run: Run | None) -> list[Group]:
        groups = (g for g in self.of_run[run] if g.lead.observation.severity == "error")
        return [group for group in groups if group.lead.rule.run_effect in ("ends", "blocks")]

    def runs_during(self, group: Group) -> set[Run]:
        if group not in self._during:
            times = {time for o in group.occurrences if not o.is_harmless for time in o.span or ()}
            self._during[group] = {
                r for r in self._runs if any(r.was_running_at(t, _LATE_SECONDS) for t in times)
            }
        return self._during[group]

    def explaining(self, run: Run, *exceptions: LoggedException) -> list[Group]:
        """Return the groups that cite any of the run's copies of these exceptions."""
        keys = {logged.key for logged in exceptions}
        copies = [*exceptions, *(other for other in run.exceptions if other.key in keys)]
        places = {(cited.file, cited.position) for copy in copies for cited in copy.message_lines}
        found = {group for place in places if place[1].line for group in self._citing.get(place, ())}
        return sorted(found, key=self._order.__getitem__)


def _holding_back(run: Run, index: _Index) -> Group | None:
    groups = (group for group in index.of_run[run] if group.lead.rule.run_effect in ("blocks", "slows"))
    return next((group for group in groups if group.ongoing), None)


def _ending(run: Run, index: _Index) -> Group | None:
    first, fatal = run.first_exception, run.exception
    # A link from the driver's error to a kill or a crash is surer than an earlier exception.
    of_fatal = index.explaining(run, fatal) if fatal and first and fatal.key != first.key else []
    if traced := [group for group in of_fatal if group.cause and group.root.lead.observation.struck]:
        return traced[0]
    errors = index.errors(run)
    if run.ending in _CHOSEN:
        errors = [group for group in errors if _is_near_the_end(group, run)]
    else:
        errors += [group for group in index.errors(None) if _coincides(group, run, index)]
    if first:
        errors = index.explaining(run, first) or [g for g in errors if _may_explain(g, run, first)]
        if errors and not is_symptom(first.chain) and errors[0].lead.rule.family != "runs":
            errors[0].exception = first
    return errors[0] if errors else index.generic.get(run)


def _is_near_the_end(group: Group, run: Run) -> bool:
    end = run.output and (run.output.ending or (run.output.last_line and run.output.last_line.position))
    lines = [
        o.position.lines_to(end)
        for o in group.occurrences
        if end and run.output and o.file == run.output.file
    ]
    return min(lines, default=0) <= _NEAR_LINES


def _coincides(group: Group, run: Run, index: _Index) -> bool:
    if group.lead.previous_session:
        return False
    if run.is_alone and not (run.started and group.lead.span):
        return True
    during = index.runs_during(group)
    # One worker's fault that names no job may be any run's, and does not end a driver silently.
    is_its_own = len(during) == 1 and (run.is_alone or run.exception)
    return run in during and bool(is_its_own or not group.lead.is_of_one_worker)


def _may_explain(group: Group, run: Run, logged: LoggedException) -> bool:
    """Return whether an error that does not cite a run's first exception is still a better cause than it."""
    chain, frame = logged.chain, logged.chain.raised_by
    if is_symptom(chain) or not (chain.root.frames or run.exception):
        return True
    if frame and frame.package is None:
        return False
    is_rays = frame is None or frame.package == RAY
    # Ray's own exception in a driver is usually its reaction to a fault, which may be logged after it.
    if is_rays and not chain.task:
        return True
    return (is_rays or run.is_excerpt or not run.exception) and not _is_after(group, logged)


def _is_after(group: Group, logged: LoggedException) -> bool:
    if same_file := [o.position for o in group.occurrences if o.file == logged.evidence.file]:
        return min(same_file) > logged.position
    times = [o.span[0] for o in group.occurrences if o.span]
    return bool(times and logged.time and min(times) > logged.time)


def _link_consequences(run: Run, first: LoggedException, cause: Group, index: _Index) -> None:
    symptoms = [e for e in run.exceptions if e is run.exception or is_symptom(e.chain)]
    following = set(index.explaining(run, first, *symptoms))
    pids = {str(e.pid) for e in run.exceptions if e.key == first.key}
    for group in index.errors(run):
        is_later = _is_after(group, first) or bool(pids & group.lead.ids.get("pid", set()))
        if (
            not group.cause
            and group is not cause
            and (group in following or (cause.lead.rule.is_generic and is_later))
        ):
            group.cause, group.follows_in_run = cause, True
