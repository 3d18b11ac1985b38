"""Ray's state tables, with their times converted to the collector's clock."""

from typing import TypeVar

from raydoctor.bundle.manifest import Outcome
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.json_files import Record, read_rows
from raydoctor.facts.state.rows import (
    SUPERVISOR_PREFIX,
    Actor,
    Job,
    Node,
    NodeStats,
    ObjectReference,
    PlacementGroup,
    Task,
    Worker,
    WorkerStats,
    short_id,
)
from raydoctor.phrases import plural

# The row types can be imported with their tables.
__all__ = [
    "SUPERVISOR_PREFIX",
    "Actor",
    "Job",
    "Node",
    "NodeStats",
    "ObjectReference",
    "PlacementGroup",
    "Task",
    "Worker",
    "WorkerStats",
    "short_id",
]

R = TypeVar("R", bound=Record)
H = TypeVar("H", bound=str | None)
# The tables whose source has another name in the manifest.
_SOURCES = {"worker-stats": "raylet figures", "node-stats": "raylet figures"}


def _read_table(facts: Facts, table: str, row_type: type[R]) -> list[R]:
    """Read a table's rows. If some are missing, every rule that reads the table reports that."""
    path = f"cluster/{table}.json"
    rows = read_rows(facts, path, row_type)
    counts = [cut.count for entry in facts.bundle.manifest.files if entry.path == path for cut in entry.cuts]
    if counts:
        total = "a longer table" if None in counts else f"{len(rows) + sum(filter(None, counts)):,}"
        facts.note_partial(f"{path} has only {plural(len(rows), 'row')} of {total}")
    elif any(_is_partial_read(outcome, table) for outcome in facts.bundle.manifest.sources):
        facts.note_partial(f"Ray gave only part of {path}")
    return rows


def _is_partial_read(outcome: Outcome, table: str) -> bool:
    return outcome.status == "partial" and _SOURCES.get(table, table.replace("-", " ")) == outcome.source


@view
def nodes(facts: Facts) -> list[Node]:
    rows = _read_table(facts, "nodes", Node)
    head = next((host_of_node(facts, node.node_id) for node in rows if node.is_head_node), None)
    for node in rows:
        _set_back(node, facts.clock.lead_of(head), "start_time_ms", "end_time_ms")
    return rows


@view
def actors(facts: Facts) -> list[Actor]:
    return _read_table(facts, "actors", Actor)


@view
def tasks(facts: Facts) -> list[Task]:
    rows = _read_table(facts, "tasks", Task)
    for task in rows:
        if lead := clock_lead(facts, task.node_id):
            _set_back(task, lead, "creation_time_ms", "start_time_ms", "end_time_ms")
            for event in task.events:
                _set_back(event, lead, "created_ms")
    return rows


@view
def workers(facts: Facts) -> list[Worker]:
    rows = _read_table(facts, "workers", Worker)
    for worker in rows:
        _set_back(worker, clock_lead(facts, worker.node_id), "start_time_ms", "end_time_ms")
    return rows


@view
def worker_stats(facts: Facts) -> list[WorkerStats]:
    return _read_table(facts, "worker-stats", WorkerStats)


@view
def node_stats(facts: Facts) -> list[NodeStats]:
    return _read_table(facts, "node-stats", NodeStats)


@view
def jobs(facts: Facts) -> list[Job]:
    rows = _read_table(facts, "jobs", Job)
    for job in rows:
        _set_back(job, clock_lead(facts, job.driver_node_id), "start_time", "end_time")
    return rows


@view
def placement_groups(facts: Facts) -> list[PlacementGroup]:
    rows = _read_table(facts, "placement-groups", PlacementGroup)
    for group in rows:
        nanoseconds = str(group.stats.get("creation_request_received_ns", ""))
        group.created_ms = int(nanoseconds) / 1e6 if nanoseconds.isdecimal() else 0
        _set_back(group, clock_lead(facts), "created_ms")
    return rows


@view
def object_references(facts: Facts) -> list[ObjectReference]:
    return _read_table(facts, "objects", ObjectReference)


@view
def nodes_by_id(facts: Facts) -> dict[str, Node]:
    return {node.node_id: node for node in optional(nodes, facts)}


@view
def jobs_by_id(facts: Facts) -> dict[str, Job]:
    return {job.job_id: job for job in optional(jobs, facts) if job.job_id}


def is_whole(facts: Facts, table: str) -> bool:
    """Return True if the input has a table such as "tasks", and no row was cut from it."""
    path = f"cluster/{table}.json"
    return facts.bundle.get(path) is not None and path not in cut_files(facts)


@view
def cut_files(facts: Facts) -> set[str]:
    """Return the paths of the bundle's files that lost lines or rows."""
    return {entry.path for entry in facts.bundle.manifest.files if entry.cuts}


def host_label(facts: Facts, host: H) -> str | H:
    """Return the host's Ray address if it is known, and otherwise its name."""
    addresses = next((entry.addresses for entry in facts.bundle.manifest.hosts if entry.name == host), [])
    return addresses[0] if addresses else host


def node_label(facts: Facts, node_id: str) -> str:
    node = nodes_by_id(facts).get(node_id)
    return node.label if node else short_id(node_id)


def host_of_node(facts: Facts, node_id: str) -> str | None:
    return next((entry.name for entry in facts.bundle.manifest.hosts if node_id in entry.node_ids), None)


def clock_lead(facts: Facts, node_id: str = "") -> float:
    """Return the seconds by which a node's clock is ahead. For an unknown node, use the head's clock."""
    leads = _clock_leads(facts)
    return leads.get(node_id, leads[""])


@view
def _clock_leads(facts: Facts) -> dict[str, float]:
    hosts = facts.bundle.manifest.hosts
    leads = {node_id: facts.clock.lead_of(host.name) for host in hosts for node_id in host.node_ids}
    head = next((node.node_id for node in optional(nodes, facts) if node.is_head_node), "")
    return leads | {"": leads.get(head, 0)}


def _set_back(row: object, seconds: float, *fields: str) -> None:
    """Subtract `seconds` from fields that hold milliseconds. 0 or None is an unknown time, and is kept."""
    for name in fields:
        if seconds and (time := getattr(row, name)):
            setattr(row, name, time - 1000 * seconds)
