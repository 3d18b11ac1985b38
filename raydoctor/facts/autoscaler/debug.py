"""What autoscaler v1 logs at debug level, and gives the dashboard.

Cluster status: 4 nodes
 - NodeIdleSeconds: Min=0 Mean=0 Max=0
 - ResourceUsage: 0.0/32.0 CPU, 0.14 GiB/36.0 GiB object_store_memory
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from raydoctor.facts.autoscaler.model import NodeState, Snapshot
from raydoctor.facts.autoscaler.printed import USAGE, amount
from raydoctor.facts.autoscaler.v1 import V1Status, cluster_usage
from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.evidence import Evidence
from raydoctor.facts.logs.model import Hit, Pattern, scan_for
from raydoctor.facts.resources import HEAD_MARKER, OBJECT_STORE, Resources, parse_shapes

_FILES = ("monitor.*", "autoscaler*.log")
_IDLE_SECONDS = scan_for(
    "NodeIdleSeconds",
    regex=r"NodeIdleSeconds\W{1,4}Min=(?P<minimum>\d{1,9}) Mean=(?P<mean>\d{1,9}) Max=(?P<maximum>\d{1,9})",
    before=3,
    after=10,
    files=_FILES,
)
_TYPE_COUNT = r"\s*[-*] (?!NumNodes)([^\s:]+): (\d{1,9})(?: \(\d+ pending\))?\s*"
_SUMMARY = scan_for('"load_metrics_report"', files=_FILES)
_AVAILABLE = scan_for("Cluster resources: [", files=_FILES)


@dataclass
class IdleSample:
    """The idle clocks of all nodes, the head's included, in seconds."""

    evidence: Evidence
    time: float | None
    last_time: float | None
    count: int
    minimum: int
    mean: int
    maximum: int
    # The use of resources and the worker nodes by type, as far as the lines around say.
    cluster: Snapshot
    workers: int | None


@view
def idle_series(facts: Facts) -> list[IdleSample]:
    """Empty where the input has none."""
    return [_sample(hit) for hit in _current(facts, _IDLE_SECONDS)]


def _current(facts: Facts, pattern: Pattern) -> list[Hit]:
    with suppress(Missing):
        return [hit for hit in facts.hits(pattern) if hit.member.area != "previous-logs"]
    return []


def _sample(hit: Hit) -> IdleSample:
    snapshot = Snapshot(time=hit.time)
    for line in (hit.line, *hit.after):
        if line is not hit.line and "NodeIdleSeconds" in line.text:
            break
        if "ResourceUsage" in line.text and not snapshot.usage:
            items = re.finditer(USAGE, line.text.partition("ResourceUsage")[2].partition(" - ")[0])
            raw = {item["name"].strip("'\""): (amount(item["used"]), amount(item["total"])) for item in items}
            snapshot.usage = cluster_usage(raw, hit.cite(line))
        elif entry := re.fullmatch(_TYPE_COUNT, line.text):
            snapshot.active_counts[entry[1]] = int(entry[2])
    before = "\n".join(line.text for line in (*hit.before, hit.line))
    stated = re.findall(r"Cluster status: (\d{1,9})(?:/\d+ target)? nodes", before)
    workers = int(stated[-1]) if stated else sum(snapshot.active_counts.values()) or None
    minimum, mean, maximum = (int(hit.groups[name]) for name in ("minimum", "mean", "maximum"))
    return IdleSample(
        hit.cite(), hit.time, hit.last_time, hit.count, minimum, mean, maximum, snapshot, workers
    )


@view
def debug_snapshot(facts: Facts) -> Snapshot | None:
    """The last summary that was logged whole. Old releases need a second line for each node's use."""
    for hit in _current(facts, _SUMMARY)[:-20:-1]:
        with suppress(ValueError, RecursionError):
            document, _ = json.JSONDecoder().raw_decode(hit.line.text, hit.line.text.index('{"'))
            status = msgspec.convert(document, V1Status, strict=False)
            snapshot = status.snapshot(hit.cite())
            snapshot.pasted = hit.member.is_pasted
            snapshot.time = hit.last_time or snapshot.time
            snapshot.nodes = snapshot.nodes or _nodes(facts, status)
            return snapshot
    return None


def _nodes(facts: Facts, status: V1Status) -> list[NodeState]:
    totals = {_address(total): total for total, _ in status.load.node_types}
    return [
        NodeState(
            evidence=hit.cite(),
            address=address,
            is_head=address == status.load.head_ip or HEAD_MARKER in available,
            total=totals[address],
            available=available,
        )
        for hit in _current(facts, _AVAILABLE)[-1:]
        for available, _ in parse_shapes(hit.line.text)
        if (address := _address(available)) and address in totals and OBJECT_STORE in available
    ]


def _address(resources: Resources) -> str:
    return next((name[5:] for name in resources if name.startswith("node:") and name != HEAD_MARKER), "")
