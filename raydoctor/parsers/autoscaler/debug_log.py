"""Autoscaler v1's debug output.

Cluster status: 4 nodes
 - NodeIdleSeconds: Min=0 Mean=0 Max=0
 - ResourceUsage: 0.0/32.0 CPU, 0.14 GiB/36.0 GiB object_store_memory
"""

import json
import math
import re
from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec import Struct

from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.autoscaler.snapshot import NodeState, Snapshot
from raydoctor.parsers.autoscaler.status import USAGE, amount
from raydoctor.parsers.autoscaler.v1_summary import V1Status, cluster_usage
from raydoctor.parsers.resource_shapes import parse_shapes
from raydoctor.resources import HEAD_MARKER, OBJECT_STORE, group_of

_FILES = ("monitor.*", "autoscaler*.log")
IDLE_SECONDS = scan_for(
    "NodeIdleSeconds",
    regex=r"NodeIdleSeconds\W{1,4}Min=(?P<minimum>\d{1,9}) Mean=(?P<mean>\d{1,9}) Max=(?P<maximum>\d{1,9})",
    before=3,
    after=10,
    files=_FILES,
)
_TYPE_COUNT = r"\s*[-*] (?!NumNodes)([^\s:]+): (\d{1,9})(?: \(\d+ pending\))?\s*"
SUMMARY = scan_for('"load_metrics_report"', files=_FILES)
FREE_RESOURCES = scan_for("Cluster resources: [", files=_FILES)
BEFORE_1_13 = scan_for("If this request is related to placement groups the", files=("monitor.*",))
NODE_USAGE = scan_for(
    "Node at ip ",
    regex=r"Node at ip (?P<address>\S+) is using (?P<amount>\d{1,20}(?:\.\d{1,20})?) (?P<name>\S+?)\.?\s*$",
    files=_FILES,
)


class IdleSample(Struct):
    """One `NodeIdleSeconds` line: statistics over the idle times of all nodes, including the head."""

    evidence: Evidence
    time: float | None
    last_time: float | None
    count: int
    minimum: int
    mean: int
    maximum: int
    # Resource usage and worker counts from the surrounding lines.
    cluster: Snapshot
    workers: int | None

    @property
    def workers_stay_at_zero(self) -> bool:
        """True if all idle times are 0, or all but one. The mean is then only that one's share."""
        nodes = (self.workers or 0) + 1
        all_but_one = nodes >= 3 and self.mean * nodes < 1.2 * self.maximum
        return self.minimum == 0 and (self.maximum <= 1 or all_but_one)


def parse_idle_sample(hit: Hit) -> IdleSample:
    """Read a match of `IDLE_SECONDS` and the lines around it."""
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
    stated = re.findall(r"(?:status|\]): (\d{1,9})(?:/\d+ target)? nodes", before)
    workers = int(stated[-1]) if stated else sum(snapshot.active_counts.values()) or None
    if workers is None and (heartbeats := re.search(r"MostDelayedHeartbeats: (.*)", before)):
        # It lists the head too, and five nodes at most.
        workers = heartbeats[1].count("':") - 1 if heartbeats[1].count("':") in range(1, 5) else None
    minimum, mean, maximum = (int(hit.groups[name]) for name in ("minimum", "mean", "maximum"))
    return IdleSample(
        hit.cite(), hit.time, hit.last_time, hit.count, minimum, mean, maximum, snapshot, workers
    )


def parse_summary(hit: Hit) -> Snapshot | None:
    """Read a match of `SUMMARY`. Return None if its JSON is cut short."""
    with suppress(ValueError, RecursionError):
        document, _ = json.JSONDecoder().raw_decode(hit.line.text, hit.line.text.index('{"'))
        snapshot = msgspec.convert(document, V1Status, strict=False).snapshot(hit.cite())
        snapshot.time = hit.last_time or snapshot.time
        return snapshot
    return None


def parse_node_usage(hits: list[Hit]) -> list[NodeState]:
    """Read the matches of `NODE_USAGE` into each node's latest usage."""
    nodes: dict[str, NodeState] = {}
    for hit in hits:
        address, name = hit.groups["address"], hit.groups["name"]
        if address not in nodes or name in nodes[address].total:
            nodes[address] = NodeState(evidence=hit.cite(), address=address)
        nodes[address].total[name] = float(hit.groups["amount"])
    return list(nodes.values())


def parse_free_resources(hit: Hit) -> list[NodeState]:
    """Read a match of `FREE_RESOURCES`. It omits node sizes, which are estimated from similar nodes."""
    alike = defaultdict(list)
    for free, _ in parse_shapes(hit.line.text):
        if named := [name[5:] for name in free if name.startswith("node:") and name != HEAD_MARKER]:
            own = {r: n for r, n in free.items() if r != OBJECT_STORE and not r.startswith("node:")}
            node = NodeState(
                evidence=hit.cite(), address=named[0], available=own, is_head=HEAD_MARKER in free
            )
            custom = frozenset(name for name in own if name not in ("CPU", "GPU") and not group_of([name]))
            alike[custom, round(math.log1p(own.get("memory", 0)) * 5)].append(node)
    for peers in alike.values():
        size = {name: max(n.available.get(name, 0) for n in peers) for name in ("CPU", "GPU")}
        for node in peers:
            node.total = node.available | size
    nodes = [node for peers in alike.values() for node in peers]
    # Workers resemble each other, so a single node that is unlike all others is the head.
    singles = [peers[0] for peers in alike.values() if len(peers) == 1]
    if len(singles) == 1 and not any(node.is_head for node in nodes):
        singles[0].is_head = True
    return nodes
