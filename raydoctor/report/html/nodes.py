"""Each node's resources and idle state."""

from collections import Counter
from contextlib import suppress

from msgspec import Struct

from raydoctor.diagnosis.model import Report
from raydoctor.facts.autoscaler.live_snapshot import live_snapshot
from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.hosts.figures import Host, hosts
from raydoctor.facts.state import tables
from raydoctor.facts.state.timeline import left_on_purpose
from raydoctor.parsers.autoscaler.snapshot import NodeState, is_generated_type
from raydoctor.phrases import duration, shorten, size
from raydoctor.report.html.names import natural_order, node_choices, node_name
from raydoctor.resources import OBJECT_STORE, plain_name


class Gauge(Struct, frozen=True):
    used: float | None
    total: float
    text: str


class NodeRow(Struct, frozen=True):
    name: str
    role: str
    state: str
    detail: str
    tone: str
    findings: int
    # By column; absent where the node has none.
    gauges: dict[str, Gauge]


def node_rows(facts: Facts, report: Report) -> list[NodeRow]:
    """List the nodes: the head first, then dead nodes, then the rest by address."""
    states: dict[str, NodeState] = {}
    with suppress(Missing):
        states = {state.node_id: state for state in live_snapshot(facts).nodes}
    stores = {stats.node_id: stats for stats in optional(tables.node_stats, facts)}
    machines = {host.name: host for host in optional(hosts, facts)}
    named = Counter(
        name
        for f in report.findings
        for name in node_choices(facts, f) or {node_name(facts, n) for n in f.nodes}
    )
    rows = []
    for node in sorted(optional(tables.nodes, facts), key=_order):
        name, state = node_name(facts, node.node_id), states.get(node.node_id)
        machine = machines.get(tables.host_of_node(facts, node.node_id) or "")
        gauges = {
            "CPU": _resource(node, state, "CPU"),
            "GPU": _resource(node, state, "GPU"),
            "Host memory": _memory(machine) if machine and node.alive else None,
            "Object store": _store(node, stores.get(node.node_id)),
        }
        present = {column: gauge for column, gauge in gauges.items() if gauge}
        rows.append(NodeRow(name, _role(node, state), *_state(node, state), named[name], present))
    return rows


def _order(node: tables.Node) -> tuple[bool, bool, list[str]]:
    return not node.is_head_node, node.alive, natural_order(node.label)


def _role(node: tables.Node, state: NodeState | None) -> str:
    if node.is_head_node:
        return "head"
    return state.node_type if state and not is_generated_type(state.node_type) else ""


def _state(node: tables.Node, state: NodeState | None) -> tuple[str, str, str]:
    if not node.alive:
        return "dead", shorten(node.state_message, 160), "unknown" if left_on_purpose(node) else "error"
    if state is None or state.idle_seconds is None:
        return "alive", "", ""
    if state.idle_seconds:
        return "idle", duration(state.idle_seconds), "info"
    held_by = (text.removeprefix("Resource: ").removesuffix(" currently in use.") for text in state.activity)
    activities = dict.fromkeys(_activity(text) for text in held_by if not text.startswith("node:"))
    return "in use", shorten(", ".join(activities), 160), ""


def _activity(text: str) -> str:
    return {"Busy workers on node.": "busy workers", OBJECT_STORE: "objects"}.get(text, plain_name(text))


def _resource(node: tables.Node, state: NodeState | None, name: str) -> Gauge | None:
    total = node.resources_total.get(name, 0)
    if total <= 0:
        return None
    if state is None:
        return Gauge(None, total, f"{total:g}")
    used = state.in_use.get(name, 0)
    return Gauge(used, total, f"{round(used, 2):g} / {total:g}")


def _memory(host: Host) -> Gauge | None:
    if host.cgroup.memory_limit and host.cgroup.memory_used is not None:
        return _bytes(host.cgroup.memory_used, host.cgroup.memory_limit)
    if host.memory_total and host.memory_available is not None:
        return _bytes(host.memory_total - host.memory_available, host.memory_total)
    return None


def _store(node: tables.Node, stats: tables.NodeStats | None) -> Gauge | None:
    if stats and stats.object_store_capacity > 0:
        return _bytes(stats.object_store_used, stats.object_store_capacity)
    total = node.resources_total.get(OBJECT_STORE, 0)
    return Gauge(None, total, size(total)) if total > 0 else None


def _bytes(used: float, total: float) -> Gauge:
    return Gauge(used, total, f"{size(used)} / {size(total)}")
