"""Where each job's time goes: pipelines, ranks, task durations, and reserved against used CPUs."""

import math
from collections import defaultdict

from msgspec import Struct

from raydoctor.diagnosis.model import Finding, Report
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.performance.pipelines import Operator, Pipeline, pipelines
from raydoctor.facts.performance.reservations import reservations
from raydoctor.facts.performance.tasks import Function, functions, seconds_since
from raydoctor.facts.performance.train import WorkerGroup, worker_groups
from raydoctor.phrases import duration, listing, plural, short_duration, shorten
from raydoctor.report.html.axes import Tick
from raydoctor.report.html.names import job_name, node_name

_MAX_JOBS, _MAX_FLOWS, _MAX_ROWS = 8, 4, 12
# The scale of task durations, in powers of ten of a second.
_SHORTEST, _LONGEST = -3, 4
_TICKS = {
    "1 ms": 0.001,
    "10 ms": 0.01,
    "0.1 s": 0.1,
    "1 s": 1,
    "10 s": 10,
    "1 min": 60,
    "10 min": 600,
    "1 h": 3600,
}


class Step(Struct, frozen=True):
    name: str
    lines: list[str]
    findings: list[Finding]
    # What it does to the others, where no finding says so.
    badge: str = ""


class Flow(Struct, frozen=True):
    kind: str
    title: str
    steps: list[Step]


class Timing(Struct, frozen=True):
    name: str
    figures: str
    findings: list[Finding]
    # Positions on the scale, in percent: of the shortest, median and longest task, and of the oldest running.
    finished: list[float]
    running: float | None


class Use(Struct, frozen=True):
    name: str
    figures: str
    findings: list[Finding]
    cpus: float
    cores: float


class JobTime(Struct):
    flows: list[Flow] = []
    timings: list[Timing] = []
    uses: list[Use] = []


class TimeSpent(Struct, frozen=True):
    jobs: dict[str, JobTime]
    left_out: int
    ticks: list[Tick]


def time_spent(facts: Facts, report: Report) -> TimeSpent | None:
    """Jobs and their rows are in the order of their findings, so the verdict's come first."""
    jobs: dict[str, JobTime] = defaultdict(JobTime)
    for pipeline in sorted(optional(pipelines, facts), key=lambda pipeline: -pipeline.end):
        jobs[job_name(facts, pipeline.job)].flows.append(_pipeline(pipeline, report))
    for group in optional(worker_groups, facts):
        jobs[job_name(facts, group.job_id)].flows.append(_ranks(facts, group, report))
    for function in sorted(optional(functions, facts), key=lambda function: -sum(function.durations)):
        if function.finished or function.running:
            jobs[job_name(facts, function.job_id)].timings.append(_timing(facts, function, report))
    for held in sorted(optional(reservations, facts), key=lambda held: held.cores - held.cpus):
        gpus = f", {held.gpus:g} GPUs reserved" * bool(held.gpus)
        figures = f"{plural(len(held.workers), held.kind)}: {held.cores:.1f} of {held.cpus:g} CPUs used{gpus}"
        use = Use(
            shorten(held.name, 60), figures, _about(report, held.job_id, held.name), held.cpus, held.cores
        )
        jobs[job_name(facts, held.job_id)].uses.append(use)

    def order(findings: list[Finding]) -> float:
        return min((int(finding.id[1:]) for finding in findings), default=math.inf)

    for job in jobs.values():
        job.flows = sorted(job.flows, key=lambda flow: min(order(s.findings) for s in flow.steps))[
            :_MAX_FLOWS
        ]
        job.timings = sorted(job.timings, key=lambda row: order(row.findings))[:_MAX_ROWS]
        job.uses = sorted(job.uses, key=lambda row: order(row.findings))[:_MAX_ROWS]
    names = [
        name for name in jobs if not report.narrowed_by or name in ("", *(run.name for run in report.runs))
    ]
    names.sort(key=lambda name: order([finding for finding in report.findings if finding.run == name]))
    ticks = [Tick(_position(seconds), label) for label, seconds in _TICKS.items()]
    shown = {name: jobs[name] for name in names[:_MAX_JOBS]}
    return TimeSpent(shown, len(names) - len(shown), ticks) if shown else None


