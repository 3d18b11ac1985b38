"""The snapshot of a live cluster: from the GCS's autoscaler state, or else from the state tables."""

import base64
import re
from collections import Counter
from contextlib import suppress

from msgspec import Struct, field

from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.json_files import read_document
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.autoscaler.snapshot import (
    Demand,
    GroupDemand,
    LabelConstraint,
    Launch,
    NodeState,
    Snapshot,
)
from raydoctor.parsers.autoscaler.v1_summary import V1Status, cluster_usage
from raydoctor.resources import (
    HEAD_MARKER,
    Resources,
    counted,
    describe,
    minus,
    summed,
    wanted,
)

PATH = "cluster/autoscaler.json"


class _Constraint(Struct):
    label_key: str = ""
    operator: str = ""
    label_values: tuple[str, ...] = ()


class _Selector(Struct):
    label_constraints: list[_Constraint] = []


class _Request(Struct):
    resources_bundle: Resources = {}
    label_selectors: list[_Selector] = []


class _Counted(Struct):
    request: _Request = field(default_factory=_Request)
    count: int = 1


class _Gang(Struct):
    requests: list[_Request] = []
    # `<group id>:<strategy>|<state>`
    details: str = ""


class _StandingRequest(Struct):
    resource_requests: list[_Counted] = []
    # Its name in Ray 2.9.
    min_bundles: list[_Counted] = []


class _Node(Struct):
    node_id: str = ""
    node_ip_address: str = ""
    ray_node_type_name: str = ""
    status: str = ""
    idle_duration_ms: float = 0
    total_resources: Resources = {}
    available_resources: Resources = {}
    node_activity: list[str] = []
    labels: dict[str, str] = {}


class _ResourceState(Struct):
    node_states: list[_Node] = []
    pending_resource_requests: list[_Counted] = []
    pending_gang_resource_requests: list[_Gang] = []
    cluster_resource_constraints: list[_StandingRequest] = []


class _Instances(Struct):
    ray_node_type_name: str = ""
    count: int = 1
    ip_address: str = ""
    details: str = ""
    reason: str = ""


class _AutoscalingState(Struct):
    pending_instance_requests: list[_Instances] = []
    pending_instances: list[_Instances] = []
    failed_instance_requests: list[_Instances] = []


class _Status(Struct):
    cluster_resource_state: _ResourceState = field(default_factory=_ResourceState)
    autoscaling_state: _AutoscalingState = field(default_factory=_AutoscalingState)


class Document(Struct):
    status: _Status = field(default_factory=_Status)
    v1_status: V1Status = field(default_factory=V1Status)


@view
def autoscaler_document(facts: Facts) -> Document:
    return read_document(facts, PATH, Document)


@view
def live_snapshot(facts: Facts) -> Snapshot:
    document = Document()
    with suppress(Missing):
        document = autoscaler_document(facts)
    member = facts.bundle.get(PATH)
    source = member.cited_as if member else PATH
    result = document.v1_status.snapshot(Evidence(source, None, "autoscaler v1's last summary"))
    result.live, result.time = True, facts.clock.now
    if document.status.cluster_resource_state.node_states:
        _read_gcs_state(facts, document, source, result)
    else:
        _read_tables(facts, result)
    for node in result.nodes:
        node.node_type = node.node_type or document.v1_status.type_of(node.node_id, node.address)
    result.active_counts = Counter(node.node_type for node in result.nodes)
    total, free = summed(n.total for n in result.nodes), summed(n.available for n in result.nodes)
    amounts = {name: (amount - free.get(name, 0), amount) for name, amount in total.items()}
    result.usage = cluster_usage(amounts, Evidence(source, None, "the sum of all nodes' resources"))
    return result


def _read_gcs_state(facts: Facts, document: Document, source: str, result: Snapshot) -> None:
    state, scaling = document.status.cluster_resource_state, document.status.autoscaling_state
    result.nodes = [_node(facts, node, source) for node in state.node_states if node.status != "DEAD"]
    result.demands = [_demand(entry, source, "pending") for entry in state.pending_resource_requests]
    result.groups = [_group(gang, source) for gang in state.pending_gang_resource_requests]
    standing = (e for c in state.cluster_resource_constraints for e in c.resource_requests + c.min_bundles)
    result.requests = [_demand(entry, source, "request_resources") for entry in standing] or result.requests
    for entry in scaling.pending_instance_requests + scaling.pending_instances:
        result.pending.append(_launch(entry, source, entry.details or "launching"))
    result.failed_launches += [_launch(e, source, "LaunchFailed") for e in scaling.failed_instance_requests]


