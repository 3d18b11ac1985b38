"""Idle workers that keep much of what their finished tasks allocated."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.gpus.processes import gpu_users
from raydoctor.facts.processes.tables import IDLE_TITLE
from raydoctor.facts.processes.worker_pools import pools
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural, size
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.processes.idle_cpu import looks_busy

# More than importing a large framework takes, and more than Ray's memory monitor allows an idle worker.
_HEAVY_BYTES = 2**30

_EXIT_AFTER_TASK = (
    "Give the tasks `@ray.remote(max_calls=1)`, so that each worker exits with its task and returns its"
    " memory, or move the work to an actor and end that when it is done."
)

# By host and then by pid: how much a worker holds, and the row that says so.
_Holders = dict[str | None, dict[int, tuple[int, Evidence]]]


@check("idle-workers-leaked")
def holding_memory(facts: Facts) -> Iterator[Observation]:
    on_gpus, in_memory = _on_gpus(facts), _in_memory(facts)
    if not on_gpus and not in_memory:
        raise Missing("the input does not say what idle workers own")
    for kind, holders, effect in (
        ("GPU memory", on_gpus, "Ray counts that GPU as free, so its next user can run out of memory."),
        ("memory", in_memory, "That is apart from the object store, and the node's next tasks lack it."),
    ):
        for host, workers in holders.items():
            total = size(sum(amount for amount, _ in workers.values()))
            yield Observation(
                severity="warning",
                title=f"{plural(len(workers), 'idle worker holds', 'idle workers hold')} {total} of {kind}",
                summary=(
                    "Ray reuses a worker after its task, so what the task left behind stays allocated,"
                    f" here in {'pid' if len(workers) == 1 else 'pids'} {listing(workers)}. {effect}"
                ),
                remedy=_EXIT_AFTER_TASK,
                evidence=[evidence for _, evidence in workers.values()][:3],
                key=f"{host} {kind}",
                subjects=subjects(("host", host)),
                count=len(workers),
                ongoing=True,
            )


def _on_gpus(facts: Facts) -> _Holders:
    holders: _Holders = defaultdict(dict)
    for user in optional(gpu_users, facts):
        if user.title == IDLE_TITLE and user.memory:
            holders[user.host][user.pid] = user.memory, user.evidence
    return holders


def _in_memory(facts: Facts) -> _Holders:
    """Return the workers' private memory. Their resident size also counts the object store."""
    holders: _Holders = defaultdict(dict)
    for pool in optional(pools, facts):
        for worker in pool.workers:
            private = 0 if worker.shared is None else (worker.rss or 0) - worker.shared
            if private > _HEAVY_BYTES and not looks_busy(worker) and not pool.is_held:
                holders[pool.host][worker.pid] = private, worker.cite_row()
    return holders
