"""Autoscaler v1's summary: the JSON that it stores in the GCS and logs at debug level.

{"load_metrics_report": {"usage": {"CPU": [1.0, 8.0]}, "resource_demand": [[{"GPU": 1.0}, 2]]},
 "autoscaler_report": {"active_nodes": {"head": 1}, "pending_launches": {"gpu": 2}}}
"""

from typing import Any

from msgspec import Struct, field

from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.autoscaler.snapshot import Demand, GroupDemand, Launch, NodeState, Snapshot, Usage
from raydoctor.resources import HEAD_MARKER, Resources, group_of, reserved, wanted

UsedAndTotal = dict[str, tuple[float, float]]


class _Group(Struct):
    bundles: list[tuple[Resources, int]] = []
    strategy: str = ""


class _Load(Struct):
    usage: UsedAndTotal = {}
    resource_demand: list[tuple[Resources, int]] = []
    pg_demand: list[tuple[_Group, int]] = []
    request_demand: list[tuple[Resources, int]] = []
    usage_by_node: dict[str, UsedAndTotal] | None = None
    head_ip: str | None = None


class _Unavailable(Struct):
    category: str = ""
    description: str = ""


class _Availability(Struct):
    unavailable_node_information: _Unavailable | None = None


class _Availabilities(Struct):
    node_availabilities: dict[str, _Availability] = {}


class _Nodes(Struct):
    active_nodes: dict[str, int] = {}
    pending_launches: dict[str, int] = {}
    # Address, type and stage.
    pending_nodes: list[list[Any]] = []
    node_availability_summary: _Availabilities | None = None
    # By address; by node id under the providers that use that as the address.
    node_type_mapping: dict[str, str] | None = None


class V1Status(Struct):
    time: float | None = None
    load: _Load = field(default_factory=_Load, name="load_metrics_report")
    report: _Nodes = field(default_factory=_Nodes, name="autoscaler_report")

    def type_of(self, *names: str) -> str:
        types = self.report.node_type_mapping or {}
        return next((types[name] for name in names if name in types), "")

    def snapshot(self, evidence: Evidence) -> Snapshot:
        load, report = self.load, self.report
        result = Snapshot(
            time=self.time,
            has_demand_section=True,
            nodes=[self._node(name, usage, evidence) for name, usage in (load.usage_by_node or {}).items()],
            active_counts=report.active_nodes,
            usage=cluster_usage(load.usage, evidence),
            demands=[Demand(evidence=evidence, shape=s, count=n) for s, n in load.resource_demand],
            requests=[Demand(evidence=evidence, shape=s, count=n) for s, n in load.request_demand],
            groups=[
                GroupDemand(evidence=evidence, bundles=group.bundles, strategy=group.strategy, count=count)
                for group, count in load.pg_demand
            ],
            pending=[Launch(evidence, name, n, "launching") for name, n in report.pending_launches.items()],
        )
        for address, node_type, state in (map(str, row) for row in report.pending_nodes if len(row) == 3):
            result.pending.append(Launch(evidence, node_type, state=state, address=address))
        availability = report.node_availability_summary or _Availabilities()
        for name, entry in availability.node_availabilities.items():
            if failure := entry.unavailable_node_information:
                cited = Evidence(
                    evidence.file, evidence.line, f"{name}: {failure.category}: {failure.description}"
                )
                result.failed_launches.append(Launch(cited, name, 1, failure.category, failure.description))
        return result

    def _node(self, name: str, usage: UsedAndTotal, evidence: Evidence) -> NodeState:
        return NodeState(
            evidence=evidence,
            address=name,
            node_type=self.type_of(name),
            is_head=HEAD_MARKER in usage or name == self.load.head_ip,
            total={resource: total for resource, (_, total) in usage.items()},
            available={resource: total - used for resource, (used, total) in usage.items()},
        )


def cluster_usage(raw: UsedAndTotal, evidence: Evidence) -> dict[str, Usage]:
    """Fold placement groups' resources into those that they came from, as `ray status` does."""
    groups_total = reserved({name: total for name, (_, total) in raw.items()})
    groups_used = reserved(wanted({name: used for name, (used, _) in raw.items()}))
    usage = {}
    for name, (used, total) in raw.items():
        if not group_of([name]):
            held, held_used = groups_total.get(name), groups_used.get(name, 0)
            usage[name] = Usage(evidence, used - (held or 0) + held_used, total, held, held_used)
    return usage
