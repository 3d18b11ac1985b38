"""What the logs say about the object store: what it spilled, what it refused, and where it is kept."""

import re
from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for

_TRANSFER = scan_for(
    "Spilled ",
    "Restored ",
    regex=r"(?P<verb>Spilled|Restored) (?P<mib>\d{1,12}) MiB, (?P<objects>\d{1,12}) objects"
    r"(?:, (?:avg )?\w+ throughput (?P<speed>\d+) MiB/s)?",
    files=("raylet*.out*", "job-driver-*"),
)
_REFUSED = scan_for("Object size is ", regex=r"Object size is (?P<bytes>\d{1,18}) bytes", before=14, after=14)
_STARTED_ON_DISK = scan_for(
    "Starting object store with directory ",
    regex=r"directory (?P<folder>(?!/dev/shm)[^\s,]+), .*huge page support disabled",
    before=2,
)
_SHM_FULL = scan_for("instead of /dev/shm", "exceeds /dev/shm size", "insufficient shared memory")


class Transfer(Struct):
    """A raylet's running total of what it has spilled to disk, or restored from there."""

    hit: Hit
    is_restore: bool
    size: int
    objects: int
    mib_per_second: str | None


class RefusedObject(Struct):
    hit: Hit
    size: int
    # Of the store; 0 if the message does not give it.
    capacity: int


class StoreOnDisk(Struct):
    hit: Hit
    folder: str
    # 0 if the log does not give it.
    size: float


@view
def transfers(facts: Facts) -> list[Transfer]:
    return [
        Transfer(hit, g["verb"] == "Restored", int(g["mib"]) * 2**20, int(g["objects"]), g.get("speed"))
        for hit in facts.hits(_TRANSFER)
        for g in [hit.groups]
    ]


def spilled_between(facts: Facts, start: float, end: float) -> tuple[int, list[Evidence]]:
    """Return the bytes that all raylets spilled in a period, and the last line of each."""
    before, after = defaultdict[object, int](int), {}
    for spill in transfers(facts):
        member, time = spill.hit.member, spill.hit.time
        # A driver's output repeats the raylets' lines.
        if spill.is_restore or not time or member.name.startswith("job-driver-"):
            continue
        if time < start:
            before[member] = spill.size
        elif time <= end:
            after[member] = spill
    total = sum(spill.size - before[member] for member, spill in after.items())
    return total, [spill.hit.cite() for spill in after.values()]


def refused_objects(facts: Facts) -> list[RefusedObject]:
    found = []
    for hit in facts.hits(_REFUSED):
        capacity = re.search(r"\(global lru\) capacity: (\d{1,18})", hit.window)
        found.append(RefusedObject(hit, int(hit.groups["bytes"]), int(capacity[1]) if capacity else 0))
    return found


def gives_object_size(hit: Hit) -> bool:
    """Return whether the line belongs to a message that `refused_objects` reads."""
    return bool(_REFUSED.compiled.search(hit.window))


def stores_on_disk(facts: Facts) -> list[StoreOnDisk]:
    found = []
    for hit in facts.hits(_STARTED_ON_DISK):
        gigabytes = re.search(r"use up to (\d{1,6}(?:\.\d+)?)GB", hit.window)
        found.append(StoreOnDisk(hit, hit.groups["folder"], float(gigabytes[1]) * 1e9 if gigabytes else 0))
    return found


def shm_complaints(facts: Facts) -> list[Evidence]:
    """Return the lines that say that /dev/shm is too small."""
    return [hit.cite() for hit in facts.hits(_SHM_FULL)]
