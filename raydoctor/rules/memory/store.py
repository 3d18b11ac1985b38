"""object-store-full, where Ray refused an object and gave its size."""

import re
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.state.tables import host_label
from raydoctor.logs.model import scan_for
from raydoctor.phrases import size
from raydoctor.rules.base import Observation, check, subjects_of
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.signatures import Match

_SIZED = r"Object size is (?P<bytes>\d{1,18}) bytes"
_REFUSED = scan_for("Object size is ", regex=_SIZED, before=14, after=14)


@check("object-store-full")
def refused_objects(facts: Facts) -> Iterator[Observation]:
    for hit in facts.hits(_REFUSED):
        wanted = int(hit.groups["bytes"])
        stated = re.search(r"\(global lru\) capacity: (\d{1,18})", hit.window)
        capacity = int(stated[1]) if stated else 0
        too_large = 0 < capacity < wanted
        why = (
            "It could never fit, and Ray could not map it from disk either."
            if too_large
            else "What is there is still in use, and could be neither evicted nor spilled."
        )
        place = hit.line.origin.ip or host_label(facts, hit.member.host)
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
            nodes=[place] if place else [],
            count=hit.count,
            times=hit.times,
            details={"object_bytes": wanted, "capacity_bytes": capacity or None},
        )


@ignore_match_if("object-store-full")
def _has_figures(facts: Facts, match: Match) -> bool:
    return re.search(_SIZED, match.hit.window) is not None
