"""The rows of Ray's state tables, with the fields that rules read."""

from typing import Any

from msgspec import Struct

from raydoctor.facts.json_files import Record
from raydoctor.parsers.autoscaler.snapshot import short_id as short_id

SUPERVISOR_PREFIX = "_ray_internal_job_actor_"


class Node(Record):
    node_id: str
    node_ip: str = ""
    node_name: str = ""
    state: str = ""
    state_message: str = ""
    is_head_node: bool = False
    resources_total: dict[str, float] = {}
    labels: dict[str, str] = {}
    start_time_ms: float = 0
    end_time_ms: float = 0

    @property
    def alive(self) -> bool:
        return self.state == "ALIVE"

    @property
    def label(self) -> str:
        """The node's address and short id. Several nodes can share an address."""
        return f"{self.node_ip} ({short_id(self.node_id)})"


class Actor(Record):
    actor_id: str
    class_name: str = ""
    name: str = ""
    repr_name: str = ""
    ray_namespace: str = ""
    state: str = ""
    job_id: str = ""
    node_id: str = ""
    pid: int = 0
    num_restarts: int = 0
    is_detached: bool = False
    placement_group_id: str = ""
    required_resources: dict[str, float] = {}
    death_cause: dict[str, Any] = {}
    serialized_runtime_env: str = ""

    @property
    def alive(self) -> bool:
        return self.state == "ALIVE"

    @property
    def label(self) -> str:
        """The actor's class, and its name or short id."""
        return f"{self.class_name} ({self.name or self.actor_id[:8]})"

    @property
    def supervised_job(self) -> str | None:
        """The submission id, if this actor is a job's supervisor."""
        return self.name.removeprefix(SUPERVISOR_PREFIX) if self.name.startswith(SUPERVISOR_PREFIX) else None


class TaskEvent(Struct):
    state: str = ""
    created_ms: float | None = None


class Task(Record):
    task_id: str
    name: str = ""
    func_or_class_name: str = ""
    type: str = ""
    state: str = ""
    attempt_number: int = 0
    job_id: str = ""
    actor_id: str = ""
    parent_task_id: str = ""
    node_id: str = ""
    worker_id: str = ""
    worker_pid: int = 0
    placement_group_id: str = ""
    required_resources: dict[str, float] = {}
    error_type: str = ""
    error_message: str = ""
    creation_time_ms: float = 0
    start_time_ms: float = 0
    end_time_ms: float = 0
    events: list[TaskEvent] = []

    @property
    def since(self) -> float | None:
        """When it entered its present state, in seconds since the epoch."""
        entered = [event.created_ms or 0 for event in self.events if event.state == self.state]
        return max(self.creation_time_ms, self.start_time_ms, *entered) / 1000 or None

    @property
    def running(self) -> bool:
        return self.state.startswith("RUNNING")

    @property
    def awaits_node(self) -> bool:
        """True if it waits for resources. A call to an unplaced actor has this state, but needs none."""
        return self.state == "PENDING_NODE_ASSIGNMENT" and self.type != "ACTOR_TASK"

    @property
    def description(self) -> str:
        return f"task {self.name} ({self.task_id[:8]}) is {self.state}"


class Worker(Record):
    worker_id: str
    is_alive: bool = False
    worker_type: str = ""
    exit_type: str = ""
    exit_detail: str = ""
    node_id: str = ""
    ip: str = ""
    pid: int = 0
    start_time_ms: float = 0
    end_time_ms: float = 0


class WorkerStats(Record):
    """A live worker's figures, as its raylet reports them."""

    node_id: str
    pid: int
    worker_id: str = ""
    job_id: str = ""
    owned_objects: int = 0


class NodeStats(Record):
    """A raylet's object store, in bytes."""

    node_id: str
    object_store_used: float = 0
    object_store_capacity: float = 0
    # The copies that this node must keep; the rest are secondary, and can be dropped.
    object_store_primary: float | None = None


class Driver(Struct):
    node_ip_address: str = ""
    pid: int = 0


class Job(Record):
    job_id: str = ""
    submission_id: str = ""
    type: str = ""
    status: str = ""
    entrypoint: str = ""
    runtime_env: dict[str, Any] | None = None
    message: str = ""
    error_type: str = ""
    driver_info: Driver | None = None
    driver_node_id: str = ""
    # Milliseconds since the epoch, like the other tables' times.
    start_time: float = 0
    end_time: float = 0

    @property
    def label(self) -> str:
        return self.submission_id or self.job_id

    @property
    def finished(self) -> bool:
        return self.status in ("SUCCEEDED", "FAILED", "STOPPED")


class ResourceBundle(Struct):
    unit_resources: dict[str, float] = {}
    node_id: str | None = None


class PlacementGroup(Record):
    placement_group_id: str
    name: str = ""
    state: str = ""
    strategy: str = ""
    creator_job_id: str = ""
    is_detached: bool = False
    bundles: list[ResourceBundle] = []
    stats: dict[str, Any] = {}
    # From `stats`.
    created_ms: float = 0

    @property
    def label(self) -> str:
        return self.name or self.placement_group_id[:8]


class ObjectReference(Record):
    """One process's reference to an object. `ip` and `pid` are the holder's, not the storing node's."""

    object_id: str
    object_size: int = 0
    reference_type: str = ""
    call_site: str = ""
    type: str = ""
    ip: str = ""
    pid: int = 0

    @property
    def task_id(self) -> str:
        """The id of the task that created the object. An object id is a task id and an index."""
        return self.object_id[:48]
