"""Who refers to which objects: from the collected table, else from pasted `ray memory` output.

10.0.0.5 | 404 | Driver | disabled | FINISHED | 1 | 5000003.0 B | LOCAL_REFERENCE | 16310a0f...
"""

import re

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.pasted import pastes
from raydoctor.facts.state.tables import ObjectReference, object_references
from raydoctor.logs.evidence import Evidence

_ROW = (
    r"\s*(?P<ip>[\da-f.:]{3,45})[ |]+(?P<pid>\d{1,9})[ |]+(?P<type>Driver|Worker)(?P<middle>.{0,300}?)"
    r"(?:\?|(?P<size>\d{1,15}(?:\.\d{1,9})?) ?(?P<unit>[KMG]?)B)"
    r"[ |]+(?P<kind>[A-Z_]{8,30})[ |]+(?P<id>[0-9a-f]+)"
)
_STATUS_COLUMNS = r"(?:^|[ |])(?:[A-Z_]{6,50}|-)(?:[ |]+\d{1,5})?[ |]*$"
_SCALES = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}


@view
def references(facts: Facts) -> list[ObjectReference]:
    found = list(optional(object_references, facts))
    for paste in () if found else pastes(facts):
        for line in paste.lines:
            if ("Driver" in line.text or "Worker" in line.text) and (row := re.match(_ROW, line.text)):
                found.append(_reference(row, line.cite(paste.member)))
    return found


def _reference(row: re.Match[str], evidence: Evidence) -> ObjectReference:
    return ObjectReference(
        object_id=row["id"],
        object_size=round(float(row["size"]) * _SCALES[row["unit"]]) if row["size"] else -1,
        reference_type=row["kind"],
        call_site=" ".join(re.sub(_STATUS_COLUMNS, "", row["middle"]).replace("|", " ").split()),
        type=row["type"].upper(),
        ip=row["ip"],
        pid=int(row["pid"]),
        cited_file=evidence.file,
        cited_line=evidence.line,
        cited_text=evidence.text,
    )
