"""Who keeps a request that fits the cluster from getting its resources, and whether they will let go."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from raydoctor.facts.base import Facts
from raydoctor.facts.scheduling.resource_holders import Holder, holders
from raydoctor.facts.scheduling.resources import Resources, describe, group_of, minus, summed
from raydoctor.facts.state.tables import Task, jobs_by_id
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural
from raydoctor.rules.base import Subject, subjects
from raydoctor.rules.scheduling.supply import Supply

_NOUNS = {"actor": "actor", "group": "placement group", "task": "task"}
REMEDIES = {
    "actor": (
        "An actor keeps its resources until it exits, busy or not. Create fewer, give each less "
        "(`num_cpus=0` suits one that only coordinates), or end those that are done with `ray.kill`."
    ),
    "group": (
        "What a placement group reserves is closed to everything outside it. Run the work inside the group "
        "with `PlacementGroupSchedulingStrategy`, reserve less (under Tune, lower `max_concurrent_trials`), "
        "or free a finished group with `ray.util.remove_placement_group`."
    ),
    "task": (
        "A task that waits in `ray.get` gives back its CPUs but nothing else. Let only the innermost task "
        "ask for the other resources."
    ),
}


@dataclass
class Blockers:
    holders: list[Holder]
    # Whether they may be at work, and so may finish and let go.
    busy: bool
    summary: str
    in_group: bool

    @property
    def kinds(self) -> str:
        return listing(f"{_NOUNS[holder.kind]}s" for holder in self.holders)

    @property
    def evidence(self) -> list[Evidence]:
        return [holder.evidence for holder in self.holders[:4]]

    @property
    def subjects(self) -> frozenset[Subject]:
        return subjects(*(("group", holder.id) for holder in self.holders if holder.kind == "group"))

    @property
    def remedy(self) -> str:
        steps = dict.fromkeys(REMEDIES[holder.kind] for holder in self.holders)
        more = "give the group more bundles" if self.in_group else "add nodes, or raise `max_workers`"
        return " ".join([*steps, f"Otherwise {more}."])


def find_blockers(
    facts: Facts, supply: Supply, waiters: Sequence[Task], waited: float | None
) -> Blockers | None:
    """None where the request is only queued: it fits once the running tasks end."""
    names = set(supply.request.total)
    parents = {task.parent_task_id for task in waiters}
    kept: list[tuple[Holder, str, Resources]] = []
    for holder in holders(facts):
        if holder.kind != "task" or holder.id in parents:
            lasting = names - {"CPU"} if holder.kind == "task" else names
            for node_id, shape in holder.by_node.items():
                if part := {name: amount for name, amount in shape.items() if name in lasting}:
                    kept.append((holder, node_id, part))
    on_node = defaultdict(list)
    for _, node_id, part in kept:
        on_node[node_id].append(part)
    if not kept or supply.request.fits_on(minus(n.total, summed(on_node[n.node_id])) for n in supply.nodes):
        return None
    found = list({holder.id: holder for holder, _, _ in kept}.values())
    # Short calls are easily missed, so one that ended in the later half of the wait counts as work too.
    recently = (facts.clock.now or 0) - min(60, (waited or 120) / 2)
    busy = any(
        (holder.last_ended or 0) > recently or any(task.task_id not in parents for task in holder.running)
        for holder in found
    )
    state = "They are at work." if busy else "None of them is making progress that would free it."
    if not facts.bundle.get("cluster/tasks.json"):
        busy, state = True, "Without the task table, whether they are at work is unknown."
    return Blockers(found, busy, f"{_describe(facts, kept)}. {state}", in_group=bool(group_of(names)))


def _describe(facts: Facts, kept: list[tuple[Holder, str, Resources]]) -> str:
    alike = defaultdict(list)
    for holder, _, part in kept:
        alike[holder.kind, "" if holder.kind == "group" else holder.name, holder.job_id].append(
            (holder, part)
        )
    phrases = []
    for (kind, name, job_id), members in sorted(alike.items(), key=lambda item: -len(item[1])):
        count = len({holder.id for holder, _ in members})
        who = plural(count, f"`{name}` {_NOUNS[kind]}")
        if kind == "group":
            who = f"placement group{'s' * (count > 1)} {listing((f'`{h.name}`' for h, _ in members), 2)}"
        job = jobs_by_id(facts).get(job_id)
        phrases.append(
            f"{describe(summed(part for _, part in members))} by {who} of job {job.label if job else job_id}"
        )
    return f"What it needs is held: {listing(phrases)}"
