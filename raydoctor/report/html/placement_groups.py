"""The placement groups, as rows of a table."""

from collections import Counter

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.state.tables import (
    PlacementGroup,
    placement_groups,
)
from raydoctor.phrases import listing, shorten
from raydoctor.report.html.names import node_name
from raydoctor.resources import describe

_MAX_GROUPS = 200
_STATE_ORDER = {"CREATED": 1, "REMOVED": 2}


class GroupRow(Struct, frozen=True):
    name: str
    state: str
    tone: str
    strategy: str
    bundles: str
    nodes: str
    job: str


class Groups(Struct, frozen=True):
    rows: list[GroupRow]
    left_out: int


def groups(facts: Facts) -> Groups | None:
    """List the placement groups, pending ones first and removed ones last."""
    found = sorted(placement_groups(facts), key=lambda group: _STATE_ORDER.get(group.state, 0))
    rows = [_group(facts, group) for group in found[:_MAX_GROUPS]]
    return Groups(rows, len(found) - len(rows)) if rows else None


def _group(facts: Facts, group: PlacementGroup) -> GroupRow:
    shapes = Counter(describe(bundle.unit_resources) for bundle in group.bundles)
    return GroupRow(
        name=shorten(group.label, 60),
        state=group.state.lower() + (", detached" if group.is_detached else ""),
        tone={"CREATED": "", "REMOVED": "unknown"}.get(group.state, "warning"),
        strategy=group.strategy,
        bundles=listing(f"{count:,} × {shape}" for shape, count in shapes.items()),
        nodes=listing((node_name(facts, bundle.node_id) for bundle in group.bundles if bundle.node_id), 3),
        job=group.creator_job_id,
    )
