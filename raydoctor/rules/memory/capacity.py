"""Spilling, and stores and disks that were full when the bundle was collected."""

import re
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.hosts.figures import Disk, Host, hosts
from raydoctor.facts.state.tables import host_label, node_stats, nodes_by_id, short_id
from raydoctor.logs.model import Hit, scan_for
from raydoctor.phrases import plural, size
from raydoctor.rules.base import Observation, check, subjects

# Ray's own limit for a disk. It starts to spill at 80% of the store, so one that is this full cannot.
_FULL = 0.95
_SHM = "/dev/shm"
_MIB = 2**20

_SPILLED = scan_for(
    "Spilled ",
    "Restored ",
    regex=r"(?P<verb>Spilled|Restored) (?P<mib>\d{1,12}) MiB, (?P<objects>\d{1,12}) objects"
    r"(?:, (?:avg )?\w+ throughput (?P<speed>\d+) MiB/s)?",
    files=("raylet*.out*", "job-driver-*"),
)
_STORE_START = scan_for(
    "Starting object store with directory ",
    regex=r"directory (?P<folder>(?!/dev/shm)[^\s,]+), .*huge page support disabled",
    before=2,
)


@check("object-spilling")
def spilling(facts: Facts) -> Iterator[Observation]:
    by_place = defaultdict(list)
    for hit in facts.hits(_SPILLED):
        by_place[hit.line.origin.ip or host_label(facts, hit.member.host) or ""].append(hit)
    totals = {place: spilled for place, hits in by_place.items() if (spilled := _total(hits, "Spilled"))}
    for place, spilled in sorted(totals.items(), key=lambda pair: -int(pair[1].groups["mib"])):
        restored, figures = _total(by_place[place], "Restored"), spilled.groups
        speed = f" at {figures['speed']} MiB/s" if "speed" in figures else ""
        read_back = f", and read {_amount(restored)} back" if restored else ""
        yield Observation(
            severity="info",
            title="Ray spilled objects to disk",
            summary=(
                f"{f'Node {place}' if place else 'Ray'} wrote at least {_amount(spilled)} in"
                f" {plural(int(figures['objects']), 'object')} to disk{speed}{read_back}. That is how Ray"
                " handles more objects than the store holds."
            ),
            evidence=[hit.cite() for hit in (spilled, restored) if hit],
            repeats=[hit.cite() for hit in by_place[place]],
            subjects=subjects(("address", spilled.line.origin.ip), ("host", spilled.member.host)),
            nodes=[place] if place else [],
            times=[by_place[place][0].time, spilled.last_time],
            details={"spilled_bytes": int(figures["mib"]) * _MIB},
        )


def _total(hits: list[Hit], verb: str) -> Hit | None:
    """Return the line with the largest running total."""
    reports = [hit for hit in hits if hit.groups["verb"] == verb and int(hit.groups["objects"])]
    return max(reports, key=lambda hit: int(hit.groups["mib"]), default=None)


def _amount(hit: Hit) -> str:
    return size(int(hit.groups["mib"]) * _MIB)


@check("object-store-full")
def full_stores(facts: Facts) -> Iterator[Observation]:
    for stats in node_stats(facts):
        node, capacity = nodes_by_id(facts).get(stats.node_id), stats.object_store_capacity
        # Secondary copies fill a store too, but are evicted at no cost.
        if capacity and min(stats.object_store_used, stats.object_store_primary or 0) >= _FULL * capacity:
            label = node.label if node else short_id(stats.node_id)
            figures = f"{size(stats.object_store_used)} of {size(capacity)}"
            yield Observation(
                severity="warning",
                title="An object store is full",
                summary=(
                    f"The store on {label} holds {figures}, nearly all of it in copies that it must keep. "
                    "New objects wait for spilling."
                ),
                evidence=[stats.cite(f"node {label}: object store {figures}")],
                key="now",
                subjects=subjects(("node", stats.node_id)),
                nodes=[node.node_ip] if node else [],
                ongoing=True,
            )


@check("disk-full")
def full_disks(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        # Ray writes to the session folder's disk, which may not be the root disk.
        for disk in _full(host):
            if disk.path not in ("/", _SHM):
                yield _observe(
                    facts, host, disk, "The disk under Ray's temporary folder", "Ray refuses to spill"
                )


@check("shm-too-small")
def full_shared_memory(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        for disk in _full(host):
            if disk.path == _SHM:
                yield _observe(facts, host, disk, _SHM, "a process that writes there dies of a bus error")


@check("shm-too-small")
def stores_on_disk(facts: Facts) -> Iterator[Observation]:
    """Report an object store that is on disk. Ray warns of this only in the terminal that started it."""
    shm = {host.name: disk for host in hosts(facts) for disk in host.disks if disk.path == _SHM}
    for hit in facts.hits(_STORE_START):
        disk, stated = (
            shm.get(hit.member.host or ""),
            re.search(r"use up to (\d{1,6}(?:\.\d+)?)GB", hit.window),
        )
        wanted = float(stated[1]) * 1e9 if stated else 0
        if disk and disk.total < wanted and hit.member.area == "logs":
            label = host_label(facts, hit.member.host) or ""
            yield Observation(
                severity="warning",
                title="The object store is on disk because /dev/shm is too small",
                summary=(
                    f"On {label}, `/dev/shm` has {size(disk.total)}, so Ray keeps its store of {size(wanted)}"
                    f" in `{hit.groups['folder']}`. That works, but large objects are slower to write and"
                    " read."
                ),
                evidence=[hit.cite()],
                subjects=subjects(("host", hit.member.host)),
                nodes=[label],
                times=[hit.time],
                ongoing=facts.bundle.manifest.live,
            )


def _full(host: Host) -> list[Disk]:
    return [disk for disk in host.disks if disk.total and disk.free <= (1 - _FULL) * disk.total]


def _observe(facts: Facts, host: Host, disk: Disk, what: str, then: str) -> Observation:
    label, figures = (
        host_label(facts, host.name) or host.name,
        f"{size(disk.free)} free of {size(disk.total)}",
    )
    return Observation(
        severity="warning",
        title=f"{what} is over {_FULL:.0%} full",
        summary=f"On {label}, `{disk.path}` has {figures}. When more room is needed, {then}.",
        evidence=[host.cite(f"{disk.path}: {figures}")],
        key="now" if disk.path == _SHM else "",
        subjects=subjects(("host", host.name)),
        ongoing=True,
    )
