"""A host's counts and levels, cheap enough to read every few seconds."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress

from . import procfs
from .cgroup import cgroup_limits
from .protocol import Json
from .roles import NATIVE_ROLES, OTHER_CLUSTER, assign_roles

_LEADERS = 3


class Gauges:
    def __init__(self, session_dir: str, ray_pid: int | None) -> None:
        self._session_dir = session_dir
        self._cgroups = procfs.read(f"/proc/{ray_pid}/cgroup") or procfs.read("/proc/self/cgroup")
        self._booted = procfs.boot_time()
        self._cpu = _cpu_ticks()
        self.stats = procfs.all_stats()
        self._roles: dict[int, str] = {}
        self._roles_of: set[tuple[int, int, str]] = set()

    def read(self) -> Json:
        """Rows for `history/hosts.json` and `history/processes.json`."""
        earlier = {pid: stat for pid, stat in self.stats.items() if stat.state == "Z"}
        # A zombie cannot change, and there may be tens of thousands.
        looks = ((pid, earlier.get(pid) or procfs.stat(f"/proc/{pid}")) for pid in procfs.ids("/proc"))
        self.stats = {pid: stat for pid, stat in looks if stat}
        live = {pid: stat for pid, stat in self.stats.items() if stat.state != "Z"}
        dead = [pid for pid in self.stats if pid not in live]
        rows = [self._process(pid, live[pid], role) for pid, role in self._ray_roles(live).items()]
        threads = sum(stat.thread_count for stat in live.values())
        host = {
            "processes": len(live),
            "zombies": sum(pid in earlier or self.stats[pid].ppid == 1 for pid in dead),
            "threads": threads,
            "descriptors": sum(row["descriptors"] or 0 for row in rows),
            "cpu_percent": self._cpu_percent(),
            **self._levels(threads + len(dead)),
        }
        return {"host": host, "processes": [_described(row) for row in _notable(rows)]}

    def _ray_roles(self, live: dict[int, procfs.Stat]) -> dict[int, str]:
        population = {(pid, stat.start_ticks, stat.name) for pid, stat in live.items()}
        if population != self._roles_of:
            roles = assign_roles(live, {pid: procfs.arguments(pid) for pid in live}, self._session_dir, ())
            self._roles = {pid: role.name for pid, role in roles.items() if role.name != OTHER_CLUSTER}
            self._roles_of = population
        return self._roles

    def _process(self, pid: int, stat: procfs.Stat, role: str) -> Json:
        pages = procfs.read(f"/proc/{pid}/statm").split()
        private_pages = int(pages[1]) - int(pages[2]) if len(pages) > 2 else 0
        return {
            "pid": pid,
            "started": procfs.start_time(stat, self._booted),
            "role": role,
            "title": stat.name,
            "memory": private_pages * os.sysconf("SC_PAGE_SIZE"),
            "descriptors": _count(f"/proc/{pid}/fd"),
            "threads": stat.thread_count,
        }

    def _cpu_percent(self) -> float | None:
        (busy_before, all_before), self._cpu = self._cpu, _cpu_ticks()
        busy, elapsed = self._cpu[0] - busy_before, self._cpu[1] - all_before
        # A few ticks say nothing.
        return round(100 * busy / elapsed, 1) if elapsed >= 50 else None

    def _levels(self, tasks: int) -> Json:
        cgroup, memory = cgroup_limits(self._cgroups), procfs.counters("/proc/meminfo")
        limit = memory.get("MemTotal", 0) * 1024
        used = limit - memory.get("MemAvailable", 0) * 1024
        if (cgroup.get("memory_limit") or limit) < limit and cgroup["memory_used"]:
            limit, used = cgroup["memory_limit"], cgroup["memory_used"] - cgroup["memory_cache"]
        levels: Json = {"memory_used": used, "memory_limit": limit}
        pid_max = procfs.number("/proc/sys/kernel/pid_max")
        if cgroup.get("pids_limit") and (not pid_max or cgroup["pids_limit"] < pid_max):
            levels.update(pids_used=cgroup["pids_used"], pids_limit=cgroup["pids_limit"])
        else:
            levels.update(pids_used=tasks, pids_limit=pid_max)
        with suppress(OSError):
            levels["disk_free"] = shutil.disk_usage(self._session_dir).free
        return levels


def _notable(rows: list[Json]) -> list[Json]:
    chosen = [row for row in rows if row["role"] in NATIVE_ROLES][:_LEADERS]
    others = [row for row in rows if row not in chosen]
    for figure in ("memory", "descriptors", "threads"):
        chosen += sorted(others, key=lambda row: -(row[figure] or 0))[:_LEADERS]
    return list({row["pid"]: row for row in chosen}.values())


def _described(row: Json) -> Json:
    if row["role"] == "worker":
        row["title"] = next(iter(procfs.arguments(row["pid"])), row["title"]).strip()[:100]
    for line in procfs.read(f"/proc/{row['pid']}/limits").splitlines():
        if line.startswith("Max open files") and line.split()[3].isdigit():
            row["descriptor_limit"] = int(line.split()[3])
    return row


def _count(folder: str) -> int | None:
    try:
        return len(os.listdir(folder))
    except OSError:
        return None


def _cpu_ticks() -> tuple[int, int]:
    """Busy and in all, over every core. Waiting for a disk is not busy."""
    ticks = [int(field) for field in procfs.read("/proc/stat").partition("\n")[0].split()[1:9]]
    return sum(ticks) - sum(ticks[3:5]), sum(ticks)
