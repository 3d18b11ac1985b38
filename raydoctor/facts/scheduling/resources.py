"""Resource shapes such as `{'CPU': 1, 'GPU': 8}`: reading, comparing and wording them."""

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
_NUMBER = r"-?\d{1,20}(?:\.\d{1,20})?(?:e[+-]?\d{1,2})?"
_SHAPE = re.compile(r"\{(?P<items>[^{}]{1,4000})\}\)?(?: ?\* ?(?P<count>\d{1,9}))?")
_ITEM = re.compile(
    rf"""\s*['"]?(?P<name>[^\s'"][^'"]{{0,200}}?)['"]?\s*:\s*(?P<amount>{_NUMBER})(?P<unit> GiB)?\s*"""
)


def parse_shapes(text: str) -> list[tuple[Resources, int]]:
    """Each shape in a text with its count, in Python's, JSON's or the raylet's notation. Repeats add up."""
    counts: Counter[tuple[tuple[str, float], ...]] = Counter()
    for shape in _SHAPE.finditer(text):
        items = [item for item in map(_ITEM.fullmatch, shape["items"].split(",")) if item]
        amounts = {item["name"]: float(item["amount"]) * (2**30 if item["unit"] else 1) for item in items}
        if amounts := wanted(amounts):
            counts[tuple(sorted(amounts.items()))] += int(shape["count"] or 1)
    return [(dict(items), count) for items, count in counts.items()]


def counted(shapes: Iterable[Mapping[str, float]]) -> list[tuple[Resources, int]]:
    counts = Counter(tuple(sorted(wanted(shape).items())) for shape in shapes)
    return [(dict(items), count) for items, count in counts.items()]


def wanted(shape: Mapping[str, float]) -> Resources:
    return {name: amount for name, amount in shape.items() if amount > _PRECISION}


def group_of(names: Iterable[str]) -> str | None:
    """The placement group whose resources these are."""
    return next((match["group"] for match in map(_GROUP_RESOURCE.fullmatch, names) if match), None)


def plain_name(name: str) -> str:
    match = _GROUP_RESOURCE.fullmatch(name)
    return match["name"] if match else name


def plain(shape: Mapping[str, float]) -> Resources:
    """A shape as its author wrote it, without the placement group's bookkeeping."""
    named = {plain_name(name): amount for name, amount in wanted(shape).items()}
    return {name: amount for name, amount in named.items() if name != "bundle"}


def reserved(total: Mapping[str, float]) -> Resources:
    """How much of a node's own resources placement groups have taken."""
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
    """The resources of which `room` has too little."""
    return [name for name, amount in shape.items() if amount > room.get(name, 0) + _PRECISION]


def fits(shape: Mapping[str, float], room: Mapping[str, float]) -> bool:
    return all(amount <= room.get(name, 0) + _PRECISION for name, amount in shape.items())


def quantity(name: str, amount: float) -> str:
    """`8 GPU`, `4.3 GB memory`."""
    name = plain_name(name)
    return f"{size(amount) if name in ('memory', OBJECT_STORE) else f'{round(amount, 4):g}'} {name}"


def describe(shape: Mapping[str, float]) -> str:
    """`{1 CPU, 8 GPU}`."""
    return "{" + ", ".join(quantity(*item) for item in sorted(plain(shape).items())) + "}"
