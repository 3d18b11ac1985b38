"""A host's process counts, memory and disk space. They are cheap enough to read every few seconds."""

from __future__ import annotations

from contextlib import suppress

from ..memory import used_and_limit
from ..operating_system import procfs
from ..operating_system.process_info import ProcessInfo
from ..operating_system.system import system
from ..protocol import Json
from ..roles import NATIVE_ROLES, OTHER_CLUSTER, assign_roles
from .cgroup import cgroup_limits, membership_of

_TOP_PROCESSES = 3
# Over less CPU time than this, a percentage is mostly rounding.
_MIN_CPU_SECONDS = 0.5


class Gauges:
    def __init__(self, session_dir: str, ray_pid: int | None) -> None:
        self._session_dir = session_dir
        self._membership = membership_of(ray_pid)
        self._cpu = system.cpu_seconds()
        self.processes: dict[int, ProcessInfo] = {}
        self._update_processes()
        self._roles: dict[int, str] = {}
        self._roles_of: set[tuple[int, float, str]] = set()

    def read(self) -> Json:
        """Return rows for `history/hosts.json` and `history/processes.json`."""
        old_zombies = self._update_processes()
        live = {pid: process for pid, process in self.processes.items() if process.state != "Z"}
        dead = [pid for pid in self.processes if pid not in live]
        rows = [_row(pid, live[pid], role) for pid, role in self._ray_roles(live).items()]
        threads = sum(process.thread_count for process in live.values())
        host = {
            "processes": len(live),
            "zombies": sum(pid in old_zombies or self.processes[pid].ppid == 1 for pid in dead),
            "threads": threads,
            "descriptors": sum(row["descriptors"] or 0 for row in rows),
            "cpu_percent": self._cpu_percent(),
            **self._levels(threads + len(dead)),
        }
        return {"host": host, "processes": [_with_details(row) for row in _top_processes(rows)]}

    def _update_processes(self) -> dict[int, ProcessInfo]:
        """Read the process table, and return the zombies of the previous one."""
        # A zombie cannot change, and there may be tens of thousands, so each is read only once.
        zombies = {pid: process for pid, process in self.processes.items() if process.state == "Z"}
        found = ((pid, zombies.get(pid) or system.process(pid)) for pid in system.pids())
        self.processes = {pid: process for pid, process in found if process}
        return zombies

    def _ray_roles(self, live: dict[int, ProcessInfo]) -> dict[int, str]:
        population = {(pid, process.started, process.name) for pid, process in live.items()}
        if population != self._roles_of:
            roles = assign_roles(live, {pid: system.arguments(pid) for pid in live}, self._session_dir, ())
            self._roles = {pid: role.name for pid, role in roles.items() if role.name != OTHER_CLUSTER}
            self._roles_of = population
        return self._roles

    def _cpu_percent(self) -> float | None:
        (busy_before, total_before), self._cpu = self._cpu, system.cpu_seconds()
        busy, elapsed = self._cpu[0] - busy_before, self._cpu[1] - total_before
        return round(100 * busy / elapsed, 1) if elapsed >= _MIN_CPU_SECONDS else None

    def _levels(self, tasks: int) -> Json:
        cgroup = cgroup_limits(self._membership)
        used, limit = used_and_limit(cgroup)
        levels: Json = {"memory_used": used, "memory_limit": limit}
        pid_max = procfs.number("/proc/sys/kernel/pid_max")
        if cgroup.get("pids_limit") and (not pid_max or cgroup["pids_limit"] < pid_max):
            levels.update(pids_used=cgroup["pids_used"], pids_limit=cgroup["pids_limit"])
        else:
            levels.update(pids_used=tasks, pids_limit=pid_max)
        with suppress(OSError):
            levels["disk_free"] = system.disk_usage(self._session_dir).free
        return levels


def _row(pid: int, process: ProcessInfo, role: str) -> Json:
    return {
        "pid": pid,
        "started": process.started,
        "role": role,
        "title": process.name,
        "memory": max(process.rss - (system.shared_memory(pid) or 0), 0),
        "descriptors": system.descriptor_count(pid),
        "threads": process.thread_count,
    }


def _top_processes(rows: list[Json]) -> list[Json]:
    """Select the raylets and the GCS, and the processes with the most memory, descriptors or threads."""
    chosen = [row for row in rows if row["role"] in NATIVE_ROLES][:_TOP_PROCESSES]
    others = [row for row in rows if row not in chosen]
    for figure in ("memory", "descriptors", "threads"):
        chosen += sorted(others, key=lambda row: -(row[figure] or 0))[:_TOP_PROCESSES]
    return list({row["pid"]: row for row in chosen}.values())


def _with_details(row: Json) -> Json:
    if row["role"] == "worker":
        row["title"] = next(iter(system.arguments(row["pid"])), row["title"]).strip()[:100]
    if limit := system.limits(row["pid"]).get("open_files"):
        row["descriptor_limit"] = limit
    return row
