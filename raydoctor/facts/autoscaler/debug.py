"""What autoscaler v1 logs at debug level, and gives the dashboard.

Cluster status: 4 nodes
 - NodeIdleSeconds: Min=0 Mean=0 Max=0
 - ResourceUsage: 0.0/32.0 CPU, 0.14 GiB/36.0 GiB object_store_memory
"""

import json
import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from raydoctor.facts.autoscaler.model import NodeState, Snapshot
from raydoctor.facts.autoscaler.status_text import USAGE, amount
from raydoctor.facts.autoscaler.v1 import V1Status, cluster_usage
from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.scheduling.resources import (
    HEAD_MARKER,
    OBJECT_STORE,
    fits,
    group_of,
    parse_shapes,
    summed,
)
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, Pattern, scan_for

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
_USING = scan_for(
    "Node at ip ",
    regex=r"Node at ip (?P<address>\S+) is using (?P<amount>\d{1,20}(?:\.\d{1,20})?) (?P<name>\S+?)\.?\s*$",
    files=_FILES,
)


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
    stated = re.findall(r"(?:status|\]): (\d{1,9})(?:/\d+ target)? nodes", before)
    workers = int(stated[-1]) if stated else sum(snapshot.active_counts.values()) or None
    if workers is None and (heartbeats := re.search(r"MostDelayedHeartbeats: (.*)", before)):
        # It lists the head too, and five nodes at most.
        workers = heartbeats[1].count("':") - 1 if heartbeats[1].count("':") in range(1, 5) else None
    minimum, mean, maximum = (int(hit.groups[name]) for name in ("minimum", "mean", "maximum"))
    return IdleSample(
        hit.cite(), hit.time, hit.last_time, hit.count, minimum, mean, maximum, snapshot, workers
    )


@view
def debug_snapshot(facts: Facts) -> Snapshot | None:
    """The last summary that was logged whole."""
    for hit in _current(facts, _SUMMARY)[:-20:-1]:
        with suppress(ValueError, RecursionError):
            document, _ = json.JSONDecoder().raw_decode(hit.line.text, hit.line.text.index('{"'))
            status = msgspec.convert(document, V1Status, strict=False)
            snapshot = status.snapshot(hit.cite())
            snapshot.pasted = hit.member.is_pasted
            snapshot.time = hit.last_time or snapshot.time
            return snapshot
    return None


@view
def debug_nodes(facts: Facts) -> list[NodeState]:
    """Each node's use, by the best means that the output allows. Empty where it allows none."""
    snapshot = debug_snapshot(facts)
    return (snapshot.nodes if snapshot else []) or _itemised_nodes(facts) or _nodes_by_what_is_free(facts)


def _itemised_nodes(facts: Facts) -> list[NodeState]:
    nodes: dict[str, NodeState] = {}
    for hit in _current(facts, _USING):
        address, name = hit.groups["address"], hit.groups["name"]
        if address not in nodes or name in nodes[address].total:
            nodes[address] = NodeState(evidence=hit.cite(), address=address)
        nodes[address].total[name] = float(hit.groups["amount"])
    return list(nodes.values())


def _nodes_by_what_is_free(facts: Facts) -> list[NodeState]:
    """A node's size is not logged with what it has free, but is at least what a node like it has free.

    That is a guess, so it is kept only if it accounts for exactly the use that the cluster reports.
    """
    hits, series = _current(facts, _AVAILABLE), idle_series(facts)
    if not hits or not series:
        return []
    alike = defaultdict(list)
    for free, _ in parse_shapes(hits[-1].line.text):
        if address := next(
            (name[5:] for name in free if name.startswith("node:") and name != HEAD_MARKER), ""
        ):
            own = {
                name: n for name, n in free.items() if name != OBJECT_STORE and not name.startswith("node:")
            }
            node = NodeState(
                evidence=hits[-1].cite(), address=address, available=own, is_head=HEAD_MARKER in free
            )
            custom = frozenset(name for name in own if name not in ("CPU", "GPU") and not group_of([name]))
            alike[custom, round(math.log1p(own.get("memory", 0)) * 5)].append(node)
    for peers in alike.values():
        size = {name: max(n.available.get(name, 0) for n in peers) for name in ("CPU", "GPU")}
        for node in peers:
            node.total = node.available | size
    nodes = [node for peers in alike.values() for node in peers]
    # Workers come in kinds, so a single node unlike all others is the head.
    singles = [peers[0] for peers in alike.values() if len(peers) == 1]
    if len(singles) == 1 and not any(node.is_head for node in nodes):
        singles[0].is_head = True
    guessed, reported = summed(node.in_use for node in nodes), series[-1].cluster.in_use
    return nodes if fits(guessed, reported) and fits(reported, guessed) else []