def _about(report: Report, job_id: str, name: str) -> list[Finding]:
    """The key of a finding about a function, an actor or a worker group ends with its job and its name."""
    endings = (f"{job_id} {name}", f"{job_id} {name.partition('.')[0]}")
    return [finding for finding in report.findings if finding.key.endswith(endings)]


def _pipeline(pipeline: Pipeline, report: Report) -> Flow:
    about = [finding for finding in report.findings if finding.details.get("dataset") == pipeline.dataset]
    of_consumer = [finding for finding in about if finding.rule == "data-consumer-slow"]
    # One report shows no rate.
    pace = "sets the pace" * (not about and pipeline.seconds > 0 and pipeline.operators[-1].done > 0)
    steps = [
        Step(
            shorten(each.name, 80),
            _figures(each),
            [f for f in about if f.details.get("operator") == each.name and f not in of_consumer],
            pace * (each is pipeline.limiting),
        )
        for each in pipeline.operators
    ]
    share = [f"waits {pipeline.consumer.waiting_share:.0%} of the time"] if pipeline.consumer else []
    steps.append(Step("consumer", share, of_consumer, pace * pipeline.waits_for_consumer))
    return Flow(
        "pipeline",
        f"{shorten(pipeline.dataset, 60) or 'A dataset'}, over {duration(pipeline.seconds)}",
        steps,
    )


def _figures(operator: Operator) -> list[str]:
    actors = operator.last.actors
    lines = [
        f"{operator.busy:.1f} of {plural(actors, 'actor')} busy"
        if actors
        else f"{operator.busy:.1f} tasks busy",
        f"{plural(operator.last.queued, 'block')} queued",
    ]
    if operator.work_seconds and operator.done > 0:
        lines.append(f"{short_duration(operator.work_seconds / operator.done)} a block")
    return lines


def _ranks(facts: Facts, group: WorkerGroup, report: Report) -> Flow:
    about = _about(report, group.job_id, group.ranks[0].actor.placement_group_id)
    places: dict[tuple[bool | None, str], list[int]] = {}
    for index, rank in enumerate(group.ranks):
        place = rank.position.describe() if rank.position else "no stack"
        places.setdefault((rank.waits, place), []).append(index)
    steps = []
    for (waits, place), indexes in sorted(places.items(), key=lambda item: len(item[1]))[:_MAX_ROWS]:
        ranks = [group.ranks[index] for index in indexes]
        lines = [place, "on " + listing((node_name(facts, rank.actor.node_id) for rank in ranks), 2)]
        name = f"{'Rank' if len(ranks) == 1 else 'Ranks'} {listing((rank.name for rank in ranks), 8)}"
        numbers, stacks = {rank.number for rank in ranks} - {None}, [rank.stack for rank in ranks]
        named = [
            finding
            for finding in about
            if numbers & {*finding.details.get("missing_ranks", ())}
            or any(e in stacks for e in finding.evidence[:1])
        ]
        steps.append(Step(name, lines + ["waiting"] * bool(waits), named))
    return Flow("ranks", "The ranks, at the moment of collection", steps)


def _timing(facts: Facts, function: Function, report: Report) -> Timing:
    counts = {"finished": function.finished, "running": function.running, "waiting": function.waiting}
    figures = [", ".join(f"{len(tasks):,} {state}" for state, tasks in counts.items() if tasks)]
    finished = (
        [function.durations[0], function.percentile(50), function.durations[-1]] if function.finished else []
    )
    if finished:
        figures.append(f"median {short_duration(finished[1])}, longest {short_duration(finished[2])}")
    oldest = max((seconds_since(facts, task.start_time_ms) for task in function.running), default=0)
    if is_late := oldest > max(finished, default=0):
        figures.append(f"one running for {short_duration(oldest)}")
    findings = _about(report, function.job_id, function.name)
    running = _position(oldest) if is_late else None
    return Timing(
        shorten(function.name, 60), "; ".join(figures), findings, list(map(_position, finished)), running
    )


def _position(seconds: float) -> float:
    exponent = min(math.log10(max(seconds, 10**_SHORTEST)), _LONGEST)
    return round(100 * (exponent - _SHORTEST) / (_LONGEST - _SHORTEST), 1)
