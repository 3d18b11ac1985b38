"""Ray Data: the operator or consumer that limits a pipeline, starved operators, and blocks that spill."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import median

from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.object_store import spilled_between
from raydoctor.facts.performance.pipelines import Operator, Pipeline, pipelines
from raydoctor.facts.performance.train import train_jobs
from raydoctor.facts.state import tables
from raydoctor.phrases import duration, plural, short_duration, size
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.performance.common import LASTING_SECONDS, free_resources

# Three times `DataContext.target_max_block_size`.
_LARGE_BLOCK = 3 * 128 * 2**20


@check("data-operator-slow")
def limiting_operators(facts: Facts) -> Iterator[Observation]:
    for pipeline in _progressing(facts):
        if ranks_wait_for(facts, pipeline):
            continue
        if (operator := pipeline.limiting) and (spare := _unused(facts, pipeline, operator)):
            title = f"The operator `{operator.name}` holds back the pipeline, with {spare} unused"
            summary = describe_limit(operator)
            if operator is not pipeline.operators[0]:
                summary += " Operators before it are only held back by it."
            yield observe(pipeline, "warning", title, summary, how_to_widen(operator), operator)
        elif (waiting := _idle_gpu_operator(pipeline)) and not pipeline.waits_for_consumer:
            feeders = pipeline.operators[: pipeline.operators.index(waiting)]
            operator = max(feeders, key=lambda each: each.busy)
            title = f"The operator `{operator.name}` cannot keep the GPUs of `{waiting.name}` busy"
            summary = (
                f"Over {duration(pipeline.seconds)}, the {plural(waiting.last.actors, 'GPU actor')} worked "
                f"{waiting.busy / waiting.last.actors:.0%} of the time and had no input queued."
            )
            remedy = f"Add CPU nodes or speed up `{operator.name}`, or give `{waiting.name}` fewer GPUs."
            yield observe(pipeline, "warning", title, summary, remedy, operator)
        elif _has_no_share(pipeline) and (spare := _unused(facts, pipeline, pipeline.operators[0])):
            yield observe(
                pipeline,
                "warning",
                f"Ray Data gives the pipeline no CPUs, with {spare} unused",
                f"For {duration(pipeline.seconds)} it has run only enough tasks to advance. Ray Data "
                "divides the cluster among datasets and Train runs, and serves earlier requests first.",
                "Look for a Train run or another dataset that asks for the whole cluster, and stop it or "
                "give it less. Otherwise add nodes.",
            )


def _has_no_share(pipeline: Pipeline) -> bool:
    held_back = pipeline.operators[0].mostly(lambda s: s.queued and "ResourceBudget" in s.backpressure)
    return pipeline.limits.get("CPU") == 0 and held_back and not pipeline.waits_for_consumer


def _progressing(facts: Facts) -> list[Pipeline]:
    return [p for p in pipelines(facts) if p.seconds >= LASTING_SECONDS and p.operators[-1].done > 0]


def _idle_gpu_operator(pipeline: Pipeline) -> Operator | None:
    for operator in pipeline.operators[1:]:
        last = operator.last
        if last.gpus and last.actors and operator.busy < last.actors / 2:
            return operator if operator.mostly(lambda s: not s.queued and not s.backpressure) else None
    return None


def _unused(facts: Facts, pipeline: Pipeline, operator: Operator) -> str:
    """Describe the free resources, if there are enough to double both the operator and the pipeline."""
    resource = "GPU" if operator.last.gpus else "CPU"
    # Free resources are known only for the present, so a running pipeline is compared by its last report.
    reports = [each.statuses[-1:] if pipeline.ongoing else each.statuses for each in pipeline.operators]
    used = sum(median(s.gpus if resource == "GPU" else s.cpus for s in statuses) for statuses in reports)
    spare = pipeline.limits.get(resource, 0) - used
    if pipeline.ongoing:
        with suppress(Missing):
            spare = free_resources(facts).get(resource, 0)
    return plural(int(spare), resource) if spare >= max(used, 1) else ""


def ranks_wait_for(facts: Facts, pipeline: Pipeline) -> bool:
    """Return True if Ray Train's workers spend most of their time waiting for this pipeline."""
    consumer = pipeline.consumer
    if not consumer:
        # Without metrics: an operator is at its limit, and its output does not pile up.
        return pipeline.is_split and pipeline in _progressing(facts) and pipeline.limiting is not None
    is_lasting = consumer.waiting_share >= 0.5 and consumer.waiting >= LASTING_SECONDS / 2
    return is_lasting and pipeline.job in train_jobs(facts)


def describe_limit(operator: Operator) -> str:
    last, seconds = operator.last, duration(operator.seconds)
    if last.actors:
        share = min(operator.busy / last.actors, 1)
        sentence = f"The operator's pool of {plural(last.actors, 'actor')} was busy {share:.0%} of {seconds}"
    else:
        limit = max(status.tasks for status in operator.statuses)
        sentence = f"For {seconds} the operator ran at its limit of {plural(limit, 'task')}"
    if operator.work_seconds and operator.done > 0:
        sentence += f", at {short_duration(operator.work_seconds / operator.done)} a block"
    return sentence + (
        f", and {plural(last.queued, 'block waits', 'blocks wait')} for it." if last.queued else "."
    )


