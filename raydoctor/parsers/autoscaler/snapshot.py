"""The cluster's resources and demands at one moment. Every format of the autoscaler is read into this."""

from msgspec import Struct

from raydoctor.logs.evidence import Evidence
from raydoctor.resources import OBJECT_STORE, Resources, minus, summed, wanted
from raydoctor.text.lazy_regex import lazy_regex

# Without an autoscaler, Ray generates a node type for each node.
_GENERATED_TYPE = lazy_regex(r"node_[0-9a-f.]{6,}.*")


def short_id(node_id: str) -> str:
    # The nodes of Ray's fake multi-node provider differ only in the end of their ids.
    return f"ff..{node_id[-5:]}" if node_id.startswith("f" * 8) else node_id[:8]


def is_generated_type(node_type: str) -> bool:
    return bool(_GENERATED_TYPE.fullmatch(node_type))


class NodeState(Struct, kw_only=True):
    evidence: Evidence
    node_id: str = ""
    # In printed output this can also be a pod's name or an instance's id.
    address: str = ""
    node_type: str = ""
    is_head: bool = False
    total: Resources = {}
    available: Resources = {}
    labels: dict[str, str] = {}
    # 0 while the node is in use. None if the source does not give it.
    idle_seconds: float | None = None
    # Why Ray counts the node as in use, such as "Busy workers on node."
    activity: list[str] = []

    @property
    def label(self) -> str:
        if self.address and self.node_id and self.address != self.node_id:
            return f"{self.address} ({short_id(self.node_id)})"
        return self.address or short_id(self.node_id)

    @property
    def in_use(self) -> Resources:
        """The resources that tasks, actors and placement groups have taken."""
        used = wanted(minus(self.total, self.available))
        return {name: amount for name, amount in used.items() if name != OBJECT_STORE}

    @property
    def has_busy_workers(self) -> bool:
        return any(entry.startswith("Busy workers") for entry in self.activity)

    @property
    def object_bytes(self) -> float:
        """The part of the node's object store that the scheduler counts as in use."""
        return max(0, self.total.get(OBJECT_STORE, 0) - self.available.get(OBJECT_STORE, 0))


class LabelConstraint(Struct, frozen=True):
    key: str
    values: tuple[str, ...]
    negated: bool = False

    def admits(self, labels: dict[str, str]) -> bool:
        return (labels.get(self.key) in self.values) != self.negated

    def __str__(self) -> str:
        return f"{self.key} {'not in' if self.negated else 'in'} ({', '.join(self.values)})"


class Demand(Struct, kw_only=True):
    """`count` requests for one shape."""

    evidence: Evidence
    shape: Resources
    count: int = 1
    constraints: tuple[LabelConstraint, ...] = ()
    # Printed output leaves the group's id out of the shape.
    in_group: bool = False


class GroupDemand(Struct, kw_only=True):
    """`count` pending placement groups of one kind."""

    evidence: Evidence
    bundles: list[tuple[Resources, int]]
    strategy: str = ""
    count: int = 1
    group_id: str = ""


class Usage(Struct):
    """One resource over the whole cluster. `used` leaves out what is reserved but unused."""

    evidence: Evidence
    used: float
    total: float
    # None where no placement group has this resource.
    reserved: float | None = None
    reserved_used: float = 0

    @property
    def free(self) -> float:
        return self.total - self.used - ((self.reserved or 0) - self.reserved_used)


class Launch(Struct):
    """Nodes that the autoscaler is bringing up, or has failed to."""

    evidence: Evidence
    node_type: str
    count: int = 1
    # The launch stage, or the kind of failure.
    state: str = ""
    detail: str = ""
    address: str = ""

    @property
    def is_being_set_up(self) -> bool:
        """True if the machine exists and the cluster launcher is installing or starting Ray on it."""
        return self.state in ("waiting-for-ssh", "syncing-files", "setting-up", "installing ray")


class Snapshot(Struct, kw_only=True):
    # Read from the running cluster, rather than from text that may be old.
    live: bool = False
    pasted: bool = False
    # Written by the autoscaler in one of its rounds, rather than printed by `ray status`.
    from_log: bool = False
    # Printed by Ray 2.0 or later.
    is_recent_format: bool = False
    time: float | None = None
    # Empty where the source gives only totals.
    nodes: list[NodeState] = []
    # Nodes by type, head included. Only autoscaler v2 counts the idle ones apart.
    active_counts: dict[str, int] = {}
    idle_counts: dict[str, int] | None = None
    usage: dict[str, Usage] = {}
    demands: list[Demand] = []
    groups: list[GroupDemand] = []
    # Standing calls of `request_resources`.
    requests: list[Demand] = []
    pending: list[Launch] = []
    failed_launches: list[Launch] = []
    # False for printed output that stops before it says what is waiting.
    has_demand_section: bool = False

    @property
    def node_counts(self) -> dict[str, int]:
        counts = summed([self.active_counts, self.idle_counts or {}])
        return {node_type: int(count) for node_type, count in counts.items()}

    @property
    def has_node_types(self) -> bool:
        """True if an autoscaler manages the nodes, which shows in their type names."""
        return any(name and not is_generated_type(name) for name in self.node_counts)

    @property
    def in_use(self) -> Resources:
        taken = wanted({name: usage.total - usage.free for name, usage in self.usage.items()})
        return {name: amount for name, amount in taken.items() if name != OBJECT_STORE}

    @property
    def object_bytes(self) -> float:
        return self.usage[OBJECT_STORE].used if OBJECT_STORE in self.usage else 0
