"""What keeps a node that has no work from being removed, and how to release it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from raydoctor.facts.autoscaler.model import Demand, NodeState
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.hosts.versions import is_before, versions
from raydoctor.facts.scheduling.resource_holders import Holder
from raydoctor.facts.scheduling.resources import describe
from raydoctor.facts.state import tables
from raydoctor.facts.state.object_references import references
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural, size
from raydoctor.rules.base import Subject, subjects

# The long-lived actors that Ray's libraries start for themselves, wherever there is room.
HELPER_ACTOR = re.compile(
    r"_?(AutoscalingRequester|AutoscalingCoordinatorActor|StatsActor|ActorLocationTracker|TrainStateActor"
    r"|(HTTP)?ProxyActor)"
)
# Smaller results travel with their reference and never reach the object store.
_INLINE_LIMIT = 100 * 1024

PINNED_REMEDY = (
    "Drop the references once the results are read (`del ref`, and clear the lists that keep them), or copy "
    "what you need with `ray.get` first; the node then goes after the idle timeout. "
    "`RAY_record_ref_creation_sites=1` at cluster start makes `ray memory` show where each was made."
)
SECONDARY_REMEDY = (
    "Use Ray 1.13 or later, which does not count secondary copies as use, and leave "
    "`RAY_scheduler_report_pinned_bytes_only` unset. Until then, drop the references to the objects or "
    "remove the nodes by hand."
)


@dataclass
class Hold:
    kind: str
    # Completes "held by ...", first in general and then with this node's particulars.
    by: str
    particulars: str
    remedy: str
    explanation: str = ""
    evidence: list[Evidence] = field(default_factory=list)
    subjects: frozenset[Subject] = frozenset()


def counts_secondary_copies(facts: Facts) -> bool | None:
    return is_before(versions(facts).ray, "1.13")


def object_hold(byte_count: float, secondary: bool | None) -> Hold:
    amount = f"{size(byte_count)} of" if byte_count else "only"
    if secondary:
        explanation = (
            "These are spare copies of objects that live elsewhere. Before 1.13, Ray counted them as use, "
            "which keeps a node's idle clock at 0."
        )
        particulars = f"{amount} secondary copies"
        return Hold("secondary", "secondary copies of objects", particulars, SECONDARY_REMEDY, explanation)
    explanation = (
        "The node that made an object keeps its primary copy for as long as anything refers to it. That "
        "counts as use and keeps the node's idle clock at 0."
    )
    if secondary is None:
        explanation += " Before Ray 1.13 a secondary copy did the same; the input does not give the version."
    remedy = PINNED_REMEDY + (" On Ray before 1.13, upgrade." if secondary is None else "")
    noun = "objects" if secondary is None else "pinned objects"
    return Hold("objects", noun, f"{amount} {noun}", remedy, explanation)


def held_by_objects(facts: Facts, node: NodeState) -> Hold:
    smallest = min(_INLINE_LIMIT, node.object_bytes)
    made = [(task, ref) for task, ref in _made_on(facts).get(node.node_id, ()) if ref.object_size >= smallest]
    stats = next((s for s in optional(tables.node_stats, facts) if s.node_id == node.node_id), None)
    primary = stats.object_store_primary if stats else None
    secondary = False if made or primary else primary == 0 or counts_secondary_copies(facts)
    hold = object_hold(node.object_bytes, secondary)
    if made:
        held = sorted((reference for _, reference in made), key=lambda reference: -reference.object_size)
        objects = plural(len({reference.object_id for reference in held}), "object")
        makers = listing((f"`{task.name}`" for task, _ in made), 2)
        hold.particulars += f" ({objects} from {makers}), referred to by {referrers(facts, held)}"
        hold.evidence = [cite_reference(reference) for reference in held[:2]]
        hold.subjects = subjects(*(("job", task.job_id) for task, _ in made))
    elif anywhere := _referrers_of_large_objects(facts):
        hold.explanation += f" Which objects are where is unknown. Large ones are referred to by {anywhere}."
    return hold


@view
def _made_on(facts: Facts) -> dict[str, list[tuple[tables.Task, tables.ObjectReference]]]:
    """By node. Ray does not say where an object is, but its id begins with that of the task that made it."""
    tasks = {task.task_id: task for task in optional(tables.tasks, facts)}
    found = defaultdict(list)
    for reference in references(facts):
        if task := tasks.get(reference.task_id):
            found[task.node_id].append((task, reference))
    return found


@view
def _referrers_of_large_objects(facts: Facts) -> str:
    return referrers(facts, [r for r in references(facts) if r.object_size >= _INLINE_LIMIT])


def referrers(facts: Facts, held: Sequence[tables.ObjectReference]) -> str:
    """Who holds these references, the holder of most bytes first."""
    by_process: dict[tuple[str, int], list[tables.ObjectReference]] = defaultdict(list)
    for reference in held:
        by_process[reference.ip, reference.pid].append(reference)
    ordered = sorted(by_process.values(), key=lambda own: -sum(r.object_size for r in own))
    others = [plural(len(ordered) - 3, "other process", "other processes")] if len(ordered) > 3 else []
    return listing([*(_referrer(facts, own[0]) for own in ordered[:3]), *others])


def _referrer(facts: Facts, reference: tables.ObjectReference) -> str:
    site = f", made at {reference.call_site.strip()}" if reference.call_site not in ("", "disabled") else ""
    place = f"(pid {reference.pid} on {reference.ip}{site})"
    if reference.type.upper() == "DRIVER":
        job = tables.jobs_by_id(facts).get(reference.object_id[40:48])
        return f"the driver of job {job.label} {place}" if job else f"a driver {place}"
    actor = _actors_by_process(facts).get((reference.ip, reference.pid))
    return f"actor `{actor.name or actor.class_name}` {place}" if actor else f"a worker {place}"


@view
def _actors_by_process(facts: Facts) -> dict[tuple[str, int], tables.Actor]:
    nodes = tables.nodes_by_id(facts)
    placed = (actor for actor in optional(tables.actors, facts) if actor.alive and actor.node_id in nodes)
    return {(nodes[actor.node_id].node_ip, actor.pid): actor for actor in placed}


def cite_reference(reference: tables.ObjectReference) -> Evidence:
    return reference.cite(
        f"object {reference.object_id} ({size(reference.object_size)}): {reference.reference_type} in "
        f"{reference.type.lower()} {reference.pid} on {reference.ip}"
    )


def held_by_helpers(actors: Sequence[Holder]) -> Hold:
    names = listing(f"`{actor.name}`" for actor in actors)
    remedy = (
        'Serve starts a proxy on every node unless told otherwise: set `proxy_location="HeadOnly"`.'
        if any("Proxy" in actor.name for actor in actors)
        else "Run the driver on the head, since Ray Data starts these actors beside it (older releases put "
        "them anywhere: upgrade). Or end them with `ray.kill` while no job uses them."
    )
    explanation = "Any live actor keeps its node in use, even one that reserves nothing."
    evidence = [actor.evidence for actor in actors]
    return Hold("helpers", "Ray's own helper actors", f"only {names}", remedy, explanation, evidence)


def held_by_small_actors(in_use: str) -> Hold:
    return Hold(
        "small-actors",
        "actors that reserve next to nothing",
        f"only {in_use}",
        "See what lives on the workers with `ray list actors --filter state=ALIVE`. If it is Serve's "
        "proxies, set "
        '`proxy_location="HeadOnly"` or upgrade: later releases stop the proxy on a node without replicas.',
        "Any use, however small, keeps a node's idle clock at 0.",
    )


def held_by_groups(groups: Sequence[Holder], node: NodeState) -> Hold:
    parts = (
        f"{describe(group.by_node[node.node_id])} for placement group `{group.name}`" for group in groups
    )
    return Hold(
        "groups",
        "unused placement groups",
        f"a reservation of {listing(parts, 2)}",
        "Remove each group that is done with `ray.util.remove_placement_group`.",
        "A reservation counts as use, even with nothing running in it.",
        [group.evidence for group in groups],
        subjects(*(("group", group.id) for group in groups)),
    )


def held_by_request(requests: Sequence[Demand]) -> Hold:
    asked = listing(f"{request.count:,} x {describe(request.shape)}" for request in requests)
    return Hold(
        "request",
        "a standing `request_resources` call",
        "nothing",
        "If the request is no longer wanted, clear it with "
        "`ray.autoscaler.sdk.request_resources(num_cpus=0)`.",
        f"The autoscaler keeps room for {asked}, used or not, until another call replaces that request. "
        "Ray Data makes such calls too.",
        [request.evidence for request in requests],
    )


def held_by_nothing() -> Hold:
    return Hold(
        "nothing",
        "the autoscaler",
        "nothing",
        "Check that the autoscaler runs and read the end of `monitor.log`. On KubeRay, compare the group's "
        "`minReplicas` and `workersToDelete` with its pods, and read the operator's log.",
        "Ray itself counts it as idle, no demand is waiting for it and `min_workers` does not need it, yet "
        "the autoscaler has not removed it.",
    )
