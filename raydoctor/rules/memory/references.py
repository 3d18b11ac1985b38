"""object-refs-held: a process that keeps references to more objects than the store has room for."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.state.object_holders import Holding, holdings, store_capacity
from raydoctor.phrases import capitalized, plural, size
from raydoctor.rules.base import Observation, check, subjects_of_process
from raydoctor.rules.crashes.descriptions import described, kind_of

# Ray's default `object_spilling_threshold`.
_SPILLS_AT = 0.8
_MANY = 10


@check("object-refs-held")
def kept_references(facts: Facts) -> Iterator[Observation]:
    seen: set[str] = set()
    for holding in holdings(facts):
        capacity, ids = store_capacity(facts), {row.object_id for row in holding.references}
        if holding.by_library or len(ids - seen) < _MANY or not capacity:
            continue
        # A pipeline has released its first objects.
        keeps_oldest = (
            holding.kept[0] <= holding.calls / 5 if holding.calls else holding.bytes >= 2 * capacity
        )
        if keeps_oldest and holding.bytes >= _SPILLS_AT * capacity:
            seen |= ids
            yield _observation(facts, holding, capacity)


def _observation(facts: Facts, holding: Holding, capacity: float) -> Observation:
    who, site, rows = holding.holder, holding.call_site, holding.references
    origin = (f" from `{holding.maker}`" if holding.maker else "") + (f" at `{site}`" if site else "")
    is_pinned = 2 * sum(row.reference_type == "PINNED_IN_MEMORY" for row in rows) > len(rows)
    sentences = [
        f"{capitalized(described(facts, who))} refers to {plural(len(rows), 'object')}.",
        f"They come from {len(holding.kept):,} of the {holding.calls:,} calls that made such objects, "
        f"starting with number {holding.kept[0]:,}."
        if holding.calls
        else "",
        "It keeps values that point into the store, such as NumPy arrays, so Ray cannot even spill them."
        if is_pinned
        else "Ray frees an object only when no reference to it is left, and spills the excess to disk.",
    ]
    remedy = [
        "Keep a copy (`array.copy()`) instead of the value that Ray returned, or drop it after use."
        if is_pinned
        else "Drop each `ObjectRef` once it is used: take it out of the list or dict that collects them, and "
        "bound the results in flight with `ray.wait`.",
        ""
        if rows[0].call_site not in ("", "disabled")
        else "To see the line that makes them, start Ray with `RAY_record_ref_creation_sites=1`.",
    ]
    return Observation(
        severity="warning",
        title=f"{capitalized(kind_of(who))} holds {size(holding.bytes)} of objects{origin}, and the object "
        f"store has room for {size(capacity)}",
        summary=" ".join(filter(None, sentences)),
        remedy=" ".join(filter(None, remedy)),
        evidence=[
            row.cite(f"pid {row.pid}: {row.reference_type}, {size(row.object_size)}") for row in rows[:2]
        ],
        key=f"{kind_of(who)} {holding.maker} {site or ''}",
        subjects=subjects_of_process(who),
        ongoing=facts.bundle.manifest.live,
        details={"pid": who.pid, "bytes": holding.bytes, "objects": len(rows), "made_by": holding.maker},
    )
