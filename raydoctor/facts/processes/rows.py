"""A process and its threads, whether collected or pasted."""

from msgspec import Struct

from raydoctor.facts.json_files import Record
from raydoctor.logs.evidence import Evidence

IDLE_TITLE = "ray::IDLE"
# The kernel counts a wait only when it ends, so smaller percentages are measurement error.
_LEAST_UNHINDERED = 5


class Thread(Struct):
    tid: int
    # The kernel's name for it: at most 15 bytes, and inherited from whoever started it.
    name: str = ""
    # The percent of one core that it used between the two samples.
    cpu_percent: float = 0
    # The percent of that time in which it was ready to run, but no core was free.
    waiting_percent: float = 0
    # It ran, though too briefly for `cpu_percent` to show it.
    woke: bool = False
    # The CPU time since it started, at each of the two samples.
    cpu_seconds: list[float] = []

    @property
    def demand_percent(self) -> float:
        """The percent of one core that it would have used on an idle host.

        Ray runs workers at nice 15, so on a loaded host even a busy one gets only a few percent.
        """
        return min(100 * self.cpu_percent / max(100 - self.waiting_percent, _LEAST_UNHINDERED), 100)


class Process(Record):
    pid: int
    host: str | None = None
    ppid: int | None = None
    name: str = ""
    # Kept only for Ray's processes, their descendants, drivers and GPU holders. A worker's is its title.
    command: str = ""
    # Such as "raylet", "worker", "driver", "descendant" or "gpu". Empty if it is unrelated to Ray.
    role: str = ""
    # The Ray node that it belongs to.
    node_id: str = ""
    state: str = ""
    # For a zombie, whether it was one in both samples. None if there was only one sample.
    lasting: bool | None = None
    exit_status: int | None = None
    started: float | None = None
    rss: int | None = None
    peak_rss: int | None = None
    shared: int | None = None
    cpu_percent: float | None = None
    thread_count: int | None = None
    threads: list[Thread] = []
    descriptors: int | None = None
    # Soft limits: "open_files", "processes". Absent where unlimited.
    limits: dict[str, int] = {}
    environment: dict[str, str] = {}

    @property
    def title(self) -> str:
        return self.command or self.name

    @property
    def demand_percent(self) -> float:
        """The percent of one core that it would have used on an idle host."""
        return max(sum(thread.demand_percent for thread in self.threads), self.cpu_percent or 0)

    @property
    def cpu_seconds(self) -> float:
        """The CPU time of its live threads since they started."""
        return sum(max(thread.cpu_seconds, default=0) for thread in self.threads)

    @property
    def is_zombie(self) -> bool:
        return self.state == "Z"

    @property
    def is_idle_worker(self) -> bool:
        return self.title.split(" ", 1)[0] == IDLE_TITLE and not self.is_zombie

    @property
    def concerns_ray(self) -> bool:
        """True for this cluster's processes, drivers, and the processes that they started."""
        return self.role not in ("", "gpu", "other-cluster")

    def cite_row(self) -> Evidence:
        return self.cite(f"pid {self.pid}, parent {self.ppid}, state {self.state}: {self.title[:120]}")
