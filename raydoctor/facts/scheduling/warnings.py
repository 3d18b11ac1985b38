"""Warnings, from Ray and the libraries on it, that a request is waiting. The wait may since have ended."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from raydoctor.facts.base import Facts, view
from raydoctor.facts.scheduling.resources import Resources, parse_shapes, wanted
from raydoctor.logs.model import Hit, Pattern, scan_for

# no-type: the autoscaler has no node type for it. no-node: no present node is large enough.
# no-more: the autoscaler will not add a node for it, whether for want of a type or of room under its limits.
# taken: it fits, but the resources are in use. group: a placement group is not placed.
# gave-up: the job stopped waiting for its group.
Kind = Literal["no-type", "no-node", "no-more", "taken", "group", "gave-up"]

# The raylet of Ray 1.x puts each resource of one request in braces of its own.
_SHAPES = r"(\{[^{}]{0,2000}\}(?:, \{[^{}]{0,200}\}){0,20})"
_N = r"\d{1,12}(?:\.\d{1,12})?"

_WORDINGS: list[tuple[Kind, Pattern]] = [
    (
        "no-type",
        scan_for(
            "No available node types can fulfill",
            regex=r"fulfill (?P<what>resource requests?|cluster constraint|placement group requests)"
            r"(?: \(detail=(?P<group>[0-9a-f]*):?(?P<strategy>[A-Z_]*)[^)]{0,40}\))?(?P<shapes>.*)",
        ),
    ),
    ("no-more", scan_for("could not find a node type to satisfy", regex=r"the request:(?P<shapes>.*)")),
    ("no-type", scan_for("There are tasks with infeasible resource requests")),
    (
        "no-node",
        scan_for(
            "the cluster currently cannot provide the requested resources",
            "there are no nodes in the cluster that can provide",
            "is infeasible and cannot currently be",
            before=1,
        ),
    ),
    (
        "taken",
        scan_for(
            "but this node only has remaining",
            before=1,
        ),
    ),
    (
        "taken",
        scan_for("You can ignore this message if this Ray cluster is expected to auto-scale or", after=6),
    ),
    (
        "taken",
        scan_for("resource request cannot be scheduled right now", regex=r"right now:?(?P<shapes>.*)"),
    ),
    (
        "no-node",
        scan_for(
            "but the cluster only has",
            regex=rf"(?i)You asked for (?P<CPU>{_N}) cpus? and (?P<GPU>{_N}) gpus?(?: per trial)?, "
            rf"but the cluster only has (?P<has_CPU>{_N}) cpus? and (?P<has_GPU>{_N}) gpu",
        ),
    ),
    (
        "no-node",
        scan_for(
            "exceeds the total number of available",
            regex=r"(?<!Error: )The number of required (?P<device>\w+) exceeds the total number",
        ),
    ),
    (
        "group",
        scan_for(
            "Waiting for creating a placement group of specs",
            regex=r"of specs for (?P<seconds>\d{1,9}) seconds(?:\. specs=(?P<shapes>\[[^\]]*))?",
        ),
    ),
    (
        "gave-up",
        scan_for(
            "Cannot provide a placement group of",
            regex=r"of \w+=(?P<shapes>\[[^\]]*)\]?(?: within (?P<seconds>\d{1,9}) seconds)?",
        ),
    ),
    (
        "group",
        scan_for(
            "No trial is running and no new trial has been started",
            "Training has not started in the last",
            regex=rf"the last (?P<seconds>{_N}) seconds(?!.*You asked for)",
        ),
    ),
    (
        "group",
        scan_for(
            "The worker group startup timed out after",
            regex=rf"timed out after (?P<seconds>{_N}) seconds waiting for (?P<workers>\d{{1,9}}) workers",
        ),
    ),
]


@dataclass
class Complaint:
    kind: Kind
    hit: Hit
    # Empty where the message does not give the request.
    bundles: list[tuple[Resources, int]] = field(default_factory=list)
    # Whether the bundles are one group's, rather than one shape that was asked for so many times.
    is_group: bool = False
    # What the message itself says that the cluster has, and that one node has free.
    has: Resources | None = None
    free: Resources | None = None

    @property
    def waited(self) -> float | None:
        return float(self.hit.groups["seconds"]) if "seconds" in self.hit.groups else None


@view
def complaints(facts: Facts) -> list[Complaint]:
    return [found for kind, pattern in _WORDINGS for hit in facts.hits(pattern) for found in _read(kind, hit)]


def _read(kind: Kind, hit: Hit) -> Iterator[Complaint]:
    groups = hit.groups
    if "CPU" in groups:
        asked, has = (
            {name: float(groups[prefix + name]) for name in ("CPU", "GPU")} for prefix in ("", "has_")
        )
        yield Complaint(kind, hit, [(wanted(asked), 1)], is_group=True, has=has)
        return
    shapes, free = groups.get("shapes", ""), ""
    if not groups and kind in ("no-node", "taken"):
        shapes, free = _raylets_figures(hit)
    if shapes.strip().startswith("{}") and kind == "no-type":
        # A request for nothing fits anywhere; the autoscaler says this when it has no worker types at all.
        return
    bundles = parse_shapes(shapes) if "'" in shapes or '"' in shapes else _raylets_shape(shapes)
    if kind in ("group", "gave-up") or groups.get("what", "").startswith("placement") or not bundles:
        yield Complaint(kind, hit, bundles, is_group=bool(bundles))
    else:
        yield from (Complaint(kind, hit, [bundle], free=_free(free)) for bundle in bundles)


def _raylets_figures(hit: Hit) -> tuple[str, str]:
    """What is asked for and what is free. Some releases end the line after each set of resources."""
    lead = hit.before if hit.line.text.lstrip().startswith("for ") else []
    text = "\n".join(line.text for line in (*lead, hit.line, *hit.after))
    asked = re.search(rf"{_SHAPES}\s+for placement", text) or re.search(rf"actor or task: *{_SHAPES}", text)
    free = re.search(r"(?:only has remaining|resources on this node:) *(\{.*)", text)
    return asked[1] if asked else "", free[1] if free else ""


def _raylets_shape(text: str) -> list[tuple[Resources, int]]:
    """Some releases, 2.9 among them, print their internal ten-thousandths: `{CPU: 10000}` is one CPU."""
    found = parse_shapes(text.replace("}, {", ", "))
    amounts = [amount for shape, _ in found for name, amount in shape.items() if "memory" not in name]
    raw = (
        amounts and max(amounts) >= 1000 and not any(amount % 10 for amount in amounts) and ".000" not in text
    )
    return [({name: n / 10_000 for name, n in shape.items()}, 1) for shape, _ in found] if raw else found


def _free(text: str) -> Resources | None:
    """`{0.000000/4.000000 CPU, 9.5 GiB/9.5 GiB memory}`, or in older releases `{CPU: 1.000000}`."""
    if not text:
        return None
    items = re.findall(rf"({_N})( GiB)?/{_N}(?: GiB)? ([^\s,}}]+)", text)
    free = {name: float(amount) * (2**30 if unit else 1) for amount, unit, name in items}
    shapes = parse_shapes(text.replace("}, {", ", ") + "}")
    return free or (shapes[0][0] if shapes else None)
