"""Warnings from Ray, Tune, Train and vLLM that a resource request is waiting.

Error: No available node types can fulfill resource request {'GPU': 8.0}.
Warning: The following resource request cannot be scheduled right now: {'CPU': 1.0}.
Waiting for creating a placement group of specs for 30 seconds. specs=[{'GPU': 1.0}, {'GPU': 1.0}].
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct

from raydoctor.logs.model import Hit, Pattern, scan_for
from raydoctor.parsers.resource_shapes import parse_shapes
from raydoctor.resources import Resources, fits, wanted


class Reason(Enum):
    """Why the request waits, according to the message."""

    NO_NODE_TYPE = auto()
    NO_NODE_FITS = auto()
    # The autoscaler adds no node, because no type fits or because of `max_workers`.
    NO_SCALE_UP = auto()
    IN_USE = auto()
    GROUP_PENDING = auto()
    GROUP_TIMED_OUT = auto()


# The raylet of Ray 1.x puts each resource of one request in braces of its own.
_SHAPES = r"(\{[^{}]{0,2000}\}(?:, \{[^{}]{0,200}\}){0,20})"
_N = r"\d{1,12}(?:\.\d{1,12})?"

_VLLM_WAITS = scan_for(
    "Waiting for creating a placement group of specs",
    regex=r"of specs for (?P<seconds>\d{1,9}) seconds(?:\. specs=(?P<shapes>\[[^\]]*))?",
)
_TRAINING_WAITS = scan_for(
    "No trial is running and no new trial has been started",
    "Training has not started in the last",
    "The worker group startup timed out after",
    regex=rf"(?:the last|timed out after) (?P<seconds>{_N}) seconds(?!.*You asked for)",
)
WARNINGS = {
    scan_for(
        "No available node types can fulfill",
        regex=r"fulfill (?:resource requests?|(?P<constraint>cluster constraint)"
        r"|(?P<gang>placement group) requests)"
        r"(?: \(detail=(?P<group>[0-9a-f]*):?(?P<strategy>[A-Z_]*)[^)]{0,40}\))?(?P<shapes>.*)",
    ): Reason.NO_NODE_TYPE,
    scan_for(
        "could not find a node type to satisfy", regex=r"the request:(?P<shapes>.*)"
    ): Reason.NO_SCALE_UP,
    scan_for("There are tasks with infeasible resource requests"): Reason.NO_NODE_TYPE,
    scan_for(
        "the cluster currently cannot provide the requested resources",
        "there are no nodes in the cluster that can provide",
        "is infeasible and cannot currently be",
        before=1,
    ): Reason.NO_NODE_FITS,
    scan_for("but this node only has remaining", before=1): Reason.IN_USE,
    scan_for("ignore this message if this Ray cluster is expected to auto-scale or", after=6): Reason.IN_USE,
    scan_for("resource request cannot be scheduled right now", regex=r"now:?(?P<shapes>.*)"): Reason.IN_USE,
    scan_for(
        "but the cluster only has",
        regex=rf"(?i)You asked for (?P<CPU>{_N}) cpus? and (?P<GPU>{_N}) gpus?(?: per trial)?, "
        rf"but the cluster only has (?P<has_CPU>{_N}) cpus? and (?P<has_GPU>{_N}) gpu",
    ): Reason.NO_NODE_FITS,
    scan_for(
        "exceeds the total number of available",
        regex=r"(?<!Error: )The number of required (?P<device>\w+) exceeds the total number",
    ): Reason.NO_NODE_FITS,
    _VLLM_WAITS: Reason.GROUP_PENDING,
    scan_for(
        "Cannot provide a placement group of",
        regex=r"of \w+=(?P<shapes>\[[^\]]*)\]?(?: within (?P<seconds>\d{1,9}) seconds)?",
    ): Reason.GROUP_TIMED_OUT,
    _TRAINING_WAITS: Reason.GROUP_PENDING,
}
# What each library logs once its placement group is placed.
_PLACED = {
    _VLLM_WAITS: scan_for("Starting to load model", "Loading model weights took", "Model loading took"),
    _TRAINING_WAITS: scan_for(
        "Started training worker group of size",
        "Started distributed worker processes",
        " started with configuration:",
        " started without custom configuration",
    ),
}
SCALE_UP = scan_for(
    "node(s) of type", "nodes of type", "new nodes for launch", regex=r"(?:Adding|Queue) \d+ n"
)
# The execution plan of a Ray Data pipeline that has an actor pool.
DATA_ACTOR_POOL = scan_for("-> ActorPoolMapOperator[")


class SchedulingWarning(Struct):
    reason: Reason
    hit: Hit
    # Empty if the message does not give the request.
    bundles: list[tuple[Resources, int]] = []
    # True for a placement group's bundles. False for one shape and the number of requests for it.
    is_group: bool = False
    # The cluster's total and one node's free resources, if the message gives them.
    cluster_total: Resources | None = None
    node_free: Resources | None = None
    # A later line in the same log that matches this pattern means that the wait is over.
    resolved_by: Pattern | None = None

    @property
    def waited(self) -> float:
        return float(self.hit.groups.get("seconds", 0))


def parse_warning(pattern: Pattern, hit: Hit) -> Iterator[SchedulingWarning]:
    """Read a match of one of `WARNINGS`. A line can list several requests."""
    reason, groups = WARNINGS[pattern], hit.groups
    if "CPU" in groups:
        asked, total = ({name: float(groups[p + name]) for name in ("CPU", "GPU")} for p in ("", "has_"))
        reason = Reason.GROUP_PENDING if (enough := fits(asked, total)) else reason
        yield SchedulingWarning(
            reason, hit, [(wanted(asked), 1)], enough, total, None, _PLACED[_TRAINING_WAITS]
        )
        return
    shapes, free = groups.get("shapes", ""), ""
    if not groups and reason in (Reason.NO_NODE_FITS, Reason.IN_USE):
        shapes, free = _raylet_request_and_free(hit)
    if shapes.strip().startswith("{}") and reason is Reason.NO_NODE_TYPE:
        # An empty request fits anywhere. The autoscaler logs this when it has no worker types.
        return
    bundles = parse_shapes(shapes) if "'" in shapes or '"' in shapes else _raylet_shape(shapes)
    is_group = reason in (Reason.GROUP_PENDING, Reason.GROUP_TIMED_OUT) or bool(bundles and "gang" in groups)
    if is_group or not bundles:
        yield SchedulingWarning(reason, hit, bundles, is_group, resolved_by=_PLACED.get(pattern))
    else:
        yield from (SchedulingWarning(reason, hit, [bundle], node_free=_free(free)) for bundle in bundles)


def _raylet_request_and_free(hit: Hit) -> tuple[str, str]:
    # Some releases end the line after each set of resources.
    lead = hit.before if hit.line.text.lstrip().startswith("for ") else []
    text = "\n".join(line.text for line in (*lead, hit.line, *hit.after))
    asked = re.search(rf"{_SHAPES}\s+for placement", text) or re.search(rf"actor or task: *{_SHAPES}", text)
    free = re.search(r"(?:only has remaining|resources on this node:) *(\{.*)", text)
    return asked[1] if asked else "", free[1] if free else ""


def _raylet_shape(text: str) -> list[tuple[Resources, int]]:
    found = parse_shapes(text.replace("}, {", ", "))
    amounts = [amount for shape, _ in found for name, amount in shape.items() if "memory" not in name]
    # Some releases, including 2.9, print ten-thousandths: `{CPU: 10000}` is one CPU.
    if amounts and max(amounts) >= 1000 and not any(n % 10 for n in amounts) and ".000" not in text:
        return [({name: n / 10_000 for name, n in shape.items()}, 1) for shape, _ in found]
    return found


def _free(text: str) -> Resources | None:
    """Parse `{0.000000/4.000000 CPU, 9.5 GiB/9.5 GiB memory}`, or the older `{CPU: 1.000000}`."""
    items = re.findall(rf"({_N})( GiB)?/{_N}(?: GiB)? ([^\s,}}]+)", text)
    free = {name: float(amount) * (2**30 if unit else 1) for amount, unit, name in items}
    shapes = parse_shapes(text.replace("}, {", ", ") + "}")
    return free or (shapes[0][0] if shapes else None)
