"""Turns the probe's readings into the samples and events under history/."""

from collections import defaultdict, deque
from collections.abc import Sequence

import msgspec

from raydoctor import phrases
from raydoctor.facts.history.samples import (
    TABLES,
    ClusterSample,
    HostSample,
    NodeSample,
    ProcessSample,
    Sample,
    WatchEvent,
)
from raydoctor.facts.state.tables import short_id
from raydoctor.probe.protocol import Json
from raydoctor.resources import HEAD_MARKER, OBJECT_STORE, Resources, minus, summed
from raydoctor.watch.sample_buffer import SampleBuffer

_EVENTS_OF_A_KIND = 200
_BUSY_WORKERS = "Busy workers"


class History:
    """`cluster`, `nodes` and `host` are the latest samples; `outage` is set while the GCS is silent."""

    def __init__(self) -> None:
        self.cluster: ClusterSample | None = None
        self.nodes: dict[str, NodeSample] = {}
        self.host: HostSample | None = None
        self.outage: WatchEvent | None = None
        # Events that have not been shown yet.
        self.news: list[WatchEvent] = []
        self._clusters = SampleBuffer[ClusterSample](lambda cluster: cluster.used.get(OBJECT_STORE, 0))
        self._nodes = SampleBuffer[NodeSample](lambda node: node.used.get(OBJECT_STORE, 0))
        self._hosts = SampleBuffer[HostSample](lambda host: host.memory_used or 0)
        self._processes = SampleBuffer[ProcessSample](lambda process: process.memory)
        self._events: dict[str, deque[WatchEvent]] = defaultdict(lambda: deque(maxlen=_EVENTS_OF_A_KIND))

    @property
    def first_host(self) -> HostSample | None:
        return next(iter(self._hosts.first), None)

    def note(self, event: WatchEvent) -> None:
        self._events[event.kind].append(event)
        self.news.append(event)

    def add_gauges(self, time: float, host: str, gauges: Json) -> None:
        stamp = {"time": time, "host": host}
        self.host = msgspec.convert(gauges["host"] | stamp, HostSample)
        self._hosts.add([self.host])
        self._processes.add([msgspec.convert(row | stamp, ProcessSample) for row in gauges["processes"]])

    def add_usage(self, time: float, usage: Json) -> None:
        if "error" in usage:
            self.lose_contact(time, usage["error"])
            return
        nodes = {node["node_id"]: self._node(time, node) for node in usage["nodes"]}
        if self.outage:
            silence = phrases.duration(time - (self.cluster or self.outage).time)
            self.note(
                WatchEvent(time=time, kind="recovery", text=f"The cluster answers again after {silence}.")
            )
        if self.cluster:
            self._note_nodes(time, [node for key, node in nodes.items() if key not in self.nodes], "joined")
            self._note_nodes(time, [node for key, node in self.nodes.items() if key not in nodes], "left")
        clocks = [node.idle_seconds for node in nodes.values()]
        self.outage, self.nodes = None, nodes
        self.cluster = ClusterSample(
            time=time,
            nodes=len(nodes),
            idle_nodes=None if None in clocks else sum(map(bool, clocks)),
            total=summed(node.total for node in nodes.values()),
            used=summed(node.used for node in nodes.values()),
            pending=usage["pending"],
        )
        self._clusters.add([self.cluster])
        self._nodes.add(list(nodes.values()))

    def lose_contact(self, time: float, reason: str) -> None:
        if not self.outage:
            self.outage = WatchEvent(time=time, kind="outage", text=f"No answer from the cluster: {reason}")
            self.note(self.outage)

    def tables(self) -> dict[str, Sequence[Sample]]:
        """Return the rows newest first, because the size cap drops a table's last rows."""
        events = sorted((e for kind in self._events.values() for e in kind), key=lambda event: -event.time)
        tables: dict[type[Sample], Sequence[Sample]] = {
            ClusterSample: self._clusters.newest_first(),
            NodeSample: self._nodes.newest_first(),
            HostSample: self._hosts.newest_first(),
            ProcessSample: self._processes.newest_first(),
            WatchEvent: events,
        }
        return {TABLES[kind]: rows for kind, rows in tables.items()}

    def _node(self, time: float, node: Json) -> NodeSample:
        taken = {
            name: amount for name, amount in minus(node["total"], node["available"]).items() if amount > 0
        }
        working = taken.keys() - {OBJECT_STORE} or any(_BUSY_WORKERS in text for text in node["activity"])
        # A node may have worked during the outage.
        before = None if self.outage else self.nodes.get(node["node_id"])
        return NodeSample(
            time=time,
            node_id=node["node_id"],
            address=node["address"],
            is_head=HEAD_MARKER in node["total"],
            total=_plain(node["total"]),
            used=_plain(taken),
            idle_seconds=node["idle_seconds"],
            activity=node["activity"][:3],
            workless_since=None if working else (before and before.workless_since) or time,
        )

    def _note_nodes(self, time: float, nodes: list[NodeSample], verb: str) -> None:
        if nodes:
            names = phrases.listing(f"{node.address} ({short_id(node.node_id)})" for node in nodes)
            text = f"{phrases.plural(len(nodes), 'node')} {verb}: {names}."
            self.note(WatchEvent(time=time, kind="node", text=text))


def _plain(resources: Resources) -> Resources:
    """Drop the resources that Ray generates for each node and placement group."""
    return {
        name: round(amount, 4)
        for name, amount in resources.items()
        if not name.startswith("node:") and "_group_" not in name
    }
