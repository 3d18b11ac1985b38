"""Explain what keeps an idle node from being removed, and how to release it."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from raydoctor.facts.autoscaler.idle_nodes import (
    HeldBy,
    NodeIdleState,
    counts_secondary_copies,
    idle_snapshot,
)
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.state import tables
from raydoctor.facts.state.object_references import references
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural, size
from raydoctor.resources import describe
from raydoctor.rules.base import Subject

# Smaller results travel with their reference and never reach the object store.
_INLINE_LIMIT = 100 * 1024

# By key: the name in the title, the explanation and the remedy.
_TEXTS = {
    "objects": (
        "pinned objects",
        "The node that made an object keeps its primary copy for as long as anything refers to it. Ray "
        "counts that as usage, so the node's idle time stays at 0.",
        "Drop the references once the results are read (`del ref`, and clear the lists that keep them), or "
        "copy what you need with `ray.get` first. The node is then removed after the idle timeout. "
        "`RAY_record_ref_creation_sites=1` at cluster start makes `ray memory` show where each was made.",
    ),
    "secondary": (
        "secondary copies of objects",
        "These are spare copies of objects that live on other nodes. Before 1.13, Ray counted them as usage, "
        "so the node's idle time stays at 0.",
        "Use Ray 1.13 or later, and leave `RAY_scheduler_report_pinned_bytes_only` unset. Until then, drop "
        "the references to the objects or remove the nodes by hand.",
    ),
    "helpers": (
        "Ray's own helper actors",
        "Any live actor keeps its node in use, even one that reserves nothing.",
        "Run the driver on the head, since Ray Data starts these actors beside it (older releases put "
        "them anywhere: upgrade). Or end them with `ray.kill` while no job uses them.",
    ),
    "small-actors": (
        "actors that reserve almost nothing",
        "Any usage, however small, keeps a node's idle time at 0.",
        "List the workers' actors with `ray list actors --filter state=ALIVE`. If they are Serve's proxies, "
        "set "
        '`proxy_location="HeadOnly"` or upgrade: later releases stop the proxy on a node without replicas.',
    ),
    "groups": (
        "unused placement groups",
        "A reservation counts as usage, even if nothing runs in it.",
        "Remove each group that is done with `ray.util.remove_placement_group`.",
    ),
    "request": (
        "a `request_resources` call",
        "The autoscaler keeps nodes for that request, used or not, until another call replaces it. Ray Data "
        "makes such calls too.",
        "If you no longer need the request, clear it with "
        "`ray.autoscaler.sdk.request_resources(num_cpus=0)`.",
    ),
    "nothing": (
        "the autoscaler",
        "Ray counts the node as idle, no demand waits for it and `min_workers` does not need it, but the "
        "autoscaler has not removed it.",
        "Check that the autoscaler runs, and read the end of `monitor.log`. On KubeRay, compare the group's "
        "`minReplicas` and `workersToDelete` with its pods, and read the operator's log.",
    ),
}


class IdleReason(Struct):
    key: str
    name: str
    explanation: str
    remedy: str
    # What the node holds, such as "36.0 MB of pinned objects".
    contents: str = "nothing"
    evidence: list[Evidence] = []
    subjects: list[Subject] = []


def explain(facts: Facts, state: NodeIdleState) -> IdleReason:
    reason = IdleReason(state.held_by.value, *_TEXTS[state.held_by.value])
    reason.evidence = [holder.evidence for holder in state.holders]
    match state.held_by:
        case HeldBy.OBJECTS:
            return _explain_objects(facts, state)
        case HeldBy.HELPER_ACTORS:
            reason.contents = f"only {listing(f'`{actor.name}`' for actor in state.holders)}"
            if any("Proxy" in actor.name for actor in state.holders):
                reason.remedy = (
                    'By default, Serve starts a proxy on every node. Set `proxy_location="HeadOnly"`.'
                )
        case HeldBy.SMALL_ACTORS:
            reason.contents = f"only {describe(state.in_use)}"
        case HeldBy.GROUPS if node := state.node:
            parts = (
                f"{describe(g.by_node[node.node_id])} for placement group `{g.name}`" for g in state.holders
            )
            reason.contents = f"a reservation of {listing(parts, 2)}"
            reason.subjects = [("group", group.id) for group in state.holders]
        case HeldBy.REQUEST:
            requests = idle_snapshot(facts).requests
            asked = listing(f"{request.count:,} x {describe(request.shape)}" for request in requests)
            reason.explanation = f"The call asked for {asked}. {reason.explanation}"
            reason.evidence = [request.evidence for request in requests]
    return reason


def _explain_objects(facts: Facts, state: NodeIdleState) -> IdleReason:
    node_id, smallest = state.node and state.node.node_id, min(_INLINE_LIMIT, state.object_bytes)
    made = [
        (task, ref) for task, ref in _made_on(facts).get(node_id or "?", ()) if ref.object_size >= smallest
    ]
    primary = next(
        (s.object_store_primary for s in optional(tables.node_stats, facts) if s.node_id == node_id), None
    )
    secondary = False if made or primary else primary == 0 or counts_secondary_copies(facts)
    key = "secondary" if secondary else "objects"
    reason = IdleReason(key, *_TEXTS[key])
    if secondary is None:
        reason.name = "objects"
        reason.explanation += (
            " Before Ray 1.13 a secondary copy did the same; the input does not give the version."
        )
        reason.remedy += " On Ray before 1.13, upgrade."
    reason.contents = f"{f'{size(state.object_bytes)} of' if state.object_bytes else 'only'} {reason.name}"
    if made:
        held = sorted((reference for _, reference in made), key=lambda reference: -reference.object_size)
        objects = plural(len({reference.object_id for reference in held}), "object")
        makers = listing((f"`{task.name}`" for task, _ in made), 2)
        reason.contents += f" ({objects} from {makers}), referred to by {_referrers(facts, held)}"
        reason.subjects = [("job", task.job_id) for task, _ in made]
    else:
        held, referrers = _large_objects(facts)
        reason.explanation += f" The largest objects in the cluster are referred to by {referrers}." * bool(
            held
        )
    reason.evidence = [
        ref.cite(
            f"object {ref.object_id} ({size(ref.object_size)}): {ref.reference_type} in {ref.type.lower()} "
            f"{ref.pid} on {ref.ip}"
        )
        for ref in held[:2]
    ]
    return reason


@view
def _made_on(facts: Facts) -> dict[str, list[tuple[tables.Task, tables.ObjectReference]]]:
    """Group objects by node. Ray does not say where an object is, but its id starts with its task's id."""
    tasks = {task.task_id: task for task in optional(tables.tasks, facts)}
    found = defaultdict(list)
    for reference in references(facts):
        if task := tasks.get(reference.task_id):
            found[task.node_id].append((task, reference))
    return found


@view
def _large_objects(facts: Facts) -> tuple[list[tables.ObjectReference], str]:
    held = sorted(
        (r for r in references(facts) if r.object_size >= _INLINE_LIMIT), key=lambda r: -r.object_size
    )
    return held, _referrers(facts, held)


def _referrers(facts: Facts, held: Sequence[tables.ObjectReference]) -> str:
    """Name the processes that hold these references, starting with the one that holds the most bytes."""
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
