"""node-idle-stuck, from a live cluster's per-node state."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from raydoctor.facts import cluster
from raydoctor.facts.autoscaler.collected import live_snapshot
from raydoctor.facts.autoscaler.config import Config, autoscaler_config
from raydoctor.facts.autoscaler.model import NodeState, Snapshot
from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.history import workless_samples
from raydoctor.facts.holders import Holder, holders
from raydoctor.facts.resources import fits, plain_name
from raydoctor.phrases import duration, plural
from raydoctor.rules.autoscaler import holds
from raydoctor.rules.autoscaler.holds import Hold
from raydoctor.rules.base import Observation, check, subjects

# The longer of Ray's two defaults: the cluster launcher's. KubeRay's is a minute.
DEFAULT_TIMEOUT = 300
# Time for the autoscaler to notice an idle node, drain it and have it removed.
REMOVAL_SECONDS = 60
_NODES_DESCRIBED = 3


@dataclass
class Stuck:
    node: NodeState
    hold: Hold
    # How long it has had no work, if that is known.
    seconds: float | None = None
    at_least: bool = False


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


def timeout_of(config: Config | None, node_type: str = "") -> float:
    timeout = config.idle_timeout(node_type) if config else None
    return DEFAULT_TIMEOUT if timeout is None else timeout


def _examine(facts: Facts, snapshot: Snapshot, node: NodeState, timeout: float) -> Stuck | None:
    if node.idle_seconds:
        return overdue(snapshot, node, timeout, autoscaler_config(facts))
    hold = _hold(facts, node)
    if hold is None:
        return None
    worked = _last_work(facts).get(node.node_id)
    row = cluster.nodes_by_id(facts).get(node.node_id)
    age = _ago(facts, row.start_time_ms / 1000 if row else None)
    if cluster.is_whole(facts, "tasks") and (seconds := _ago(facts, worked)) is not None:
        return Stuck(node, hold, seconds) if seconds > timeout else None
    watched = workless_samples(facts).get(node.node_id)
    if watched and (seconds := _ago(facts, max(watched.workless_since or 0, worked or 0))) is not None:
        return Stuck(node, hold, seconds, at_least=True) if seconds > timeout else None
    # With no record of its last work, only a cluster that is quiet as a whole suggests a long wait.
    recent = (seconds for seconds in (age, _ago(facts, worked)) if seconds is not None)
    busy = any(holder.kind == "task" for holder in holders(facts)) or snapshot.demands
    return None if busy or any(seconds <= timeout for seconds in recent) else Stuck(node, hold)


def overdue(snapshot: Snapshot, node: NodeState, timeout: float, config: Config | None) -> Stuck | None:
    """A node whose idle clock runs, and has passed the timeout."""
    shapes = [demand.shape for demand in snapshot.demands]
    shapes += [shape for group in snapshot.groups for shape, _ in group.bundles]
    if (node.idle_seconds or 0) <= timeout + REMOVAL_SECONDS or any(fits(s, node.total) for s in shapes):
        return None
    if any(fits(request.shape, node.total) for request in snapshot.requests):
        return Stuck(node, holds.held_by_request(snapshot.requests), node.idle_seconds)
    # Without the node types, `min_workers` is the likeliest reason.
    return Stuck(node, holds.held_by_nothing(), node.idle_seconds) if config and config.node_types else None


def _hold(facts: Facts, node: NodeState) -> Hold | None:
    """None for a node that has work."""
    here = _holders_by_node(facts).get(node.node_id, [])
    helpers = [h for h in here if h.kind == "actor" and holds.HELPER_ACTOR.fullmatch(h.name)]
    groups = [holder for holder in here if holder.kind == "group"]
    if len(here) > len(helpers) + len(groups) or any(group.running for group in groups):
        return None
    tables_whole = cluster.is_whole(facts, "actors") and cluster.is_whole(facts, "tasks")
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
    actors = optional(cluster.actors, facts)
    helpers = {actor.actor_id for actor in actors if holds.HELPER_ACTOR.fullmatch(actor.class_name)}
    processes = {(actor.node_id, actor.pid) for actor in actors}
    ends = [(t.node_id, t.end_time_ms) for t in optional(cluster.tasks, facts) if t.actor_id not in helpers]
    ends += [
        (w.node_id, w.end_time_ms)
        for w in optional(cluster.workers, facts)
        if (w.node_id, w.pid) in processes
    ]
    for group in optional(cluster.placement_groups, facts):
        ends += [(bundle.node_id or "", (group.created or 0) * 1000) for bundle in group.bundles]
    return {node_id: end / 1000 for node_id, end in sorted(ends, key=lambda pair: pair[1]) if end}


def _ago(facts: Facts, moment: float | None) -> float | None:
    return facts.clock.now - moment if facts.clock.now and moment else None


def beyond_minimum(stuck: list[Stuck], snapshot: Snapshot, config: Config | None) -> list[Stuck]:
    """Leave out as many nodes of each type as `min_workers` would keep anyway, the last to have worked."""
    types = config.node_types if config else {}
    stuck_ids = {id(entry.node) for entry in stuck}
    # An idle node that is not stuck is about to go, and so does not help to meet the minimum.
    staying = Counter(n.node_type for n in snapshot.nodes if id(n) in stuck_ids or not n.idle_seconds)
    found = []
    for entry in sorted(stuck, key=lambda entry: -(entry.seconds or 0)):
        node_type = entry.node.node_type
        minimum = (
            types[node_type].min_workers if node_type in types else sum(t.min_workers for t in types.values())
        )
        if staying[node_type] > minimum:
            staying[node_type] -= 1
            found.append(entry)
    return found


def report(snapshot: Snapshot, stuck: list[Stuck], config: Config | None) -> Iterator[Observation]:
    """One finding for each kind of hold."""
    by_kind = defaultdict(list)
    for entry in stuck:
        by_kind[entry.hold.kind].append(entry)
    for kind, entries in by_kind.items():
        first = entries[0]
        shown = entries[:_NODES_DESCRIBED]
        sentences = [_sentence(entry) for entry in shown]
        if others := len(entries) - len(shown):
            sentences.append(f"The same goes for {plural(others, 'more node')}.")
        who = f"Idle node {first.node.label} is" if len(entries) == 1 else f"{len(entries):,} idle nodes are"
        yield Observation(
            severity="warning",
            title=f"{who} kept from scaling down by {first.hold.by}",
            summary=" ".join(
                [*sentences, timeout_sentence(config, first.node.node_type), first.hold.explanation]
            ),
            remedy=first.hold.remedy,
            evidence=[
                *(evidence for entry in shown for evidence in (entry.node.evidence, *entry.hold.evidence)),
                *([config.evidence] if config and config.evidence else []),
            ],
            key=kind,
            subjects=frozenset().union(
                *(
                    e.hold.subjects | subjects(("node", e.node.node_id), ("address", e.node.address))
                    for e in entries
                )
            ),
            nodes=[entry.node.label for entry in entries],
            count=len(entries),
            first_seen=snapshot.time - first.seconds if snapshot.time and first.seconds else None,
            last_seen=snapshot.time,
            ongoing=True,
            details={
                "held_by": kind,
                "idle_timeout_seconds": config.idle_timeout(first.node.node_type) if config else None,
                "nodes": [
                    {
                        "node_id": entry.node.node_id,
                        "address": entry.node.address,
                        "object_bytes": entry.node.object_bytes,
                        "seconds_without_work": entry.seconds and round(entry.seconds),
                    }
                    for entry in entries
                ],
            },
        )


def timeout_sentence(config: Config | None, node_type: str = "") -> str:
    timeout = config.idle_timeout(node_type) if config else None
    if timeout is None:
        return "The input does not give the idle timeout (by default 5 min, and 1 min on KubeRay)."
    return f"The idle timeout is {duration(timeout)}."


def _sentence(entry: Stuck) -> str:
    label = entry.node.label
    kind = f", of type `{entry.node.node_type}`," if entry.node.node_type else ""
    lasted = f"{'at least ' * entry.at_least}{duration(entry.seconds or 0)}"
    if entry.seconds is None:
        return f"Node {label}{kind} has no work (since when is unknown) and holds {entry.hold.particulars}."
    return f"Node {label}{kind} has had no work for {lasted} and holds {entry.hold.particulars}."
