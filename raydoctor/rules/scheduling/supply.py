"""What the cluster has, what its autoscaler could add, and whether a request fits in either."""

from dataclasses import dataclass
from functools import cached_property

from raydoctor.facts.autoscaler.config import Config, NodeType
from raydoctor.facts.autoscaler.model import Launch, NodeState, Snapshot
from raydoctor.facts.scheduling.resources import (
    Resources,
    describe,
    fits,
    group_of,
    lacking,
    plain_name,
    quantity,
    summed,
)
from raydoctor.phrases import listing
from raydoctor.rules.scheduling.requests import Request

# Ray hands out free resources within a moment; a request that has waited this long is not about to get them.
SETTLED_SECONDS = 5
# Longer than a slow cloud takes to start a GPU node and pull its image.
SCALE_UP_SECONDS = 15 * 60
# More than any request needs, and few enough to try one by one.
_MAX_NEW_NODES = 5000
# A node type that states no memory gets the benefit of the doubt.
_UNKNOWN_SIZE = {"memory": 1e15}

NODES_LATE_REMEDY = (
    "See why the nodes do not come: `ray status -v`, `monitor.log`, and on KubeRay the pods' events."
)


@dataclass
class Supply:
    """One request against a snapshot's nodes and the autoscaler's node types."""

    request: Request
    snapshot: Snapshot
    config: Config | None

    @cached_property
    def nodes(self) -> list[NodeState]:
        return [node for node in self.snapshot.nodes if self.request.admits(node.labels)]

    @property
    def types_known(self) -> bool:
        """False where an autoscaler may add nodes of sizes that the input does not give."""
        if self.config:
            return bool(self.config.node_types) or not self.config.autoscales
        return not self.snapshot.has_node_types and not self.snapshot.pending

    @cached_property
    def is_free(self) -> bool:
        return self.request.fits_on(node.available for node in self.nodes)

    @property
    def fits_present_nodes(self) -> bool:
        return self.request.fits_on(node.total for node in self.nodes)

    @cached_property
    def is_possible(self) -> bool:
        """Whether it would fit if the cluster were empty and as large as it may grow."""
        return self.request.fits_on([*(node.total for node in self.nodes), *self._new_nodes])

    @cached_property
    def scaling_helps(self) -> bool:
        if not self.types_known:
            return bool(self.snapshot.pending)
        free = [node.available for node in self.nodes]
        return bool(self._new_nodes) and self.request.fits_on([*free, *self._new_nodes])

    @property
    def failed_launches(self) -> list[Launch]:
        failed = self.snapshot.failed_launches
        return [
            launch for launch in failed if not self.types_known or launch.node_type in self._fitting_types
        ]

    def is_on_its_way(self, waited: float | None) -> bool:
        """Whether the autoscaler is bringing up nodes that fit, or has had no time to begin."""
        if self.failed_launches or (waited or 0) > SCALE_UP_SECONDS:
            return False
        return self.scaling_helps or (not self.types_known and waited is not None and waited < 30)

    def why_impossible(self) -> str:
        sizes = [node.total for node in self.nodes] + list(self._type_sizes.values())
        what = "node or node type" if self._worker_types else "node"
        if not sizes:
            return (
                f"No {what} has the labels that it asks for."
                if self.request.constraints
                else "No node is alive."
            )
        for shape, _ in self.request.units:
            if not any(fits(shape, size) for size in sizes):
                return _too_large(shape, sizes, what)
        largest = [node.total for node in self.nodes] + self._new_nodes
        limit = " even at its `max_workers`" if self._worker_types else ""
        if short := lacking(self.request.total, whole := summed(largest)):
            needs = listing(quantity(name, self.request.total[name]) for name in short)
            has = listing(quantity(name, whole.get(name, 0)) for name in short)
            return f"It needs {needs} in all, and the cluster has {has}{limit}."
        if self.request.strategy == "STRICT_SPREAD":
            usable = sum(any(fits(shape, size) for shape, _ in self.request.bundles) for size in largest)
            return (
                f"STRICT_SPREAD needs {self.request.size} separate nodes that fit, and there are "
                f"{usable}{limit}."
            )
        return f"The cluster has enough in total, but the bundles cannot be divided over its nodes{limit}."

    def why_no_new_nodes(self) -> str:
        if group_of(self.request.total):
            return "New nodes would not help: it is confined to the group's bundles."
        if failed := self.failed_launches:
            return f"The autoscaler has failed to launch {listing(launch.node_type for launch in failed)}."
        if self.scaling_helps:
            pending = [f"{launch.node_type} ({launch.state})" for launch in self.snapshot.pending]
            if pending:
                return f"The nodes that the autoscaler asked for have not joined: {listing(pending)}."
            return f"The autoscaler could add {listing(self._fitting_types)}, but is not doing so."
        if self._fitting_types:
            return f"The autoscaler cannot add enough of {listing(self._fitting_types)} within `max_workers`."
        return "No node type that the autoscaler may add fits it." if self._worker_types else ""

    @property
    def _worker_types(self) -> dict[str, NodeType]:
        return self.config.worker_types if self.config else {}

    @cached_property
    def _type_sizes(self) -> dict[str, Resources]:
        """A config often leaves out what Ray detects by itself: a running node of the type tells, if any."""
        running = {node.node_type: node.total for node in self.snapshot.nodes}
        sizes = {}
        for name, entry in self._worker_types.items():
            if self.request.admits({"ray.io/node-group": name} | entry.labels):
                total = running.get(name, _UNKNOWN_SIZE)
                detected = {
                    r: n for r, n in total.items() if r == plain_name(r) and not r.startswith("node:")
                }
                sizes[name] = detected | entry.resources
        return sizes

    @cached_property
    def _fitting_types(self) -> list[str]:
        units = self.request.units
        return [
            name for name, size in self._type_sizes.items() if any(fits(shape, size) for shape, _ in units)
        ]

    @cached_property
    def _new_nodes(self) -> list[Resources]:
        """The size of each useful node that may still be added, pending ones included."""
        counts = self.snapshot.node_counts
        workers = max(0, sum(counts.values()) - 1)
        limit = self.config.max_workers if self.config else None
        useful = min(_MAX_NEW_NODES, self.request.size, _MAX_NEW_NODES if limit is None else limit - workers)
        sizes: list[Resources] = []
        for name in self._fitting_types:
            own_limit = self._worker_types[name].max_workers
            allowed = useful if own_limit is None else min(useful, own_limit - counts.get(name, 0))
            sizes += [self._type_sizes[name]] * allowed
        return sizes


def _too_large(shape: Resources, sizes: list[Resources], what: str) -> str:
    most = {name: max(size.get(name, 0) for size in sizes) for name in shape}
    short = lacking(shape, most)
    if absent := [name for name in short if not most[name]]:
        return f"No {what} has any {listing(f'`{name}`' for name in absent)}."
    if short:
        needs = listing(quantity(name, shape[name]) for name in short)
        has = listing(quantity(name, most[name]) for name in short)
        return f"It needs {needs} on one node, and the largest {what} has {has}."
    return f"No single {what} has {describe(shape)} together."
