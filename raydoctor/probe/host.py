"""The host's size, limits and load."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress

from . import procfs
from .cgroup import cgroup_limits
from .protocol import Json

# The kernel gives its first PID namespace this inode.
_ROOT_PID_NAMESPACE = "pid:[4026531836]"


def host_figures(session_dir: str, ray_pid: int | None) -> Json:
    memory = procfs.counters("/proc/meminfo")
    release = dict(line.partition("=")[::2] for line in procfs.read("/etc/os-release").splitlines())
    machine = os.uname()
    return {
        "hostname": machine.nodename,
        "system": release.get("PRETTY_NAME", machine.sysname).strip('"'),
        "kernel": f"{machine.sysname} {machine.release} {machine.machine}",
        "time": round(time.time(), 3),
        "time_zone": time.strftime("%Z %z"),
        "boot_time": procfs.boot_time(),
        "cpu_count": os.cpu_count(),
        "load": [round(load, 2) for load in os.getloadavg()],
        "memory_total": memory.get("MemTotal", 0) * 1024,
        "memory_available": memory.get("MemAvailable", 0) * 1024,
        "pid_max": procfs.number("/proc/sys/kernel/pid_max"),
        "root_pid_namespace": os.readlink("/proc/self/ns/pid") == _ROOT_PID_NAMESPACE,
        "cgroup": cgroup_limits(procfs.read(f"/proc/{ray_pid}/cgroup") or procfs.read("/proc/self/cgroup")),
        "disks": _disks("/", session_dir, "/dev/shm"),
    }


def _disks(*paths: str) -> list[Json]:
    disks = []
    for path in paths:
        with suppress(OSError):
            usage = shutil.disk_usage(path)
            disks.append({"path": path, "total": usage.total, "free": usage.free})
    return disks
