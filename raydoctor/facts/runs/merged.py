"""Merge what all sources say of each run."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import TypeVar

from msgspec.structs import replace

from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.processes.identity import OWN_NAME
from raydoctor.facts.runs.first_exception import BURST_SECONDS, fatal_exception, first_exception
from raydoctor.facts.runs.model import RUN_SOURCES, Ending, Run, RunKind, RunOutput
from raydoctor.facts.runs.timeline import RunTimeline, Strength
from raydoctor.facts.runs.trial_tasks import failed_trials_by_job
from raydoctor.logs.evidence import Position
from raydoctor.logs.lines import origins
from raydoctor.parsers.traceback.context import ends_actor

T = TypeVar("T")
_NO_EVENTS = RunTimeline()
_OF_THE_ENDING = ("exit_code", "signal", "message", "exception")
_OF_THE_RUN = ("progress", "checkpoint", "trials", "disconnected")


class Runs:
    """Every run in the input, oldest first."""

    def __init__(self, runs: list[Run], job_of_pid: dict[int, str]) -> None:
        self._job_of_pid = job_of_pid
        self.all = [run for run in runs if run.name]
        self.owner_of: dict[LoggedException, Run] = {}
        self._by_id = {name: run for run in self.all for name in (run.name, *run.ids)}
        self._by_file: dict[str, list[tuple[RunOutput, Run]]] = defaultdict(list)
        for run in runs:
            for output in run.outputs:
                self._by_file[output.file].append((output, run))
        for parts in self._by_file.values():
            parts.sort(key=lambda part: part[0].start)

    def of(
        self, file: str, position: Position, jobs: Iterable[str | None] = (), pid: int | None = None
    ) -> Run | None:
        """Return the run whose output holds a line, else the one run that the job ids name."""
        # Ray sometimes relays a worker's output to the drivers of other jobs too.
        if pid and (owner := self._by_id.get(self._job_of_pid.get(pid, ""))) and file in self._by_file:
            return owner
        if (part := self._part(file, position)) and part[1].name:
            return part[1]
        named = {self._by_id[name] for name in jobs if name in self._by_id}
        return named.pop() if len(named) == 1 else self._by_id.get(file)

    def timeline_at(self, file: str, position: Position) -> RunTimeline:
        part = self._part(file, position)
        return part[0].timeline if part else _NO_EVENTS

    def _part(self, file: str, position: Position) -> tuple[RunOutput, Run] | None:
        parts = self._by_file.get(file, [])
        index = bisect_right(parts, position, key=lambda part: part[0].start) - 1
        return parts[index] if index >= 0 and position < (parts[index][0].end or (inf,)) else None


@view
def runs(facts: Facts) -> Runs:
    merged = [_merge(parts) for parts in _with_shared_ids(_from_sources(facts)) if parts[0].name != OWN_NAME]
    # Runs without a time keep their place after the run before them.
    started, latest = {}, 0.0
    for run in merged:
        latest = started[run] = run.started or run.last_time or latest
    found = Runs(sorted(merged, key=started.__getitem__), _jobs_by_pid(facts))
    _assign_exceptions(found, exception_chains(facts))
    for run in found.all:
        run.is_alone = len(found.all) == 1
        if run.ending is Ending.SUCCESS and not run.trials:
            run.trials = _first(map(failed_trials_by_job(facts).get, run.ids))
            run.ending = Ending.ALL_TRIALS_FAILED if run.trials and run.trials.is_complete else run.ending
        run.exception = run.exception or fatal_exception(run)
        if run.exception and run.ending in (Ending.FAILURE, Ending.EXIT_CODE):
            run.ending = Ending.EXCEPTION
        first = run.first_exception = first_exception(run)
        # A dead session has no exit status, but a driver cannot use an actor that has died of an exception.
        is_unrecorded = run.kind is RunKind.DRIVER and run.ending is Ending.UNKNOWN and not run.output
        if first and is_unrecorded and ends_actor(first.chain) and not facts.bundle.manifest.live:
            is_last = not (run.ended and first.time) or run.ended - first.time <= BURST_SECONDS
            run.ending, run.strength = Ending.FAILURE if is_last else run.ending, Strength.HINTED
    return found


def _jobs_by_pid(facts: Facts) -> dict[int, str]:
    """Read the names of workers' logs. A pid that several jobs have used is left out."""
    jobs = defaultdict(set)
    for member in facts.bundle.members:
        if member.area == "logs" and member.name.startswith("worker-"):
            origin = origins.of_file(member.name)
            jobs[origin.pid].add(origin.job_id)
    return {pid: job for pid, (job, *others) in jobs.items() if pid and job and not others}


