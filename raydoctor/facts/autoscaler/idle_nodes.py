"""The worker nodes that have no work, what keeps each in the cluster, and for how long that has been so."""

import math
from collections import defaultdict
from enum import Enum
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.log_hits import optional_hits
from raydoctor.facts.autoscaler.snapshots import debug_nodes, idle_samples, latest_snapshot, printed_snapshots
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.cluster_versions import is_before, versions
from raydoctor.facts.history.samples import workless_samples
from raydoctor.facts.pasted import pastes
from raydoctor.facts.scheduling.resource_holders import Holder, holders
from raydoctor.facts.state import tables
from raydoctor.facts.state.object_references import references
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.autoscaler.debug_log import BEFORE_1_13, IdleSample
from raydoctor.parsers.autoscaler.snapshot import NodeState, Snapshot, is_generated_type
from raydoctor.resources import OBJECT_STORE, Resources, fits, group_of, plain
from raydoctor.text.lazy_regex import lazy_regex

# The long-lived actors that Ray's libraries start for themselves, on any node.
_HELPER_ACTOR = lazy_regex(
    r"_?(AutoscalingRequester|AutoscalingCoordinatorActor|StatsActor|ActorLocationTracker|TrainStateActor"
    r"|(HTTP)?ProxyActor)"
)
# Less than this in a whole cluster comes from helper actors, not from work.
_HELPER_CPUS = 0.5


class HeldBy(Enum):
    OBJECTS = "objects"
    HELPER_ACTORS = "helpers"
    SMALL_ACTORS = "small-actors"
    GROUPS = "groups"
    # A call of `request_resources`.
    REQUEST = "request"
    NOTHING = "nothing"


class IdlePeriod(Struct):
    """How long nodes have had no work."""

    seconds: float | None = None
    is_lower_bound: bool = False
    # True if the input suggests a long period without measuring one. It is then at most `upper_bound`.
    seems_long: bool = False
    upper_bound: float = math.inf
    end: float | None = None
    # The `NodeIdleSeconds` lines in it that show workers' idle times staying at 0.
    samples: list[IdleSample] = []

    def exceeds(self, timeout: float) -> bool:
        return (self.seconds or 0) > timeout or (self.seems_long and self.upper_bound > timeout)


class NodeIdleState(Struct):
    held_by: HeldBy
    period: IdlePeriod
    # None if the input has only the cluster's totals. `count` is then the number of such nodes, if known.
    node: NodeState | None = None
    count: int | None = 1
    holders: list[Holder] = []
    object_bytes: float = 0
    in_use: Resources = {}
    evidence: list[Evidence] = []


@view
def idle_snapshot(facts: Facts) -> Snapshot:
    """Return the latest snapshot, completed with the autoscaler's debug output."""
    snapshot, samples = latest_snapshot(facts), idle_samples(facts)
    if snapshot.live:
        return snapshot
    snapshot = samples[-1].cluster if samples and not snapshot.usage else snapshot
    return replace(snapshot, nodes=snapshot.nodes or debug_nodes(facts))


@view
def idle_states(facts: Facts) -> list[NodeIdleState]:
    """Return a state for each worker node without work, and for text also one from the cluster's totals."""
    snapshot, config = idle_snapshot(facts), autoscaler_config(facts)
    if snapshot.live:
        found = [_node_state(facts, node, None) for node in snapshot.nodes if not node.is_head]
        return list(filter(None, found))
    if snapshot.groups or any(plain(demand.shape) for demand in snapshot.demands):
        return []
    period, head_type = _unchanged_period(facts), config and config.head_node_type
    found = [
        _node_state(facts, node, period)
        for node in snapshot.nodes
        if not (node.is_head or "head" in node.node_type or node.node_type == head_type)
        and not (node.in_use or is_generated_type(node.node_type))
    ]
    total = _from_samples(period) or _from_totals(facts, snapshot, period)
    # Per-node figures are a better source for objects than the total is.
    if total and not (snapshot.nodes and total.held_by is HeldBy.OBJECTS):
        found.append(total)
    return list(filter(None, found))


