"""The limits and counters of a process's control group, under cgroup v1 or v2."""

from __future__ import annotations

import os
import re

from ..operating_system import procfs
from ..protocol import Json

# v1 writes "no limit" as a number near the largest 64-bit one.
_UNLIMITED = 1 << 60
# With resource isolation, Ray puts the raylet and the workers in separate groups below one for the node.
_BELOW_RAY_NODE = re.compile(r"(/ray[-_]node_\w+)/.*")


def cgroup_of(pid: int | None) -> Json:
    return cgroup_limits(membership_of(pid))


def membership_of(pid: int | None) -> str:
    """Return the text of /proc/PID/cgroup, or the probe's own if that process is gone."""
    return procfs.read(f"/proc/{pid}/cgroup") or procfs.read("/proc/self/cgroup")


def cgroup_limits(membership: str, root: str = "/sys/fs/cgroup") -> Json:
    """Return the tightest limits on a process, given the text of its /proc/PID/cgroup."""
    paths = {}
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), _BELOW_RAY_NODE.sub(r"\1", path)))
    if os.path.exists(f"{root}/cgroup.controllers"):
        return _version_2(_with_ancestors(root, paths.get("", "/")))
    if "memory" not in paths:
        return {}
    return _version_1(
        *(_with_ancestors(f"{root}/{name}", paths.get(name, "/")) for name in ("memory", "cpu", "pids"))
    )


def _with_ancestors(mount: str, path: str) -> list[str]:
    """List the group's folder and its ancestors, which can all set limits. A container sees only `mount`."""
    parts = [part for part in path.split("/") if part]
    folders = (os.path.join(mount, *parts[:depth]) for depth in range(len(parts), -1, -1))
    return [folder for folder in folders if os.path.isdir(folder)] or [mount]


def _tightest(folders: list[str], name: str) -> tuple[int | None, str]:
    limits = ((procfs.number(f"{folder}/{name}"), folder) for folder in folders)
    real = [(limit, folder) for limit, folder in limits if limit is not None and 0 < limit < _UNLIMITED]
    return min(real) if real else (None, folders[0])


def _pids(folders: list[str]) -> Json:
    limit, folder = _tightest(folders, "pids.max")
    return {"pids_limit": limit, "pids_used": procfs.number(f"{folder}/pids.current")}


def _file_cache(folder: str, prefix: str = "") -> int:
    """Return how much of the used memory the kernel can reclaim."""
    stat = procfs.counters(f"{folder}/memory.stat")
    return stat.get(f"{prefix}active_file", 0) + stat.get(f"{prefix}inactive_file", 0)


def _cpu(quotas: dict[str, list[str]]) -> Json:
    """Return the tightest CPU limit, given each folder's quota and period, and that group's throttling."""
    limits = [(int(q[0]) / int(q[1]), folder) for folder, q in quotas.items() if q[1:] and q[0].isdigit()]
    if not limits:
        return {"cpu_limit": None}
    limit, folder = min(limits)
    stat = procfs.counters(f"{folder}/cpu.stat")
    return {
        "cpu_limit": limit,
        "cpu_periods": stat.get("nr_periods"),
        "cpu_throttled_periods": stat.get("nr_throttled"),
        "cpu_throttled_seconds": stat.get("throttled_usec", stat.get("throttled_time", 0) / 1e3) / 1e6,
    }


def _version_1(memory: list[str], cpu: list[str], pids: list[str]) -> Json:
    limit, folder = _tightest(memory, "memory.limit_in_bytes")
    names = ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    return {
        "version": 1,
        "memory_limit": limit,
        "memory_used": procfs.number(f"{folder}/memory.usage_in_bytes"),
        "memory_cache": _file_cache(folder, "total_"),
        "oom_kills": procfs.counters(f"{memory[0]}/memory.oom_control").get("oom_kill"),
        **_cpu({each: [procfs.read(f"{each}/{name}").strip() for name in names] for each in cpu}),
        **_pids(pids),
    }


def _version_2(folders: list[str]) -> Json:
    limit, folder = _tightest(folders, "memory.max")
    high, throttled = _tightest(folders, "memory.high")
    return {
        "version": 2,
        "memory_limit": limit,
        "memory_used": procfs.number(f"{folder}/memory.current"),
        "memory_cache": _file_cache(folder),
        "memory_high": high,
        "memory_high_events": procfs.counters(f"{throttled}/memory.events").get("high"),
        "oom_kills": procfs.counters(f"{folders[0]}/memory.events").get("oom_kill"),
        **_cpu({each: procfs.read(f"{each}/cpu.max").split() for each in folders}),
        **_pids(folders),
    }
