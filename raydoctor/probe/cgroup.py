"""The limits that a process's control groups set, under cgroup v1 or v2."""

from __future__ import annotations

import os

from . import procfs
from .protocol import Json

# v1 writes "no limit" as a number near the largest 64-bit one.
_UNLIMITED = 1 << 60


def cgroup_limits(membership: str, root: str = "/sys/fs/cgroup") -> Json:
    """`membership` is the text of /proc/PID/cgroup."""
    paths = {}
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path))
    if os.path.exists(f"{root}/cgroup.controllers"):
        return _version_2(_lineage(root, paths.get("", "/")))
    if "memory" not in paths:
        return {}
    return _version_1(
        *(_lineage(f"{root}/{name}", paths.get(name, "/")) for name in ("memory", "cpu", "pids"))
    )


def _lineage(mount: str, path: str) -> list[str]:
    """The group and its ancestors, any of which can set a limit. A container sees only the mount itself."""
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
    """The part of the memory in use that the kernel can take back."""
    stat = procfs.counters(f"{folder}/memory.stat")
    return stat.get(f"{prefix}active_file", 0) + stat.get(f"{prefix}inactive_file", 0)


def _version_1(memory: list[str], cpu: list[str], pids: list[str]) -> Json:
    limit, folder = _tightest(memory, "memory.limit_in_bytes")
    quota, cpu_folder = _tightest(cpu, "cpu.cfs_quota_us")
    period = procfs.number(f"{cpu_folder}/cpu.cfs_period_us")
    return {
        "version": 1,
        "memory_limit": limit,
        "memory_used": procfs.number(f"{folder}/memory.usage_in_bytes"),
        "memory_cache": _file_cache(folder, "total_"),
        "oom_kills": procfs.counters(f"{memory[0]}/memory.oom_control").get("oom_kill"),
        "cpu_limit": quota / period if quota and period else None,
        **_pids(pids),
    }


def _version_2(folders: list[str]) -> Json:
    limit, folder = _tightest(folders, "memory.max")
    quotas = [procfs.read(f"{each}/cpu.max").split() for each in folders]
    return {
        "version": 2,
        "memory_limit": limit,
        "memory_used": procfs.number(f"{folder}/memory.current"),
        "memory_cache": _file_cache(folder),
        "oom_kills": procfs.counters(f"{folders[0]}/memory.events").get("oom_kill"),
        "cpu_limit": min((int(q[0]) / int(q[1]) for q in quotas if q and q[0].isdigit()), default=None),
        **_pids(folders),
    }
