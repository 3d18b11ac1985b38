"""Ray's state tables, with their times on the collector's clock like all others."""

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.records import read_rows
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

# The rows go with their tables.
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


@view
def nodes(facts: Facts) -> list[Node]:
    rows = read_rows(facts, "cluster/nodes.json", Node)
    head = next((host_of_node(facts, node.node_id) for node in rows if node.is_head_node), None)
    for node in rows:
        _set_back(node, facts.clock.lead_of(head), "start_time_ms", "end_time_ms")
    return rows


@view
def actors(facts: Facts) -> list[Actor]:
    return read_rows(facts, "cluster/actors.json", Actor)


@view
def tasks(facts: Facts) -> list[Task]:
    rows = read_rows(facts, "cluster/tasks.json", Task)
    for task in rows:
        if lead := clock_lead(facts, task.node_id):
            _set_back(task, lead, "creation_time_ms", "start_time_ms", "end_time_ms")
            for event in task.events:
                _set_back(event, lead, "created_ms")
    return rows


@view
def workers(facts: Facts) -> list[Worker]:
    rows = read_rows(facts, "cluster/workers.json", Worker)
    for worker in rows:
        _set_back(worker, clock_lead(facts, worker.node_id), "start_time_ms", "end_time_ms")
    return rows


@view
def worker_stats(facts: Facts) -> list[WorkerStats]:
    return read_rows(facts, "cluster/worker-stats.json", WorkerStats)


@view
def node_stats(facts: Facts) -> list[NodeStats]:
    return read_rows(facts, "cluster/node-stats.json", NodeStats)


@view
def jobs(facts: Facts) -> list[Job]:
    rows = read_rows(facts, "cluster/jobs.json", Job)
    for job in rows:
        _set_back(job, clock_lead(facts, job.driver_node_id), "start_time", "end_time")
    return rows


@view
def placement_groups(facts: Facts) -> list[PlacementGroup]:
    rows = read_rows(facts, "cluster/placement-groups.json", PlacementGroup)
    for group in rows:
        nanoseconds = str(group.stats.get("creation_request_received_ns", ""))
        group.created_ms = int(nanoseconds) / 1e6 if nanoseconds.isdecimal() else 0
        _set_back(group, clock_lead(facts), "created_ms")
    return rows


@view
def object_references(facts: Facts) -> list[ObjectReference]:
    return read_rows(facts, "cluster/objects.json", ObjectReference)


@view
def nodes_by_id(facts: Facts) -> dict[str, Node]:
    return {node.node_id: node for node in optional(nodes, facts)}


@view
def jobs_by_id(facts: Facts) -> dict[str, Job]:
    return {job.job_id: job for job in optional(jobs, facts) if job.job_id}


def is_whole(facts: Facts, table: str) -> bool:
    """Whether a table such as "tasks" is there with all of the rows that Ray had."""
    path = f"cluster/{table}.json"
    return facts.bundle.get(path) is not None and path not in cut_files(facts)


@view
def cut_files(facts: Facts) -> set[str]:
    """Their paths in the bundle."""
    return {entry.path for entry in facts.bundle.manifest.files if entry.cuts}


def host_label(facts: Facts, host: str | None) -> str | None:
    """What a user calls this host: its Ray address where that is known, else its name."""
    addresses = next((entry.addresses for entry in facts.bundle.manifest.hosts if entry.name == host), [])
    return addresses[0] if addresses else host


def host_of_node(facts: Facts, node_id: str) -> str | None:
    return next((entry.name for entry in facts.bundle.manifest.hosts if node_id in entry.node_ids), None)


def clock_lead(facts: Facts, node_id: str = "") -> float:
    """In seconds. What no known node did was recorded by the GCS, on the head's clock."""
    leads = _clock_leads(facts)
    return leads.get(node_id, leads[""])


@view
def _clock_leads(facts: Facts) -> dict[str, float]:
    hosts = facts.bundle.manifest.hosts
    leads = {node_id: facts.clock.lead_of(host.name) for host in hosts for node_id in host.node_ids}
    head = next((node.node_id for node in optional(nodes, facts) if node.is_head_node), "")
    return leads | {"": leads.get(head, 0)}


def _set_back(row: object, seconds: float, *fields: str) -> None:
    """The fields are in milliseconds, and 0 or None where the time is unknown."""
    for name in fields:
        if seconds and (time := getattr(row, name)):
            setattr(row, name, time - 1000 * seconds)
