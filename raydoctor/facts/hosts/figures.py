"""Each host's size, limits and load."""

from msgspec import Struct, field

from raydoctor.facts.base import Absent, Facts, optional, view
from raydoctor.facts.json_files import Record, read_per_host


class Cgroup(Struct):
    """The tightest limits on Ray's control group. None is unlimited or unknown."""

    version: int | None = None
    memory_limit: int | None = None
    memory_used: int | None = None
    oom_kills: int | None = None
    cpu_limit: float | None = None
    # Scheduler periods since the group was made, those in which it hit `cpu_limit`, and the time it waited.
    cpu_periods: int | None = None
    cpu_throttled_periods: int | None = None
    cpu_throttled_seconds: float | None = None
    # The share of periods that were throttled during the collection's sample.
    cpu_throttled_percent: float | None = None
    pids_limit: int | None = None
    pids_used: int | None = None


class Disk(Struct):
    path: str
    total: int = 0
    free: int = 0


class GpuProcess(Struct):
    pid: int
    memory: int | None = None


class Gpu(Struct):
    index: int
    name: str = ""
    bus_id: str = ""
    memory_total: int | None = None
    memory_used: int | None = None
    utilization_percent: float | None = None
    # Since the driver was loaded.
    uncorrected_ecc_errors: int | None = None
    # A faulty memory row is replaced by a spare one at the next reset, or could not be replaced.
    row_remap_pending: bool = False
    row_remap_failed: bool = False
    thermal_slowdown: bool = False
    temperature: int | None = None
    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    # Empty if nvidia-smi's pids are not those of this host's process table.
    processes: list[GpuProcess] = []


class NvidiaSmiError(Struct):
    message: str = ""
    exit_status: int | None = None
    # Set if it gave no answer in this time.
    hung_seconds: float = 0


class Host(Record):
    name: str = ""
    hostname: str = ""
    system: str = ""
    kernel: str = ""
    time: float | None = None
    boot_time: float | None = None
    cpu_count: int | None = None
    # The CPUs that Ray's affinity mask or cpuset leaves it.
    cpus_allowed: int | None = None
    load: list[float] = []
    memory_total: int | None = None
    memory_available: int | None = None
    pid_max: int | None = None
    # False in a container, where the kernel's messages name pids that are not this host's.
    root_pid_namespace: bool | None = None
    cgroup: Cgroup = field(default_factory=Cgroup)
    # The root, Ray's session folder and /dev/shm.
    disks: list[Disk] = []
    gpus: list[Gpu] = []
    # False if nvidia-smi ran in a container and gave the machine's pids. Older bundles do not say.
    gpu_pids_are_local: bool | None = None
    nvidia_smi_error: NvidiaSmiError | None = None


@view
def hosts(facts: Facts) -> list[Host]:
    if not (found := read_per_host(facts, "host.json", Host)):
        raise Absent("host figures")
    for name, host in found.items():
        host.name = name
        if not _has_local_gpu_pids(host):
            for gpu in host.gpus:
                gpu.processes = []
    return list(found.values())


def host_named(facts: Facts, name: str | None) -> Host | None:
    return next((host for host in optional(hosts, facts) if host.name == name), None)


def _has_local_gpu_pids(host: Host) -> bool:
    return (
        host.root_pid_namespace is not False if host.gpu_pids_are_local is None else host.gpu_pids_are_local
    )
