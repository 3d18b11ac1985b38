"""Who holds the cluster's resources: placement groups, and references to objects."""

from collections import Counter, defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.state.tables import (
    ObjectReference,
    PlacementGroup,
    actors,
    nodes_by_id,
    object_references,
    placement_groups,
)
from raydoctor.phrases import listing, shorten
from raydoctor.report.html.names import node_name
from raydoctor.resources import describe

_MAX_GROUPS = 200
_MAX_HOLDERS = 15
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


class Holder(Struct, frozen=True):
    name: str
    address: str
    size: int
    count: int
    kinds: str
    call_site: str


def groups(facts: Facts) -> Groups | None:
    """List the placement groups, pending ones first and removed ones last."""
    found = sorted(placement_groups(facts), key=lambda group: _STATE_ORDER.get(group.state, 0))
    rows = [_group(facts, group) for group in found[:_MAX_GROUPS]]
    return Groups(rows, len(found) - len(rows)) if rows else None


def holders(facts: Facts) -> list[Holder]:
    held: dict[tuple[str, int], dict[str, ObjectReference]] = defaultdict(dict)
    for reference in object_references(facts):
        if reference.object_size > 0:
            held[reference.ip, reference.pid][reference.object_id] = reference
    actor_names = {
        (node.node_ip, actor.pid): actor.class_name
        for actor in optional(actors, facts)
        if actor.alive and (node := nodes_by_id(facts).get(actor.node_id))
    }
    found = [_holder(list(references.values()), actor_names.get(key)) for key, references in held.items()]
    return sorted(found, key=lambda holder: -holder.size)[:_MAX_HOLDERS]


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


def _holder(references: list[ObjectReference], actor: str | None) -> Holder:
    largest = max(references, key=lambda reference: reference.object_size)
    return Holder(
        name=f"{shorten(actor or largest.type.lower() or 'process', 60)} (pid {largest.pid})",
        address=largest.ip,
        size=sum(reference.object_size for reference in references),
        count=len(references),
        kinds=listing(reference.reference_type.lower().replace("_", " ") for reference in references),
        call_site="not recorded"
        if largest.call_site in ("", "disabled", "<unknown>")
        else shorten(largest.call_site, 200),
    )