def _node_state(facts: Facts, node: NodeState, logged: IdlePeriod | None) -> NodeIdleState | None:
    """Return None for a node that has work, or for which work is waiting."""
    snapshot = idle_snapshot(facts)
    if node.idle_seconds:
        shapes = [demand.shape for demand in snapshot.demands]
        shapes += [shape for group in snapshot.groups for shape, _ in group.bundles]
        if any(fits(shape, node.total) for shape in shapes):
            return None
        requested = any(fits(request.shape, node.total) for request in snapshot.requests)
        period = IdlePeriod(node.idle_seconds, end=snapshot.time)
        return NodeIdleState(HeldBy.REQUEST if requested else HeldBy.NOTHING, period, node)
    here = _holders_by_node(facts).get(node.node_id, [])
    helpers = [h for h in here if h.kind == "actor" and _HELPER_ACTOR.fullmatch(h.name)]
    groups = [h for h in here if h.kind == "group" and not h.running]
    only_helpers_run = helpers and tables.is_whole(facts, "actors") and tables.is_whole(facts, "tasks")
    if len(here) > len(helpers) + len(groups) or (node.has_busy_workers and not only_helpers_run):
        return None
    period = logged or _period_since_last_work(facts, node)
    if groups:
        return None if group_of(node.in_use) else NodeIdleState(HeldBy.GROUPS, period, node, holders=groups)
    if helpers:
        return NodeIdleState(HeldBy.HELPER_ACTORS, period, node, holders=helpers)
    # If the node's share of the objects is not given, an idle time that stays at 0 shows that it has one.
    has_share = OBJECT_STORE not in node.total and _all_at_zero(period) and snapshot.object_bytes
    if node.in_use or not (node.object_bytes or has_share):
        return None
    return NodeIdleState(HeldBy.OBJECTS, period, node, object_bytes=node.object_bytes)


def _from_samples(period: IdlePeriod) -> NodeIdleState | None:
    """Count the workers whose idle time is 0 although the resources in use cannot occupy them."""
    if not period.samples:
        return None
    workers, cluster = period.samples[-1].workers, period.samples[-1].cluster
    in_use = {r: n for r, n in cluster.in_use.items() if not r.startswith("node:") and r != "memory"}
    only_helpers = in_use.keys() == {"CPU"} and in_use["CPU"] < _HELPER_CPUS
    working = 0 if only_helpers else sum(map(math.ceil, in_use.values()))
    count = None if workers is None else workers - working - (not _all_at_zero(period))
    if working if count is None else count < 1:
        return None
    held_by = HeldBy.SMALL_ACTORS if in_use and (only_helpers or not cluster.object_bytes) else HeldBy.OBJECTS
    evidence = [next(iter(cluster.usage.values())).evidence]
    return NodeIdleState(held_by, period, None, count, [], cluster.object_bytes, in_use, evidence)


def _from_totals(facts: Facts, status: Snapshot, period: IdlePeriod) -> NodeIdleState | None:
    """Read `ray status` without `-v`, which does not say which node holds what."""
    workers = sum(status.node_counts.values()) - 1
    if not status.usage or status.pending or workers == 0:
        return None
    if status.requests and all(n <= status.usage[name].total / 10 for name, n in status.in_use.items()):
        return NodeIdleState(
            HeldBy.REQUEST, period, count=workers if workers > 0 and not status.in_use else None
        )
    if status.in_use or workers < 1 or not status.object_bytes:
        return None
    if status.idle_counts is not None:
        # Autoscaler v2 lists a node as active only while something holds it.
        active = (
            n
            for name, n in status.active_counts.items()
            if "head" not in name and not is_generated_type(name)
        )
        workers = min(workers, sum(active))
    elif not references(facts) and not any(
        "Plasma memory usage" in line.text for p in pastes(facts) for line in p.lines
    ):
        # One status of autoscaler v1 is not enough, unless the user also looked at `ray memory`.
        period = replace(period, seems_long=False)
    evidence = [status.usage[OBJECT_STORE].evidence]
    return NodeIdleState(
        HeldBy.OBJECTS, period, None, workers, object_bytes=status.object_bytes, evidence=evidence
    )


