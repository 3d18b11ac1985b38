"""Word a pending request in the terms of the library that made it: Ray Data, Ray Train or Ray Tune."""

from collections.abc import Sequence

from msgspec import Struct

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.performance.pipelines import is_data_task
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.scheduling.pending_requests import PendingRequest
from raydoctor.facts.scheduling.resource_holders import Holder
from raydoctor.facts.state import tables
from raydoctor.phrases import listing, plural
from raydoctor.resources import describe, plain
from raydoctor.rules.performance.data import how_to_shrink


class Wording(Struct):
    title: str
    remedy: str


def in_library_terms(
    facts: Facts, pending: PendingRequest, headline: str, holders: Sequence[Holder]
) -> Wording | None:
    """Return None for a request of Ray Core, and for one that is known only from text."""
    if not pending.live:
        return None
    actors = [a for a in optional(tables.actors, facts) if a.alive and a.job_id == pending.job_id]
    is_tune = any(run.trials and pending.job_id in run.ids for run in runs(facts).all)
    request, names = pending.request, listing((f"`{task.name}`" for task in pending.tasks), 2)
    resources = listing(name for name in plain(request.total) if name != "memory")
    own = [holder for holder in holders if holder.job_id == pending.job_id]
    pool = [holder.name for holder in own if holder.name.startswith("MapWorker(")]
    if pool and any(map(is_data_task, pending.tasks)):
        largest = max(pool, key=pool.count)
        operator = largest.removeprefix("MapWorker(").removesuffix(")")
        return Wording(
            f"The operator {names} cannot run, because the actors of `{operator}` hold every {resources}",
            how_to_shrink(operator, pool.count(largest)),
        )
    if pending.is_group and any(actor.class_name == "TrainController" for actor in actors):
        return Wording(
            f"Ray Train cannot place its worker group of {request}: {headline}",
            "Lower `num_workers` or `resources_per_worker` in the `ScalingConfig`, or add nodes that fit a "
            "worker. Ray Train starts only when all workers fit at once, and retries without a limit.",
        )
    if is_tune and pending.is_group and any(holder.running for holder in own):
        return Wording(
            f"{plural(pending.count, 'Tune trial is', 'Tune trials are')} queued behind the running trials",
            "Tune starts them as resources become free. To run more at once, ask for less in "
            "`tune.with_resources`, or add nodes.",
        )
    if is_tune and pending.is_group:
        return Wording(
            f"Tune cannot start its trials, which need {describe(request.total)} each: {headline}",
            "Ask for less for each trial in `tune.with_resources`, or add nodes that fit a trial.",
        )
    if is_tune and pending.tasks and (pending.in_group or any(holder.kind == "group" for holder in own)):
        return Wording(
            f"Tune's trials hold every {resources} while their own {names} tasks wait for one",
            "Reserve room for the tasks in each trial, as in `tune.with_resources(trainable, "
            "tune.PlacementGroupFactory([{'CPU': 1}, {'CPU': 1}]))`, and let them run in the trial's "
            "placement group. Or leave resources free with a lower `TuneConfig(max_concurrent_trials=...)`.",
        )
    return None
