"""Compare a request with the cluster's nodes and with the nodes that the autoscaler could add."""

from functools import cached_property

from msgspec import Struct

from raydoctor.facts.scheduling.requests import Request
from raydoctor.parsers.autoscaler.config import Config, NodeType
from raydoctor.parsers.autoscaler.snapshot import Launch, NodeState, Snapshot
from raydoctor.resources import Resources, fits, plain_name

# More than any request needs, and few enough to try one by one.
_MAX_NEW_NODES = 5000
# A node type that states no memory is assumed to have enough.
_UNKNOWN_SIZE = {"memory": 1e15}


class Capacity(Struct, dict=True):
    request: Request
    snapshot: Snapshot
    config: Config | None

    @cached_property
    def nodes(self) -> list[NodeState]:
        return [node for node in self.snapshot.nodes if self.request.admits(node.labels)]

    @property
    def types_known(self) -> bool:
        """False if an autoscaler may add nodes whose sizes the input does not give."""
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
        """True if the request would fit on the empty cluster at its maximum size."""
        return self.request.fits_on([*(node.total for node in self.nodes), *self.new_nodes])

    @cached_property
    def scaling_helps(self) -> bool:
        if not self.types_known:
            return bool(self.snapshot.pending)
        free = [node.available for node in self.nodes]
        return bool(self.new_nodes) and self.request.fits_on([*free, *self.new_nodes])

    @property
    def failed_launches(self) -> list[Launch]:
        failed = self.snapshot.failed_launches
        return [f for f in failed if not self.types_known or f.node_type in self.fitting_types]

    @property
    def worker_types(self) -> dict[str, NodeType]:
        return self.config.worker_types if self.config else {}

    @cached_property
    def type_sizes(self) -> dict[str, Resources]:
        """The resources of each worker type. Those that Ray detects by itself come from a running node."""
        running = {node.node_type: node.total for node in self.snapshot.nodes}
        sizes = {}
        for name, entry in self.worker_types.items():
            if self.request.admits({"ray.io/node-group": name} | entry.labels):
                total = running.get(name, _UNKNOWN_SIZE)
                own = {r: n for r, n in total.items() if r == plain_name(r) and not r.startswith("node:")}
                sizes[name] = own | entry.resources
        return sizes

    @cached_property
    def fitting_types(self) -> list[str]:
        units = self.request.units
        return [name for name, size in self.type_sizes.items() if any(fits(s, size) for s, _ in units)]

    @cached_property
    def new_nodes(self) -> list[Resources]:
        """The resources of each fitting node that may still be added, including pending ones."""
        counts = self.snapshot.node_counts
        workers = max(0, sum(counts.values()) - 1)
        limit = self.config.max_workers if self.config else None
        useful = min(_MAX_NEW_NODES, self.request.size, _MAX_NEW_NODES if limit is None else limit - workers)
        sizes: list[Resources] = []
        for name in self.fitting_types:
            own_limit = self.worker_types[name].max_workers
            allowed = useful if own_limit is None else min(useful, own_limit - counts.get(name, 0))
            sizes += [self.type_sizes[name]] * allowed
        return sizes
