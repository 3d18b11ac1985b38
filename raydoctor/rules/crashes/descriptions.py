"""Name and count dead processes in the same way in every rule."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.processes.identity import ProcessIdentity
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state import tables
from raydoctor.rules.base import Observation, subjects_of_process
from raydoctor.text.lazy_regex import lazy_regex

# Addresses, ids and numbers, which differ between two reports of one fault.
VARYING = lazy_regex(r"0x[0-9a-f]+|\b[0-9a-f]{16,}\b|(?<![\w.])\d[\d.:]{2,}\b")

# The file and the count of each line that reports one process's death.
Reports = list[tuple[str, int]]
_SERVICES = {
    "raylet": "the raylet",
    "gcs": "the GCS server",
    "agent": "a Ray agent",
    "dashboard": "the dashboard",
    "driver": "the driver",
}


def kind_of(who: ProcessIdentity) -> str:
    """Name a process without its ids, as in "actor Trainer"."""
    if who.is_supervisor:
        return f"the supervisor of job {who.job}" if who.job else "a job's supervisor"
    if who.role in _SERVICES:
        return _SERVICES[who.role]
    if who.name and not who.role:
        return "a process" if who.name == "None" else f"the {who.name} process"
    if who.name:
        return {"actor": "actor ", "task": "the worker of task ", "": "the worker of "}[who.runs] + who.name
    if who.runs:
        return "an actor" if who.runs == "actor" else "a task's worker"
    return "a worker" if who.role else "a process"


def described(facts: Facts, who: ProcessIdentity) -> str:
    """Name a process in full, as in "actor Trainer (pid 511, job nightly) on 10.0.0.4"."""
    place = roster(facts).place(who)
    ids = (
        f"{who.name} actor" if who.is_supervisor else "",
        f"pid {who.pid}" if who.pid else "",
        f"job {who.job}" if who.job and not who.is_supervisor else "",
    )
    known = ", ".join(filter(None, ids))
    node = (
        f" (node {tables.short_id(who.node_id)})" if who.node_id and not who.node_id.startswith(place) else ""
    )
    return kind_of(who) + (f" ({known})" if known else "") + (f" on {place}{node}" if place else "")


def about_process(
    facts: Facts, who: ProcessIdentity, time: float | None, observation: Observation
) -> Observation:
    """Add a process's ids and node, and the time of its death, to an observation."""
    ids = {"job": who.job, "pid": who.pid, "worker_id": who.worker_id, "actor_id": who.actor_id}
    known = {who.runs or "name": who.name, **ids, "node_id": who.node_id}
    observation.details |= {name: value for name, value in known.items() if value}
    observation.subjects = subjects_of_process(who)
    observation.nodes = [place] if (place := roster(facts).place(who)) else []
    observation.times = [time]
    return observation


def count_folded(observations: list[Observation], processes: Iterable[Reports]) -> list[Observation]:
    """Add the deaths that `[repeated Nx]` hides. Files repeat each other, so only the fullest counts."""
    per_file: Counter[str] = Counter()
    for reports in processes:
        # A process dies once, however often a file reports it, so only its largest count is used.
        per_file.update(dict(sorted(reports)))
    if observations:
        observations[0].count += max(max(per_file.values(), default=0) - len(observations), 0)
    return observations


def count_by_key(found: Iterable[tuple[Observation, Reports]]) -> Iterator[Observation]:
    """Apply `count_folded` to each set of observations that become one finding."""
    alike = defaultdict(list)
    for pair in found:
        alike[pair[0].key].append(pair)
    for pairs in alike.values():
        yield from count_folded([observation for observation, _ in pairs], (reports for _, reports in pairs))