def _unchanged_period(facts: Facts) -> IdlePeriod:
    """Return the period at the end of the autoscaler's output in which resource usage does not change."""
    samples = [sample for sample in idle_samples(facts) if sample.cluster.usage][::-1]
    statuses = [status for status in printed_snapshots(facts) if status.usage][::-1]
    steady = list(takewhile(lambda sample: sample.cluster.in_use == samples[0].cluster.in_use, samples))
    held = list(takewhile(lambda sample: sample.workers_stay_at_zero, steady))[::-1]
    alike = list(takewhile(lambda status: status.in_use == statuses[0].in_use, statuses))
    times = [time for sample in held for time in (sample.time, sample.last_time) if time]
    times = times or [status.time for status in alike if status.time]
    changed = len(steady) < len(samples) or any(status.from_log for status in statuses[len(alike) :])
    return IdlePeriod(
        seconds=max(times, default=0) - min(times, default=0) or None,
        is_lower_bound=True,
        # People paste a short excerpt of something that goes on. A whole log must show the duration itself.
        seems_long=not changed and any(member.is_pasted for member in facts.bundle.members),
        end=max(times, default=None),
        samples=held,
    )


def _all_at_zero(period: IdlePeriod) -> bool:
    return bool(period.samples) and period.samples[-1].maximum <= 1


def _period_since_last_work(facts: Facts, node: NodeState) -> IdlePeriod:
    now, worked = facts.clock.now or 0, _last_work(facts).get(node.node_id)
    if now and worked and tables.is_whole(facts, "tasks"):
        return IdlePeriod(now - worked, end=now)
    watched = workless_samples(facts).get(node.node_id)
    if now and watched and (since := max(watched.workless_since or 0, worked or 0)):
        return IdlePeriod(now - since, is_lower_bound=True, end=now)
    # Without a record of the node's last work, only a cluster that is quiet as a whole suggests a long wait.
    row = tables.nodes_by_id(facts).get(node.node_id)
    since = max(worked or 0, row.start_time_ms / 1000 if row else 0)
    busy = idle_snapshot(facts).demands or any(holder.kind == "task" for holder in holders(facts))
    return IdlePeriod(seems_long=not busy, upper_bound=now - since if now else math.inf, end=now or None)


@view
def _holders_by_node(facts: Facts) -> dict[str, list[Holder]]:
    found = defaultdict(list)
    for holder in holders(facts):
        for node_id in filter(None, holder.by_node):
            found[node_id].append(holder)
    return found


@view
def _last_work(facts: Facts) -> dict[str, float]:
    """Return when each node's last task or actor ended. Ray's own idle time stays 0 for a held node."""
    actors = optional(tables.actors, facts)
    helpers = {actor.actor_id for actor in actors if _HELPER_ACTOR.fullmatch(actor.class_name)}
    processes = {(actor.node_id, actor.pid) for actor in actors}
    ends = [(t.node_id, t.end_time_ms) for t in optional(tables.tasks, facts) if t.actor_id not in helpers]
    ends += [
        (w.node_id, w.end_time_ms) for w in optional(tables.workers, facts) if (w.node_id, w.pid) in processes
    ]
    for group in optional(tables.placement_groups, facts):
        ends += [(bundle.node_id or "", group.created_ms) for bundle in group.bundles]
    return {node_id: end / 1000 for node_id, end in sorted(ends, key=lambda pair: pair[1]) if end}


@view
def counts_secondary_copies(facts: Facts) -> bool | None:
    """Return whether this Ray counts secondary copies of objects as usage, as releases before 1.13 do."""
    if (known := is_before(versions(facts).ray, "1.13")) is not None or latest_snapshot(facts).live:
        return known
    if any(status.is_recent_format for status in printed_snapshots(facts)):
        return False
    # An object has one primary copy, so the same number of bytes on every node means copies.
    sizes = [node.object_bytes for node in idle_snapshot(facts).nodes if node.object_bytes]
    return bool(optional_hits(facts, BEFORE_1_13)) or (len(sizes) > 2 and len(set(sizes)) == 1) or None
