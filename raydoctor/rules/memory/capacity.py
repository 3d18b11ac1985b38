"""Spilling, and stores and disks that were full when the bundle was collected."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.hosts.figures import Disk, Host, hosts
from raydoctor.facts.object_store import Transfer, stores_on_disk, transfers
from raydoctor.facts.state.tables import host_label, node_label, node_stats
from raydoctor.phrases import plural, size
from raydoctor.rules.base import Observation, check, subjects

# Ray's own limit for a disk. It starts to spill at 80% of the store, so one that is this full cannot.
_FULL = 0.95
_SHM = "/dev/shm"


@check("object-spilling")
def spilling(facts: Facts) -> Iterator[Observation]:
    by_place = defaultdict(list)
    for each in transfers(facts):
        by_place[each.hit.line.origin.ip or host_label(facts, each.hit.member.host) or ""].append(each)
    totals = {
        place: spilled for place, own in by_place.items() if (spilled := _largest(own, is_restore=False))
    }
    for place, spilled in sorted(totals.items(), key=lambda pair: -pair[1].size):
        restored, hit = _largest(by_place[place], is_restore=True), spilled.hit
        speed = f" at {spilled.mib_per_second} MiB/s" if spilled.mib_per_second else ""
        read_back = f", and read {size(restored.size)} back" if restored else ""
        yield Observation(
            severity="info",
            title="Ray spilled objects to disk",
            summary=(
                f"{f'Node {place}' if place else 'Ray'} wrote at least {size(spilled.size)} in"
                f" {plural(spilled.objects, 'object')} to disk{speed}{read_back}. That is how Ray"
                " handles more objects than the store holds."
            ),
            evidence=[each.hit.cite() for each in (spilled, restored) if each],
            repeats=[each.hit.cite() for each in by_place[place]],
            subjects=subjects(("address", hit.line.origin.ip), ("host", hit.member.host)),
            times=[by_place[place][0].hit.time, hit.last_time],
            details={"spilled_bytes": spilled.size},
        )


def _largest(totals: list[Transfer], is_restore: bool) -> Transfer | None:
    wanted = [each for each in totals if each.is_restore == is_restore and each.objects]
    return max(wanted, key=lambda each: each.size, default=None)


@check("object-store-full")
def full_stores(facts: Facts) -> Iterator[Observation]:
    for stats in node_stats(facts):
        capacity = stats.object_store_capacity
        # Secondary copies fill a store too, but are evicted at no cost.
        if capacity and min(stats.object_store_used, stats.object_store_primary or 0) >= _FULL * capacity:
            label = node_label(facts, stats.node_id)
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
def stores_outside_shm(facts: Facts) -> Iterator[Observation]:
    """Report an object store that is on disk. Ray warns of this only in the terminal that started it."""
    shm = {host.name: disk for host in hosts(facts) for disk in host.disks if disk.path == _SHM}
    for store in stores_on_disk(facts):
        hit, wanted, disk = store.hit, store.size, shm.get(store.hit.member.host or "")
        if disk and disk.total < wanted and hit.member.area == "logs":
            label = host_label(facts, hit.member.host) or ""
            yield Observation(
                severity="warning",
                title="The object store is on disk because /dev/shm is too small",
                summary=(
                    f"On {label}, `/dev/shm` has {size(disk.total)}, so Ray keeps its store of {size(wanted)}"
                    f" in `{store.folder}`. That works, but large objects are slower to write and"
                    " read."
                ),
                evidence=[hit.cite()],
                subjects=subjects(("host", hit.member.host)),
                times=[hit.time],
                ongoing=facts.bundle.manifest.live,
            )


def _full(host: Host) -> list[Disk]:
    return [disk for disk in host.disks if disk.total and disk.free <= (1 - _FULL) * disk.total]


def _observe(facts: Facts, host: Host, disk: Disk, what: str, then: str) -> Observation:
    label, figures = (
        host_label(facts, host.name),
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
