"""The actors, placement groups and running tasks that hold resources."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.resources import Resources, describe, group_of, summed, wanted


class Holder(Struct, kw_only=True):
    kind: Literal["actor", "group", "task"]
    id: str
    # The class, the group's name or the function.
    name: str
    job_id: str
    by_node: dict[str, Resources]
    evidence: Evidence
    # The tasks that run in it now, and when the last of the others ended.
    running: list[tables.Task] = []
    last_ended: float | None = None

    @property
    def total(self) -> Resources:
        return summed(self.by_node.values())


@view
def holders(facts: Facts) -> list[Holder]:
    actors = [actor for actor in optional(tables.actors, facts) if actor.alive]
    group_of_actor = {actor.actor_id: group_of(actor.required_resources) for actor in actors}
    found = [_actor(actor) for actor in actors]
    found += [_group(g) for g in optional(tables.placement_groups, facts) if g.state == "CREATED"]
    by_id = {holder.id: holder for holder in found}
    for task in optional(tables.tasks, facts):
        if task.running and task.type == "NORMAL_TASK":
            found.append(_task(task))
        group = task.placement_group_id or group_of_actor.get(task.actor_id)
        for holder in filter(None, (by_id.get(task.actor_id), by_id.get(group or ""))):
            if task.running:
                holder.running.append(task)
            elif task.end_time_ms:
                holder.last_ended = max(holder.last_ended or 0, task.end_time_ms / 1000)
    return found


def _actor(actor: tables.Actor) -> Holder:
    shape = wanted(actor.required_resources)
    return Holder(
        kind="actor",
        id=actor.actor_id,
        name=actor.class_name,
        job_id=actor.job_id,
        by_node={actor.node_id: shape},
        evidence=actor.cite(
            f"actor {actor.label} is ALIVE" + (f" and holds {describe(shape)}" if shape else "")
        ),
    )


def _group(group: tables.PlacementGroup) -> Holder:
    bundles = defaultdict(list)
    for bundle in group.bundles:
        bundles[bundle.node_id or ""].append(bundle.unit_resources)
    by_node = {node_id: summed(shapes) for node_id, shapes in bundles.items()}
    return Holder(
        kind="group",
        id=group.placement_group_id,
        name=group.label,
        job_id=group.creator_job_id,
        by_node=by_node,
        evidence=group.cite(
            f"placement group {group.label} is CREATED and reserves {describe(summed(by_node.values()))}"
        ),
    )


def _task(task: tables.Task) -> Holder:
    return Holder(
        kind="task",
        id=task.task_id,
        name=task.name,
        job_id=task.job_id,
        by_node={task.node_id: wanted(task.required_resources)},
        evidence=task.cite(f"{task.description} and holds {describe(task.required_resources)}"),
        running=[task],
    )
