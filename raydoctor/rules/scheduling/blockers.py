"""Find what holds the resources that a pending request needs, and whether it will release them."""

from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.autoscaler.log_hits import optional_hits
from raydoctor.facts.base import Facts
from raydoctor.facts.scheduling.pending_requests import PendingRequest
from raydoctor.facts.scheduling.resource_holders import Holder, holders
from raydoctor.facts.state.tables import jobs_by_id
from raydoctor.parsers.scheduling_warnings import DATA_ACTOR_POOL, Reason
from raydoctor.phrases import listing, plural
from raydoctor.resources import Resources, describe, minus, plain, quantity, summed

# By kind of holder: its name in messages, and how to make it release resources.
_KINDS = {
    "actor": (
        "actor",
        "An actor keeps its resources until it exits, even while idle. Create fewer actors, give each less "
        "(`num_cpus=0` for one that only coordinates), or end finished ones with `ray.kill`.",
    ),
    "data": (
        "Ray Data actor",
        "A Ray Data actor pool keeps its resources until its operator finishes. Leave room for the other "
        "operators: make the pool smaller (`compute=ActorPoolStrategy(size=...)` or `concurrency`), or lower "
        "its `num_cpus` or `num_gpus`.",
    ),
    "group": (
        "placement group",
        "Only work inside a placement group can use what it reserves. Run the work in the group with "
        "`PlacementGroupSchedulingStrategy`, reserve less (under Tune, lower `max_concurrent_trials`), or "
        "free a finished group with `ray.util.remove_placement_group`.",
    ),
    "task": (
        "task",
        "A task that waits in `ray.get` releases its CPUs but nothing else. Request the other resources only "
        "in the innermost task.",
    ),
}


class Blockers(Struct):
    kinds: list[str]
    # True if they are or may be working, and so may finish and release the resources.
    busy: bool
    summary: str
    holders: list[Holder] = []

    @property
    def who(self) -> str:
        return listing(f"{_KINDS[kind][0]}s" for kind in self.kinds)

    @property
    def remedy(self) -> str:
        return " ".join(dict.fromkeys(_KINDS[kind][1] for kind in self.kinds))


def find_blockers(facts: Facts, pending: PendingRequest) -> Blockers | None:
    """Return None if the request is only queued behind running tasks, or if the input does not show more."""
    return _from_tables(facts, pending) if pending.live else _from_totals(facts, pending)


def _kind(holder: Holder) -> str:
    return (
        "data" if holder.kind == "actor" and holder.name.lstrip("_").startswith("MapWorker") else holder.kind
    )


def _from_tables(facts: Facts, pending: PendingRequest) -> Blockers | None:
    names, parents = set(pending.request.total), {task.parent_task_id for task in pending.tasks}
    held: list[tuple[Holder, Resources]] = []
    on_node = defaultdict(list)
    for holder in holders(facts):
        if holder.kind != "task" or holder.id in parents:
            kept = names - {"CPU"} if holder.kind == "task" else names
            for node_id, shape in holder.by_node.items():
                if part := {name: amount for name, amount in shape.items() if name in kept}:
                    held.append((holder, part))
                    on_node[node_id].append(part)
    left = (minus(node.total, summed(on_node[node.node_id])) for node in pending.capacity.nodes)
    if not held or pending.request.fits_on(left):
        return None
    found = list({holder.id: holder for holder, _ in held}.values())
    # Short calls are easily missed, so one that ended in the second half of the wait also counts as work.
    recently = (facts.clock.now or 0) - min(60, (pending.waited or 120) / 2)
    busy = any(
        (holder.last_ended or 0) > recently or any(task.task_id not in parents for task in holder.running)
        for holder in found
    )
    state = "They are working." if busy else "None of them is doing work that would free it."
    if not facts.bundle.get("cluster/tasks.json"):
        busy, state = True, "The input has no task table to show whether they are working."
    return Blockers(
        [*map(_kind, found)], busy, f"What it needs is held: {_describe(facts, held)}. {state}", found
    )


def _describe(facts: Facts, held: list[tuple[Holder, Resources]]) -> str:
    alike = defaultdict(list)
    for holder, part in held:
        alike[holder.kind, "" if holder.kind == "group" else holder.name, holder.job_id].append(
            (holder, part)
        )
    phrases = []
    for (kind, name, job_id), members in sorted(alike.items(), key=lambda item: -len(item[1])):
        count = len({holder.id for holder, _ in members})
        who = plural(count, f"`{name}` {kind}")
        if kind == "group":
            who = f"placement group{'s' * (count > 1)} {listing((f'`{h.name}`' for h, _ in members), 2)}"
        job = jobs_by_id(facts).get(job_id)
        amount = describe(summed(part for _, part in members))
        phrases.append(f"{amount} by {who} of job {job.label if job else job_id}")
    return listing(phrases)


def _from_totals(facts: Facts, pending: PendingRequest) -> Blockers | None:
    if pending.is_group:
        return None
    usage, warnings = pending.capacity.snapshot.usage, pending.warned(Reason.IN_USE)
    used_up = [usage[r] for r, n in plain(pending.request.total).items() if r in usage and n > usage[r].free]
    # What is left outside the groups may be in use by tasks that will end.
    if not pending.in_group and any(u.reserved and (warnings or u.reserved >= u.total) for u in used_up):
        return Blockers(["group"], False, describe_usage(pending))
    if not warnings:
        return None
    summary = (
        f"Ray reports that the request fits, but that the resources are in use. {describe_usage(pending)}"
    )
    if free := warnings[-1].node_free:
        amounts = listing(quantity(name, free.get(name, 0)) for name in pending.request.total)
        summary += f" The node had {amounts} free."
    return Blockers(["data" if optional_hits(facts, DATA_ACTOR_POOL) else "actor"], True, summary)


def describe_usage(pending: PendingRequest) -> str:
    """Say how much of each requested resource is free and reserved in the whole cluster."""
    sentences = []
    for name in plain(pending.request.total):
        if usage := pending.capacity.snapshot.usage.get(name):
            free = quantity(name, max(0, usage.free))
            text = f"Of the cluster's {quantity(name, usage.total)}, {free} is free"
            if usage.reserved:
                used = quantity(name, usage.reserved_used)
                text += f"; placement groups reserve {quantity(name, usage.reserved)} and use {used}"
            sentences.append(f"{text}.")
    return " ".join(sentences)
