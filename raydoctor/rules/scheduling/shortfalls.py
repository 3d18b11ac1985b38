"""Explain why a pending request can never fit, and what to change."""

from typing import NamedTuple

from raydoctor.facts.scheduling.capacity import Capacity
from raydoctor.facts.scheduling.pending_requests import PendingRequest
from raydoctor.facts.scheduling.requests import Request
from raydoctor.parsers.scheduling_warnings import Reason
from raydoctor.phrases import listing
from raydoctor.resources import Resources, describe, fits, lacking, plain, plain_name, quantity, summed

# `ray status` leaves these resources out of its usage.
_UNLISTED = ("node:", "accelerator_type:")


class Shortfall(NamedTuple):
    """Two clauses, such as "the largest node has 4 GPU" and "8 GPU on one node"."""

    limit: str
    need: str = ""

    @property
    def sentence(self) -> str:
        return (
            f"It needs {self.need}, and {self.limit}."
            if self.need
            else f"{self.limit[0].upper()}{self.limit[1:]}."
        )


def find_shortfall(pending: PendingRequest) -> Shortfall | None:
    """Return None unless the figures or Ray's own warnings show that the request cannot fit."""
    capacity, snapshot = pending.capacity, pending.capacity.snapshot
    if pending.live:
        return None if capacity.is_possible or capacity.failed_launches else _from_nodes(capacity)
    if not pending.warned(Reason.NO_NODE_TYPE, Reason.NO_NODE_FITS):
        if snapshot.pending or snapshot.failed_launches or pending.in_group:
            return None
        if pending.warned(Reason.NO_SCALE_UP):
            if not pending.request.bundles or _fits_a_node(pending):
                return None
        else:
            return _from_figures(pending) if pending.listed or pending.is_group else None
    return _from_figures(pending) or _from_warnings(pending)


def _amounts(names: list[str], resources: Resources) -> str:
    return listing(quantity(name, resources.get(name, 0)) for name in names)


def _from_nodes(capacity: Capacity) -> Shortfall:
    request, present = capacity.request, [node.total for node in capacity.nodes]
    sizes = present + list(capacity.type_sizes.values())
    node = "node or node type" if capacity.worker_types else "node"
    if not sizes:
        return Shortfall(f"no {node} has those labels" if request.constraints else "no node is alive")
    for shape, _ in request.units:
        if not any(fits(shape, size) for size in sizes):
            most = {name: max(size.get(name, 0) for size in sizes) for name in shape}
            short = lacking(shape, most)
            if absent := [name for name in short if not most[name]]:
                return Shortfall(f"no {node} has any {listing(f'`{name}`' for name in absent)}")
            if not short:
                return Shortfall(f"no single {node} has {describe(shape)} together")
            return Shortfall(
                f"the largest {node} has {_amounts(short, most)}", f"{_amounts(short, shape)} on one node"
            )
    largest = present + capacity.new_nodes
    limit = " even at its `max_workers`" if capacity.worker_types else ""
    if short := lacking(request.total, total := summed(largest)):
        return Shortfall(
            f"the cluster has {_amounts(short, total)}{limit}", f"{_amounts(short, request.total)} in all"
        )
    if request.strategy == "STRICT_SPREAD":
        usable = sum(any(fits(shape, size) for shape, _ in request.bundles) for size in largest)
        return Shortfall(
            f"it needs {request.size} separate nodes that fit, and the cluster has {usable}{limit}"
        )
    return Shortfall(f"the bundles cannot be divided over the nodes{limit}, although the total is enough")


