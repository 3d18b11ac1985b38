"""The resources that a task, actor or placement group requests, and whether they fit on a set of nodes."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from raydoctor.parsers.autoscaler.snapshot import LabelConstraint
from raydoctor.phrases import listing
from raydoctor.resources import Resources, describe, fits, minus, plain, summed, times

Bundles = Sequence[tuple[Resources, int]]


class Request(Struct, frozen=True):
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
    def shapes(self) -> list[Resources]:
        """The shapes by which the autoscaler may refer to this request: each bundle, and their sum."""
        return [plain(shape) for shape in (self.total, *(shape for shape, _ in self.bundles)) if plain(shape)]

    def __str__(self) -> str:
        # Sorted, because each source lists the bundles in another order.
        bundles = sorted((count, describe(shape)) for shape, count in self.bundles)
        text = listing(shape if count == 1 else f"{count} x {shape}" for count, shape in bundles)
        labels = f" on a node with {listing(self.constraints)}" if self.constraints else ""
        return text + labels + (f" ({self.strategy})" if self.strategy.startswith("STRICT") else "")

    def admits(self, labels: dict[str, str]) -> bool:
        return all(constraint.admits(labels) for constraint in self.constraints)

    def fits_on(self, rooms: Iterable[Resources]) -> bool:
        """Try to place the bundles by first fit, starting with those that fit on the fewest nodes."""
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
