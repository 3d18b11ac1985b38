"""What a task, actor or placement group asks for, and how Ray would lay it out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from raydoctor.facts.autoscaler.model import LabelConstraint
from raydoctor.facts.scheduling.resources import (
    Resources,
    describe,
    fits,
    minus,
    plain,
    plain_name,
    summed,
    times,
)
from raydoctor.phrases import listing
from raydoctor.rules.base import Subject, subjects

Bundles = Sequence[tuple[Resources, int]]


@dataclass(frozen=True)
class Request:
    """A placement group's bundles, or a task's or actor's one shape."""

    bundles: Bundles
    strategy: str = ""
    constraints: tuple[LabelConstraint, ...] = ()

    @property
    def total(self) -> Resources:
        return summed(times(shape, count) for shape, count in self.bundles)

    @property
    def size(self) -> int:
        return sum(count for _, count in self.bundles)

    @property
    def units(self) -> Bundles:
        """The parts that must each fit on one node."""
        return [(self.total, 1)] if self.strategy == "STRICT_PACK" else self.bundles

    @property
    def subjects(self) -> frozenset[Subject]:
        """The autoscaler may name a group by any one bundle, or by their sum."""
        shapes = [self.total, *(shape for shape, _ in self.bundles)]
        return subjects(*(("request", describe(shape)) for shape in shapes if plain(shape)))

    def __str__(self) -> str:
        text = listing(describe(s) if n == 1 else f"{n} x {describe(s)}" for s, n in self.bundles)
        labels = f" on a node with {listing(self.constraints)}" if self.constraints else ""
        return text + labels + (f" ({self.strategy})" if self.strategy.startswith("STRICT") else "")

    def admits(self, labels: dict[str, str]) -> bool:
        return all(constraint.admits(labels) for constraint in self.constraints)

    def fits_on(self, rooms: Iterable[Resources]) -> bool:
        """First fit, with the bundles that have the least choice first."""
        left, units = list(rooms), [(shape, count) for shape, count in self.units if shape]
        if len(units) > 1:
            units.sort(key=lambda unit: sum(fits(unit[0], room) for room in left))
        return all(self._place(shape, count, left) for shape, count in units)

    def _place(self, shape: Resources, count: int, rooms: list[Resources]) -> bool:
        for index, room in enumerate(rooms):
            if count and fits(shape, room):
                if self.strategy == "STRICT_SPREAD":
                    count, rooms[index] = count - 1, {}
                else:
                    copies = min(count, *(int(room[name] / n + 1e-6) or 1 for name, n in shape.items()))
                    count, rooms[index] = count - copies, minus(room, times(shape, copies))
        return not count


def how_to_fit(request: Request) -> str:
    """The next step for a request that nothing fits, by the kind of resource that it names."""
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
    if request.constraints:
        steps.append("Compare the label selector with the labels in `ray list nodes --detail`.")
    if request.strategy.startswith("STRICT"):
        steps.append(
            f"`{request.strategy.removeprefix('STRICT_')}` would let Ray place the bundles more freely."
        )
    if "GPU" in names:
        steps.append("If a node has GPUs that `ray status` does not show, start it with `--num-gpus`.")
    if custom := sorted(
        names - {"CPU", "GPU", "memory"} - {name for name in names if name.startswith("node:")}
    ):
        steps.append(
            f"A node has `{custom[0]}` only if Ray detected it or `--resources` names it, letter for letter."
        )
    steps.append(
        "An autoscaler needs a node type (on KubeRay, a worker group) that fits and is below its maximum."
    )
    return " ".join(steps)
