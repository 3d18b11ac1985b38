"""The samples that `watch` recorded, oldest first and on its clock. Older samples are further apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, TypeVar

from raydoctor.facts.base import Absent, Facts, Missing, view
from raydoctor.facts.history.trends import Point
from raydoctor.facts.json_files import Record, read_rows

K = TypeVar("K", bound=Hashable)
S = TypeVar("S", bound="Sample")


class Sample(Record, kw_only=True, omit_defaults=True):
    time: float


class ClusterSample(Sample, kw_only=True):
    """Totals over the live nodes. There is none for a time at which the GCS did not answer."""

    nodes: int = 0
    idle_nodes: int | None = None
    # By resource: "CPU", "GPU", "object_store_memory" (bytes) and so on.
    total: dict[str, float] = {}
    used: dict[str, float] = {}
    # Requests that wait for resources.
    pending: int = 0


class NodeSample(Sample, kw_only=True):
    node_id: str
    address: str = ""
    is_head: bool = False
    total: dict[str, float] = {}
    used: dict[str, float] = {}
    # Ray's idle time: 0 while the node is in use, and None if unknown.
    idle_seconds: float | None = None
    activity: list[str] = []
    # The time since which no sample has shown a busy worker or a reserved resource.
    # A task that began and ended between two samples is not seen.
    workless_since: float | None = None


class HostSample(Sample, kw_only=True):
    host: str
    processes: int = 0
    # Zombies that were also in the previous sample, or that PID 1 has not reaped.
    zombies: int = 0
    threads: int = 0
    # Open file descriptors of Ray's processes.
    descriptors: int = 0
    # Pids in use, including threads and zombies, and the lower of the cgroup's limit and pid_max.
    pids_used: int | None = None
    pids_limit: int | None = None
    # Bytes without the file cache, and the lower of the cgroup's limit and the host's memory.
    memory_used: int | None = None
    memory_limit: int | None = None
    # The percent of all cores.
    cpu_percent: float | None = None
    # Free bytes on the disk that has Ray's session folder.
    disk_free: int | None = None


class ProcessSample(Sample, kw_only=True):
    """A sample of a Ray daemon, or of a process that is among the largest in memory, files or threads."""

    host: str
    pid: int
    started: float = 0
    role: str = ""
    # A worker's title, else the program's name.
    title: str = ""
    # Resident bytes, without shared ones such as the object store.
    memory: int = 0
    descriptors: int | None = None
    descriptor_limit: int | None = None
    threads: int = 0


class WatchEvent(Sample, kw_only=True):
    kind: Literal["outage", "recovery", "restart", "node", "finding"]
    text: str


TABLES: dict[type[Sample], str] = {
    ClusterSample: "history/cluster.json",
    NodeSample: "history/nodes.json",
    HostSample: "history/hosts.json",
    ProcessSample: "history/processes.json",
    WatchEvent: "history/events.json",
}


@view
def cluster_history(facts: Facts) -> list[ClusterSample]:
    return _read(facts, ClusterSample)


@view
def node_history(facts: Facts) -> dict[str, list[NodeSample]]:
    """Return each node's samples, by node id."""
    return _grouped(_read(facts, NodeSample), lambda sample: sample.node_id)


@view
def host_history(facts: Facts) -> dict[str, list[HostSample]]:
    """Return each host's samples, by host name."""
    return _grouped(_read(facts, HostSample), lambda sample: sample.host)


@view
def process_lives(facts: Facts) -> list[list[ProcessSample]]:
    """Return the samples of each process, including those that have ended."""
    samples = _read(facts, ProcessSample)
    return list(_grouped(samples, lambda sample: (sample.host, sample.pid, sample.started)).values())


@view
def process_history(facts: Facts) -> list[list[ProcessSample]]:
    """Return the samples of each process that was still in its host's last sample."""
    lives = sorted(process_lives(facts), key=lambda life: life[-1].time)
    ends = {life[-1].host: life[-1].time for life in lives}
    return [life for life in process_lives(facts) if life[-1].time == ends[life[-1].host]]


def growth_until(
    facts: Facts, host: str, pid: int, time: float | None
) -> tuple[ProcessSample, ProcessSample] | None:
    """Return a process's samples at its lowest and at its peak before `time`, if it grew by half.

    A process that loaded its data, and then stayed level for as long as that took, does not count.
    """
    samples = _lives(facts).get((host, pid), []) if facts.bundle.get(TABLES[ProcessSample]) else []
    samples = [sample for sample in samples if sample.time <= (time or sample.time)]
    samples = [sample for sample in samples if sample.started == samples[-1].started]
    if not samples:
        return None
    peak = max(samples, key=lambda sample: sample.memory)
    low = min(reversed(samples[: samples.index(peak) + 1]), key=lambda sample: sample.memory)
    full = next(each.time for each in samples if each.time >= low.time and each.memory >= 0.95 * peak.memory)
    is_level = samples[-1].time - full >= full - low.time
    return (low, peak) if peak.memory > 1.5 * low.memory and not is_level else None


@view
def _lives(facts: Facts) -> dict[tuple[str, int], list[ProcessSample]]:
    return _grouped(_read(facts, ProcessSample), lambda sample: (sample.host, sample.pid))


@view
def history_events(facts: Facts) -> list[WatchEvent]:
    return _read(facts, WatchEvent)


def workless_samples(facts: Facts) -> dict[str, NodeSample]:
    """Return the last sample of each node that had no work in it, by node id."""
    try:
        latest = [samples[-1] for samples in node_history(facts).values()]
    except Missing:
        return {}
    return {sample.node_id: sample for sample in latest if sample.workless_since is not None}


def series(samples: Iterable[S], figure: Callable[[S], float | None]) -> list[Point]:
    """Return one figure of each sample as points in time, for `trend` or a plot."""
    return [(sample.time, value) for sample in samples if (value := figure(sample)) is not None]


def _read(facts: Facts, kind: type[S]) -> list[S]:
    if facts.bundle.get(TABLES[kind]) is None:
        raise Absent("history, which `raydoctor watch` records")
    return sorted(read_rows(facts, TABLES[kind], kind), key=lambda sample: sample.time)


def _grouped(samples: list[S], key: Callable[[S], K]) -> dict[K, list[S]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return dict(groups)