def _assign_exceptions(found: Runs, exceptions: list[LoggedException]) -> None:
    """A copy in a log that names no job goes to the one run that has the same exception."""
    current = [logged for logged in exceptions if not logged.member or logged.member.area != "previous-logs"]
    owners = {e: found.of(e.evidence.file, e.position, [e.job], e.line.origin.pid) for e in current}
    by_key = defaultdict(set)
    for logged, owner in owners.items():
        by_key[logged.key].update([owner] if owner else [])
    for logged, owner in owners.items():
        if not owner and not logged.job and len(by_key[logged.key]) == 1:
            (owner,) = by_key[logged.key]
        if owner:
            owner.exceptions.append(logged)
            found.owner_of[logged] = owner


def _from_sources(facts: Facts) -> list[Run]:
    found: list[Run] = []
    for source in RUN_SOURCES:
        try:
            found += source(facts)
        except Missing:
            continue
        except Exception as error:
            facts.problems[source.__name__.replace("_", " ")] = f"could not be read: {error!r}"
    return found


def _with_shared_ids(parts: list[Run]) -> list[list[Run]]:
    group_of: dict[object, list[Run]] = {}
    for part in parts:
        known = {id(group): group for name in sorted(part.ids) if (group := group_of.get(name))}
        group = [*(member for group in known.values() for member in group), part]
        for member in group:
            group_of |= dict.fromkeys((member, *member.ids), group)
    return list({id(group_of[part]): group_of[part] for part in parts}.values())


def _merge(parts: list[Run]) -> Run:
    """The strongest ending is believed, and the sources that agree with it may say more."""
    parts = sorted(parts, key=lambda part: (list(RunKind).index(part.kind), -part.strength))
    known = [part for part in parts if part.ending is not Ending.UNKNOWN]
    if any(part.disconnected for part in parts) and any(part.exception for part in parts):
        # The table was read before the driver died.
        known = [part for part in known if part.ending is not Ending.RUNNING]
    strongest = max(known or parts, key=lambda part: (part.strength, part.ending.rank))
    agreeing = [part for part in parts if _agrees(part, strongest)]
    believed = max(agreeing, key=lambda part: part.ending.rank)
    # Two sources may be on different clocks.
    timed = [part for part in parts if part.started and part.ended] or parts
    outputs = [
        output if part in agreeing else replace(output, ending=None)
        for part in parts
        for output in part.outputs
    ]
    return replace(
        parts[0],
        ending=believed.ending,
        strength=strongest.strength,
        ids={name for part in parts for name in part.ids},
        started=_first(part.started for part in timed),
        ended=None if believed.ending is Ending.RUNNING else _first(part.ended for part in timed),
        has_started=max((part.has_started for part in known if not part.output), default=True),
        is_watched=any(part.kind is RunKind.COMMAND for part in parts),
        evidence=list(dict.fromkeys(cited for part in (believed, *agreeing) for cited in part.evidence)),
        outputs=sorted(outputs, key=lambda output: output.ending is None),
        last_time=max(part.last_time or 0 for part in parts) or None,
        entrypoint=max(part.entrypoint for part in parts),
        **{name: _first(getattr(part, name) for part in agreeing) for name in _OF_THE_ENDING},
        **{name: _first(getattr(part, name) for part in parts) for name in _OF_THE_RUN},
    )


def _agrees(part: Run, believed: Run) -> bool:
    # Tune exits with 0 even if every trial has failed.
    hidden = part.ending is Ending.ALL_TRIALS_FAILED and believed.ending is Ending.SUCCESS
    # A program that is stopped exits with a signal or an error, which does not say who asked for it.
    was_stopped = part.ending.outcome == "stopped" and believed.ending in (Ending.SIGNAL, Ending.EXIT_CODE)
    return hidden or was_stopped or part.ending.outcome == believed.ending.outcome


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)
