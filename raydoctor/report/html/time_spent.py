"""Where the time goes: pipelines, ranks, task durations, and reserved against used CPUs."""

import math

from msgspec import Struct

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.performance.pipelines import Operator, Pipeline, pipelines
from raydoctor.facts.performance.reservations import reservations
from raydoctor.facts.performance.tasks import Function, functions, seconds_since
from raydoctor.facts.performance.train import WorkerGroup, worker_groups
from raydoctor.facts.state.tables import jobs_by_id
from raydoctor.phrases import duration, listing, plural, short_duration, shorten
from raydoctor.report.html.names import node_name

_MAX_PANELS, _MAX_ROWS = 6, 25
# The scale of task durations, in powers of ten of a second: from 1 ms to about 3 hours.
_SHORTEST, _LONGEST = -3, 4


class Step(Struct, frozen=True):
    name: str
    lines: list[str]
    limits: bool


class Flow(Struct, frozen=True):
    title: str
    steps: list[Step]


class Timing(Struct, frozen=True):
    name: str
    job: str
    counts: str
    median: str
    longest: str
    # Positions on the scale, in percent.
    start: float
    middle: float
    end: float
    running: float | None


class Use(Struct, frozen=True):
    name: str
    job: str
    count: str
    cpus: float
    cores: float
    gpus: float


class TimeSpent(Struct, frozen=True):
    pipelines: list[Flow]
    ranks: list[Flow]
    timings: list[Timing]
    uses: list[Use]


def time_spent(facts: Facts) -> TimeSpent | None:
    latest = sorted(optional(pipelines, facts), key=lambda pipeline: -pipeline.end)
    timed = sorted((f for f in optional(functions, facts) if f.finished), key=lambda f: -sum(f.durations))
    held = sorted(optional(reservations, facts), key=lambda each: each.cores - each.cpus)
    found = TimeSpent(
        [_pipeline(facts, pipeline) for pipeline in latest[:_MAX_PANELS]],
        [_ranks(facts, group) for group in optional(worker_groups, facts)[:_MAX_PANELS]],
        [_timing(facts, function) for function in timed[:_MAX_ROWS]],
        [
            Use(
                shorten(r.name, 60),
                _job(facts, r.job_id),
                plural(len(r.workers), r.kind),
                r.cpus,
                r.cores,
                r.gpus,
            )
            for r in held[:_MAX_ROWS]
        ],
    )
    return found if found.pipelines or found.ranks or found.timings or found.uses else None


def _job(facts: Facts, job_id: str) -> str:
    job = jobs_by_id(facts).get(job_id)
    return shorten(job.label if job else job_id, 40)


def _pipeline(facts: Facts, pipeline: Pipeline) -> Flow:
    # One report shows no rate.
    judged = pipeline.seconds > 0 and pipeline.operators[-1].done > 0
    limiting = pipeline.limiting if judged else None
    steps = [Step(shorten(each.name, 80), _figures(each), each is limiting) for each in pipeline.operators]
    share = [f"waits {pipeline.consumer.waiting_share:.0%} of the time"] if pipeline.consumer else []
    steps.append(Step("consumer", share, judged and pipeline.waits_for_consumer))
    name = (
        f"job {_job(facts, pipeline.job)}" if pipeline.job else shorten(pipeline.dataset, 60) or "a dataset"
    )
    return Flow(f"The pipeline of {name}, over {duration(pipeline.seconds)}", steps)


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


def _ranks(facts: Facts, group: WorkerGroup) -> Flow:
    places: dict[tuple[bool | None, str], list[int]] = {}
    for index, rank in enumerate(group.ranks):
        place = rank.position.describe() if rank.position else "no stack"
        places.setdefault((rank.waits, place), []).append(index)
    most_wait = 2 * sum(bool(rank.waits) for rank in group.ranks) >= len(group.ranks)
    steps = []
    for (waits, place), indexes in sorted(places.items(), key=lambda item: len(item[1]))[:_MAX_ROWS]:
        ranks = [group.ranks[index] for index in indexes]
        lines = [place, "on " + listing((node_name(facts, rank.actor.node_id) for rank in ranks), 2)]
        name = f"{'Rank' if len(ranks) == 1 else 'Ranks'} {listing((rank.name for rank in ranks), 8)}"
        steps.append(Step(name, lines + ["waiting"] * bool(waits), most_wait and waits is False))
    return Flow(f"The ranks of job {_job(facts, group.job_id)}, at the moment of collection", steps)


def _timing(facts: Facts, function: Function) -> Timing:
    counts = {"finished": function.finished, "running": function.running, "waiting": function.waiting}
    oldest = max((seconds_since(facts, task.start_time_ms) for task in function.running), default=0)
    longest = function.durations[-1]
    return Timing(
        shorten(function.name, 60),
        _job(facts, function.job_id),
        ", ".join(f"{len(tasks):,} {state}" for state, tasks in counts.items() if tasks),
        short_duration(function.percentile(50)),
        f"{short_duration(oldest)}, running" if oldest > longest else short_duration(longest),
        _position(function.durations[0]),
        _position(function.percentile(50)),
        _position(longest),
        _position(oldest) if oldest > longest else None,
    )


def _position(seconds: float) -> float:
    exponent = min(math.log10(max(seconds, 10**_SHORTEST)), _LONGEST)
    return round(100 * (exponent - _SHORTEST) / (_LONGEST - _SHORTEST), 1)
