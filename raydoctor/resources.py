"""Compare and format Ray's resource shapes, such as `{'CPU': 1, 'GPU': 8}`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from raydoctor.phrases import size

Resources = dict[str, float]

OBJECT_STORE = "object_store_memory"
HEAD_MARKER = "node:__internal_head__"
# Ray counts resources in ten-thousandths.
_PRECISION = 0.00005

# A placement group's share of a resource is a resource of its own: `CPU_group_<id>`, `CPU_group_0_<id>`.
_GROUP_RESOURCE = re.compile(r"(?P<name>.+)_group_(?:(?P<index>\d{1,5})_)?(?P<group>[0-9a-f]{8,})")


def counted(shapes: Iterable[Mapping[str, float]]) -> list[tuple[Resources, int]]:
    counts = Counter(tuple(sorted(wanted(shape).items())) for shape in shapes)
    return [(dict(items), count) for items, count in counts.items()]


def wanted(shape: Mapping[str, float]) -> Resources:
    """Drop the resources whose amount is zero."""
    return {name: amount for name, amount in shape.items() if amount > _PRECISION}


def group_of(names: Iterable[str]) -> str | None:
    """Return the id of the placement group that any of these resource names belongs to."""
    return next((match["group"] for match in map(_GROUP_RESOURCE.fullmatch, names) if match), None)


def plain_name(name: str) -> str:
    match = _GROUP_RESOURCE.fullmatch(name)
    return match["name"] if match else name


def plain(shape: Mapping[str, float]) -> Resources:
    """Return the shape as the user wrote it, without the names and amounts that a placement group adds."""
    named = {plain_name(name): amount for name, amount in wanted(shape).items()}
    return {name: amount for name, amount in named.items() if name != "bundle"}


def reserved(total: Mapping[str, float]) -> Resources:
    """Return how much of a node's resources is reserved by placement groups."""
    matches = ((_GROUP_RESOURCE.fullmatch(name), amount) for name, amount in total.items())
    return summed({match["name"]: amount} for match, amount in matches if match and not match["index"])


def summed(shapes: Iterable[Mapping[str, float]]) -> Resources:
    total: Resources = {}
    for shape in shapes:
        for name, amount in shape.items():
            total[name] = total.get(name, 0) + amount
    return total


def times(shape: Mapping[str, float], count: float) -> Resources:
    return {name: amount * count for name, amount in shape.items()}


def minus(total: Mapping[str, float], taken: Mapping[str, float]) -> Resources:
    return {name: amount - taken.get(name, 0) for name, amount in total.items()}


def lacking(shape: Mapping[str, float], room: Mapping[str, float]) -> list[str]:
    """Return the names of the resources of which `room` has less than `shape` needs."""
    return [name for name, amount in shape.items() if amount > room.get(name, 0) + _PRECISION]


def fits(shape: Mapping[str, float], room: Mapping[str, float]) -> bool:
    return all(amount <= room.get(name, 0) + _PRECISION for name, amount in shape.items())


def quantity(name: str, amount: float) -> str:
    """Format one amount, as in `8 GPU` or `4.3 GB memory`."""
    name = plain_name(name)
    return f"{size(amount) if name in ('memory', OBJECT_STORE) else f'{round(amount, 4):g}'} {name}"


def describe(shape: Mapping[str, float]) -> str:
    """Format a shape, as in `{1 CPU, 8 GPU}`."""
    return "{" + ", ".join(quantity(*item) for item in sorted(plain(shape).items())) + "}"
