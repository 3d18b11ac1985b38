"""The counts and sizes that `diff` compares, for the cluster and for each host."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from raydoctor.diff.model import Change
from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.processes.tables import Process, process_tables
from raydoctor.facts.state import tables
from raydoctor.phrases import plural, shorten

Counts = Mapping[str, int]

_GROWN_PROCESSES, _GROWN_BYTES = 5, 20_000_000


class Bytes(int):
    """A count that is shown as a size."""


def whole_process_tables(facts: Facts) -> dict[str, list[Process]]:
    cut = {entry.path for entry in facts.bundle.manifest.files if entry.cuts}
    tables = {
        table.host or "pasted": table.rows
        for table in process_tables(facts)
        if f"hosts/{table.host}/processes.json" not in cut
    }
    if not tables:
        raise Missing("the input has no complete process table")
    return tables


def paired(before: Mapping[str, Counts], after: Mapping[str, Counts]) -> Iterator[tuple[str, Counts, Counts]]:
    """Pair the counts that both inputs have, by host, or over all hosts if they share none."""
    pairs = [(host, before[host], after[host]) for host in before if host in after]
    if not pairs:
        names = [
            next(iter(side)) if len(side) == 1 else plural(len(side), "host") for side in (before, after)
        ]
        pairs = [(" -> ".join(dict.fromkeys(names)), _total(before), _total(after))]
    for host, old, new in pairs:
        yield host, {name: old[name] for name in old if name in new}, {n: new[n] for n in old if n in new}


def grown_processes(before: Mapping[str, list[Process]], after: Mapping[str, list[Process]]) -> list[Change]:
    """Return the processes that are in both inputs and have gained the most memory."""
    earlier = {(p.host, p.pid, round(p.started)): p for rows in before.values() for p in rows if p.started}
    grown = []
    for process in (process for rows in after.values() for process in rows if process.concerns_ray):
        old = earlier.get((process.host, process.pid, round(process.started or 0)))
        if old and _memory(process) - _memory(old) >= _GROWN_BYTES:
            grown.append((process, _memory(old)))
    grown.sort(key=lambda pair: pair[1] - _memory(pair[0]))
    return [
        Change(
            name=f"memory of {shorten(new.title if new.role == 'worker' else new.role, 60)} (pid {new.pid})",
            host=new.host,
            before=old_memory,
            after=_memory(new),
            unit="bytes",
        )
        for new, old_memory in grown[:_GROWN_PROCESSES]
    ]


def _total(by_host: Mapping[str, Counts]) -> Counts:
    total: dict[str, int] = {}
    for figures in by_host.values():
        for name, count in figures.items():
            total[name] = type(count)(total.get(name, 0) + count)
    return total


def _memory(process: Process) -> int:
    """Return private memory. Shared pages are mostly the object store, which every worker maps."""
    return max((process.rss or 0) - (process.shared or 0), 0)


def _process_counts(facts: Facts) -> Mapping[str, Counts]:
    return {host: _count_processes(rows) for host, rows in whole_process_tables(facts).items()}


def _count_processes(rows: list[Process]) -> Counts:
    ray = [process for process in rows if process.concerns_ray and not process.is_zombie]
    counts = {
        "workers": sum(process.role == "worker" for process in ray),
        "idle workers": sum(process.is_idle_worker for process in ray),
    }
    # The dashboard lists only Ray's own processes, with neither states nor threads.
    if any(process.state for process in rows):
        counts["processes"] = sum(not process.is_zombie for process in rows)
        counts["zombies"] = sum(process.is_zombie and process.lasting is not False for process in rows)
    if threads := sum(process.thread_count or 0 for process in rows):
        counts["threads"] = threads
    if descriptors := sum(process.descriptors or 0 for process in ray):
        counts["descriptors of Ray's processes"] = descriptors
    if memory := sum(map(_memory, ray)):
        counts["memory of Ray's processes"] = Bytes(memory)
    return counts


def _host_levels(facts: Facts) -> Mapping[str, Counts]:
    return {
        host.name: {"memory in use": Bytes(host.memory_total - host.memory_available)}
        for host in hosts(facts)
        if host.memory_total and host.memory_available
    } or {"": {}}


def _by_state(table: str, noun: str, states: Callable[[Facts], list[str]]) -> Callable[[Facts], Counts]:
    def count(facts: Facts) -> Counts:
        found = Counter(states(facts))
        if not tables.is_whole(facts, table):
            raise Missing(f"the input has no complete cluster/{table}.json")
        return {f"{noun} {state}": found[state] for state in sorted(found)}

    return count


def _object_store(facts: Facts) -> Counts:
    stats = tables.node_stats(facts)
    if not stats:
        raise Missing("the input has no raylet statistics")
    return {
        "object store in use": Bytes(sum(node.object_store_used for node in stats)),
        "object store capacity": Bytes(sum(node.object_store_capacity for node in stats)),
    }


OF_THE_CLUSTER: dict[str, Callable[[Facts], Counts]] = {
    "jobs": _by_state("jobs", "jobs", lambda facts: [job.status for job in tables.jobs(facts)]),
    "actors": _by_state("actors", "actors", lambda facts: [actor.state for actor in tables.actors(facts)]),
    "tasks": _by_state("tasks", "tasks", lambda facts: [task.state for task in tables.tasks(facts)]),
    "placement groups": _by_state(
        "placement-groups",
        "placement groups",
        lambda facts: [g.state for g in tables.placement_groups(facts)],
    ),
    "the object store": _object_store,
}
OF_HOSTS = {"processes": _process_counts, "host memory": _host_levels}