def _from_figures(pending: PendingRequest) -> Shortfall | None:
    """Compare the request with printed figures, which are often only the cluster's totals."""
    capacity, snapshot, asked = pending.capacity, pending.capacity.snapshot, plain(pending.request.total)
    unlisted = [name for name in asked if name.startswith(_UNLISTED)]
    if asked and snapshot.nodes and not unlisted and not capacity.is_possible:
        return _from_nodes(capacity)
    if capacity.types_known and capacity.scaling_helps:
        return None
    stated = next((warning.cluster_total for warning in pending.warnings if warning.cluster_total), None)
    total = stated or {name: usage.total for name, usage in snapshot.usage.items()}
    # A pasted usage list is taken to be complete if it includes memory, which every cluster has.
    known = set(asked) - set(unlisted) if "memory" in snapshot.usage else set()
    if short := [name for name in lacking(asked, total) if name in total or name in known]:
        return Shortfall(f"the whole cluster has {_amounts(short, total)}", _amounts(short, asked))
    # A request that waits in an unused cluster is not waiting for its turn.
    if not (pending.listed and snapshot.usage) or snapshot.in_use:
        return None
    if unlisted:
        return Shortfall(f"no node that fits has `{unlisted[0]}`")
    nodes, average = sum(snapshot.node_counts.values()), _average_node(pending)
    for shape, _ in pending.request.units if nodes > 1 else ():
        if short := [name for name in lacking(shape, average) if name in average]:
            limit = f"the {nodes} nodes have {quantity(short[0], round(average[short[0]], 1))} on average"
            return Shortfall(limit, f"{_amounts(short[:1], shape)} on one node")
    if pending.request.strategy == "STRICT_SPREAD" and 0 < nodes < pending.request.size:
        return Shortfall(f"it needs {pending.request.size} separate nodes, and the cluster has {nodes}")
    return None


def _from_warnings(pending: PendingRequest) -> Shortfall:
    fields = {name: value for warning in pending.warnings for name, value in warning.hit.groups.items()}
    if "device" in fields:
        return Shortfall(f"vLLM needs more {fields['device']} than Ray has")
    if pending.warned(Reason.NO_NODE_FITS):
        return Shortfall("Ray reports that no node is large enough")
    if "constraint" in fields:
        return Shortfall("`request_resources` asks for more than the autoscaler's limits allow")
    return Shortfall("the autoscaler reports that no node or node type fits")


def _average_node(pending: PendingRequest) -> Resources:
    snapshot = pending.capacity.snapshot
    nodes = sum(snapshot.node_counts.values())
    return {name: usage.total / nodes for name, usage in snapshot.usage.items()} if nodes else {}


def _fits_a_node(pending: PendingRequest) -> bool:
    # Without per-node figures, some node is at least as large as the average.
    sizes = [node.total for node in pending.capacity.snapshot.nodes] or [_average_node(pending)]
    return all(any(fits(plain(shape), size) for size in sizes) for shape, _ in pending.request.units)


def how_to_fit(request: Request) -> str:
    """Return the next step for a request that fits nowhere, chosen by the resources that it names."""
    names = {plain_name(name) for name in request.total}
    if any(name.startswith("node:__internal_implicit_resource_") for name in names):
        return (
            "The `node:__internal_implicit_resource_` part comes from Serve's `max_replicas_per_node`, and "
            "the autoscaler does not see it on any node type. Upgrade Ray, remove that setting, or keep "
            "enough nodes up with `min_workers`."
        )
    if pinned := sorted(name for name in names if name.startswith("node:") and "__" not in name):
        return (
            f"`{pinned[0]}` ties it to the node that Ray knows by exactly that address. Compare it with "
            "`ray list nodes`, and make the two agree with `ray start --node-ip-address` or, under vLLM, "
            "`VLLM_HOST_IP` on each node. That node must also have the rest of what is asked for."
        )
    steps = ["Ask for no more than one node has, or add nodes that are large enough."]
    if request.strategy == "STRICT_SPREAD":
        steps = ["Add nodes, so that each bundle has one of its own that is large enough."]
    if request.constraints:
        steps.append("Compare the label selector with the labels in `ray list nodes --detail`.")
    if request.strategy.startswith("STRICT"):
        steps.append(
            f"`{request.strategy.removeprefix('STRICT_')}` would let Ray place the bundles more freely."
        )
    if "GPU" in names:
        steps.append("If a node has GPUs that `ray status` does not show, start it with `--num-gpus`.")
    if custom := sorted(name for name in names - {"CPU", "GPU", "memory"} if not name.startswith("node:")):
        steps.append(
            f"A node has `{custom[0]}` only if Ray detected it or `--resources` names it, with the same "
            f"spelling."
        )
    steps.append(
        "An autoscaler needs a node type (on KubeRay, a worker group) that fits and is below its maximum."
    )
    return " ".join(steps)
