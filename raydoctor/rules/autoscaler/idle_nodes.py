"""node-idle-stuck, from a live cluster's per-node state."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.autoscaler.collected import live_snapshot
from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.model import NodeState, Snapshot
from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.history.samples import workless_samples
from raydoctor.facts.scheduling.resource_holders import Holder, holders
from raydoctor.facts.scheduling.resources import plain_name
from raydoctor.facts.state import tables
from raydoctor.rules.autoscaler import holds
from raydoctor.rules.autoscaler.holds import Hold
from raydoctor.rules.autoscaler.idle_findings import Stuck, beyond_minimum, overdue, report, timeout_of
from raydoctor.rules.base import Observation, check


@check("node-idle-stuck")
def stuck_live_nodes(facts: Facts) -> Iterator[Observation]:
    snapshot, config = live_snapshot(facts), autoscaler_config(facts)
    if not (config.autoscales if config else snapshot.has_node_types):
        return
    if all(node.idle_seconds is None for node in snapshot.nodes):
        raise Missing("the input has no per-node idle state")
    stuck = []
    for node in snapshot.nodes:
        timeout = timeout_of(config, node.node_type)
        if not node.is_head and (found := _examine(facts, snapshot, node, timeout)):
            stuck.append(found)
    yield from report(snapshot, beyond_minimum(stuck, snapshot, config), config)


def _examine(facts: Facts, snapshot: Snapshot, node: NodeState, timeout: float) -> Stuck | None:
    if node.idle_seconds:
        return overdue(snapshot, node, timeout, autoscaler_config(facts))
    hold = _hold(facts, node)
    if hold is None:
        return None
    worked = _last_work(facts).get(node.node_id)
    row = tables.nodes_by_id(facts).get(node.node_id)
    age = _ago(facts, row.start_time_ms / 1000 if row else None)
    if tables.is_whole(facts, "tasks") and (seconds := _ago(facts, worked)) is not None:
        return Stuck(node, hold, seconds) if seconds > timeout else None
    watched = workless_samples(facts).get(node.node_id)
    if watched and (seconds := _ago(facts, max(watched.workless_since or 0, worked or 0))) is not None:
        return Stuck(node, hold, seconds, at_least=True) if seconds > timeout else None
    # With no record of its last work, only a cluster that is quiet as a whole suggests a long wait.
    recent = (seconds for seconds in (age, _ago(facts, worked)) if seconds is not None)
    busy = any(holder.kind == "task" for holder in holders(facts)) or snapshot.demands
    return None if busy or any(seconds <= timeout for seconds in recent) else Stuck(node, hold)


def _hold(facts: Facts, node: NodeState) -> Hold | None:
    """None for a node that has work."""
    here = _holders_by_node(facts).get(node.node_id, [])
    helpers = [h for h in here if h.kind == "actor" and holds.HELPER_ACTOR.fullmatch(h.name)]
    groups = [holder for holder in here if holder.kind == "group"]
    if len(here) > len(helpers) + len(groups) or any(group.running for group in groups):
        return None
    tables_whole = tables.is_whole(facts, "actors") and tables.is_whole(facts, "tasks")
    if any("Busy workers" in words for words in node.activity) and not (helpers and tables_whole):
        return None
    if groups:
        in_group_use = any(plain_name(name) != name for name in node.in_use)
        return None if in_group_use else holds.held_by_groups(groups, node)
    if helpers:
        return holds.held_by_helpers(helpers)
    if node.in_use or not node.object_bytes:
        return None
    return holds.held_by_objects(facts, node)


@view
def _holders_by_node(facts: Facts) -> dict[str, list[Holder]]:
    found = defaultdict(list)
    for holder in holders(facts):
        for node_id in holder.by_node:
            found[node_id].append(holder)
    return found


@view
def _last_work(facts: Facts) -> dict[str, float]:
    """When each node's last task or actor ended: a held node's own idle clock stays at 0."""
    actors = optional(tables.actors, facts)
    helpers = {actor.actor_id for actor in actors if holds.HELPER_ACTOR.fullmatch(actor.class_name)}
    processes = {(actor.node_id, actor.pid) for actor in actors}
    ends = [(t.node_id, t.end_time_ms) for t in optional(tables.tasks, facts) if t.actor_id not in helpers]
    ends += [
        (w.node_id, w.end_time_ms) for w in optional(tables.workers, facts) if (w.node_id, w.pid) in processes
    ]
    for group in optional(tables.placement_groups, facts):
        ends += [(bundle.node_id or "", group.created_ms) for bundle in group.bundles]
    return {node_id: end / 1000 for node_id, end in sorted(ends, key=lambda pair: pair[1]) if end}


def _ago(facts: Facts, moment: float | None) -> float | None:
    return facts.clock.now - moment if facts.clock.now and moment else None