def _node(facts: Facts, node: _Node, source: str) -> NodeState:
    node_id = _hex(node.node_id)
    row = tables.nodes_by_id(facts).get(node_id)
    idle = node.status == "IDLE"
    # Ray leaves the last activity in place when a node turns idle.
    activity = [] if idle else node.node_activity
    words = f"node {node_id}: {node.status}, idle for {node.idle_duration_ms:.0f} ms. {' '.join(activity)}"
    return NodeState(
        evidence=Evidence(source, None, words.strip()),
        node_id=node_id,
        address=node.node_ip_address,
        node_type=node.ray_node_type_name,
        is_head=HEAD_MARKER in node.total_resources or bool(row and row.is_head_node),
        total=node.total_resources,
        available=node.available_resources,
        labels=node.labels or (row.labels if row else {}),
        idle_seconds=node.idle_duration_ms / 1000 if idle else 0,
        activity=activity,
    )


def _hex(node_id: str) -> str:
    """Return a node id in hex. Protobuf's JSON form has it in base64."""
    with suppress(ValueError):
        return node_id if re.fullmatch(r"[0-9a-f]{56}", node_id) else base64.b64decode(node_id).hex()
    return node_id


def _demand(entry: _Counted, source: str, kind: str) -> Demand:
    shape = wanted(entry.request.resources_bundle)
    constraints = tuple(
        LabelConstraint(constraint.label_key, constraint.label_values, constraint.operator.endswith("NOT_IN"))
        # Further selectors are fallbacks, and any of them is enough.
        for selector in (entry.request.label_selectors if len(entry.request.label_selectors) == 1 else ())
        for constraint in selector.label_constraints
    )
    evidence = Evidence(source, None, f"{kind}: {entry.count} x {shape}")
    return Demand(evidence=evidence, shape=shape, count=entry.count, constraints=constraints)


def _group(gang: _Gang, source: str) -> GroupDemand:
    group_id, _, rest = gang.details.partition(":")
    bundles = counted([request.resources_bundle for request in gang.requests])
    evidence = Evidence(source, None, f"pending placement group {gang.details}")
    return GroupDemand(evidence=evidence, bundles=bundles, strategy=rest.partition("|")[0], group_id=group_id)


def _launch(entry: _Instances, source: str, state: str) -> Launch:
    evidence = Evidence(source, None, f"{entry.count} x {entry.ray_node_type_name}: {entry.reason or state}")
    return Launch(evidence, entry.ray_node_type_name, entry.count, state, entry.reason, entry.ip_address)


def _read_tables(facts: Facts, result: Snapshot) -> None:
    """Fill the snapshot from the dashboard's tables, which lack idle times and object sizes."""
    tasks = optional(tables.tasks, facts)
    taken: dict[str, list[Resources]] = {}
    holders: list[tables.Actor | tables.Task] = [a for a in optional(tables.actors, facts) if a.alive]
    holders += [task for task in tasks if task.running and task.type == "NORMAL_TASK"]
    for holder in holders:
        taken.setdefault(holder.node_id, []).append(holder.required_resources)
    for group in optional(tables.placement_groups, facts):
        for bundle in group.bundles if group.state == "CREATED" else ():
            taken.setdefault(bundle.node_id or "", []).append(bundle.unit_resources)
    result.nodes = [
        NodeState(
            evidence=node.cite(f"node {node.label} has {describe(node.resources_total)}"),
            node_id=node.node_id,
            address=node.node_ip,
            node_type=node.labels.get("ray.io/node-group", ""),
            is_head=node.is_head_node,
            total=node.resources_total,
            available=minus(node.resources_total, summed(taken.get(node.node_id, ()))),
            labels=node.labels,
        )
        for node in tables.nodes(facts)
        if node.alive
    ]
    waiting = [task for task in tasks if task.awaits_node]
    examples = {frozenset(wanted(task.required_resources).items()): task for task in waiting}
    result.demands = []
    for shape, count in counted([task.required_resources for task in waiting]):
        task = examples[frozenset(shape.items())]
        result.demands.append(Demand(evidence=task.cite(task.description), shape=shape, count=count))
