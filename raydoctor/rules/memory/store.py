"""object-store-full, where Ray refused an object and gave its size."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.object_store import gives_object_size, refused_objects
from raydoctor.phrases import size
from raydoctor.rules.base import Observation, check, subjects_of
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.signatures import Match


@check("object-store-full")
def objects_that_did_not_fit(facts: Facts) -> Iterator[Observation]:
    for refused in refused_objects(facts):
        hit, wanted, capacity = refused.hit, refused.size, refused.capacity
        too_large = 0 < capacity < wanted
        why = (
            "It could never fit, and Ray could not map it from disk either."
            if too_large
            else "What is there is still in use, and could be neither evicted nor spilled."
        )
        yield Observation(
            severity="error",
            title=(
                "An object is larger than the whole object store" if too_large else "The object store is full"
            ),
            summary=(
                f"Ray could not put an object of {size(wanted)} in "
                f"{f'a store of {size(capacity)}' if capacity else 'the store'}. {why}"
            ),
            remedy=(
                "Split the object into parts and pass a list of references, or have each task read its own "
                "part from storage."
                if too_large
                else ""
            ),
            evidence=[hit.cite()],
            repeats=[hit.cite(line) for line in (*hit.before, *hit.after) if "store is full" in line.text],
            subjects=subjects_of(hit),
            count=hit.count,
            times=hit.times,
            details={"object_bytes": wanted, "capacity_bytes": capacity or None},
        )


@ignore_match_if("object-store-full")
def _has_figures(facts: Facts, match: Match) -> bool:
    return gives_object_size(match.hit)