def how_to_widen(operator: Operator) -> str:
    pool = "Actor" if operator.last.actors else "Task"
    width = 2 * max(status.actors or status.tasks for status in operator.statuses)
    return (
        f"Run more of `{operator.name}` at once: pass `compute=ray.data.{pool}PoolStrategy(size={width})` or "
        "more (`concurrency=` in older versions of Ray). Otherwise make its function faster."
    )


@check("data-consumer-slow")
def slow_consumers(facts: Facts) -> Iterator[Observation]:
    for pipeline in _progressing(facts):
        # In training, a pipeline that waits for the model is the goal.
        if not pipeline.waits_for_consumer or pipeline.is_split or pipeline.job in train_jobs(facts):
            continue
        summary = f"Finished blocks waited to be read for {duration(pipeline.seconds)}."
        if consumer := pipeline.consumer:
            summary = (
                f"The loop spent {duration(consumer.working)} in its own code, and "
                f"{duration(consumer.waiting)} waiting for batches."
            )
        observation = observe(
            pipeline,
            "warning" if _unused(facts, pipeline, pipeline.operators[-1]) else "info",
            "The loop that reads the dataset is slower than the pipeline",
            f"{summary} Ray Data pauses the operators until it catches up, so more resources would not help.",
        )
        observation.evidence += consumer.evidence if consumer else []
        yield observation


@check("data-stalled")
def starved_operators(facts: Facts) -> Iterator[Observation]:
    """Judge logs only. With a live cluster, `demand-starved` knows exactly what waits."""
    for pipeline in pipelines(facts):
        if pipeline.ongoing or pipeline.finished or pipeline.seconds < LASTING_SECONDS:
            continue
        if any(operator.done for operator in pipeline.operators) or not pipeline.limits.get("CPU"):
            continue
        pools = [each for each in pipeline.operators if each.last.actors and not each.last.tasks]
        starved = [each for each in pipeline.operators if each.last.queued and not each.last.actors]
        if starved and sum(pool.last.cpus for pool in pools) > pipeline.limits["CPU"] - 1 and pools:
            pool = max(pools, key=lambda each: each.last.cpus)
            title = f"The actors of `{pool.name}` hold every CPU, so `{starved[0].name}` cannot run"
            summary = (
                f"No block moved for {duration(pipeline.seconds)}. {plural(pool.last.actors, 'actor')} held "
                f"{pool.last.cpus:g} of {pipeline.limits['CPU']:g} CPUs and waited for input."
            )
            yield observe(pipeline, "error", title, summary, how_to_shrink(pool.name, pool.last.actors))


def how_to_shrink(pool: str, actors: int) -> str:
    smaller = (
        f"`compute=ray.data.ActorPoolStrategy(size={actors - max(actors // 4, 1)})`, or "
        if actors > 1
        else ""
    )
    return f"Leave CPUs for the other operators: set {smaller}a lower `num_cpus` on `{pool}`."


@check("data-blocks-too-large")
def spilling_blocks(facts: Facts) -> Iterator[Observation]:
    stores = [stats.object_store_capacity for stats in optional(tables.node_stats, facts)]
    store = max(stores, default=0)
    for pipeline in pipelines(facts):
        operator = max(pipeline.operators, key=_block_bytes)
        block = _block_bytes(operator)
        if block < min(_LARGE_BLOCK, store / 4 or _LARGE_BLOCK) or pipeline.seconds < LASTING_SECONDS:
            continue
        spilled, lines = spilled_between(facts, pipeline.start, pipeline.end)
        if spilled >= 3 * block:
            observation = observe(
                pipeline,
                "warning",
                f"`{operator.name}` makes blocks of {size(block)}, and Ray spills them to disk",
                f"Ray spilled {size(spilled)} in {duration(pipeline.seconds)} while the pipeline ran."
                + (f" A node's object store holds {size(store)}." if store else ""),
                operator=operator,
            )
            observation.evidence += lines[:1]
            yield observation


def _block_bytes(operator: Operator) -> float:
    return operator.last.metrics.get("average_bytes_per_output", 0)


def observe(
    pipeline: Pipeline,
    severity: Severity,
    title: str,
    summary: str,
    remedy: str = "",
    operator: Operator | None = None,
) -> Observation:
    """Make an observation with a table of the pipeline, in which `operator` is marked."""
    subject = operator or pipeline.operators[-1]
    rows = [
        (
            each.name + " (this one)" * (each is operator),
            f"{each.busy:.1f}",
            str(each.last.actors or ""),
            f"{each.last.queued:,}",
        )
        for each in pipeline.operators
    ]
    return Observation(
        severity=severity,
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=[subject.evidence],
        table=[("Operator", "Busy tasks", "Actors", "Queued blocks"), *rows],
        key=f"{pipeline.job} {subject.name}",
        subjects=subjects(("job", pipeline.job)),
        times=[pipeline.start, pipeline.end],
        ongoing=pipeline.ongoing,
        details={"dataset": pipeline.dataset, "operator": subject.name},
    )
