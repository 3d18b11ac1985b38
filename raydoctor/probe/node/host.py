"""Source: the host's size, limits and load."""

from __future__ import annotations

import os
import platform
import time
from contextlib import suppress

from ..context import Context
from ..operating_system import procfs
from ..operating_system.system import system
from ..protocol import Json
from ..sessions import temp_dirs
from .cgroup import cgroup_of


def read(context: Context) -> None:
    pid, seconds = context.cluster.get("pid"), context.request["sample"]
    figures = host_figures(context.cluster.get("session_dir") or os.path.dirname(temp_dirs()[0]), pid)
    if seconds and figures["cgroup"].get("cpu_periods") is not None:
        time.sleep(context.seconds_left(seconds))
        figures["cgroup"]["cpu_throttled_percent"] = _throttled_percent(figures["cgroup"], cgroup_of(pid))
    gpus = context.result("gpus") or {"gpus": []}
    context.output.json("host.json", {**figures, "sample_seconds": seconds, **gpus})


def _throttled_percent(before: Json, after: Json) -> float:
    periods, throttled = (after.get(key, 0) - before[key] for key in ("cpu_periods", "cpu_throttled_periods"))
    return round(100 * throttled / periods, 1) if periods > 0 else 0


def host_figures(session_dir: str, ray_pid: int | None) -> Json:
    total, available = system.memory()
    release = dict(line.partition("=")[::2] for line in procfs.read("/etc/os-release").splitlines())
    machine = platform.uname()
    return {
        "hostname": machine.node,
        "system": release.get("PRETTY_NAME", machine.system).strip('"'),
        "kernel": f"{machine.system} {machine.release} {machine.machine}",
        "time": round(time.time(), 3),
        "time_zone": time.strftime("%Z %z"),
        "boot_time": system.boot_time(),
        "cpu_count": os.cpu_count(),
        "cpus_allowed": _cpus_allowed(ray_pid),
        "load": [round(load, 2) for load in system.load_average()],
        "memory_total": total,
        "memory_available": available,
        "pid_max": procfs.number("/proc/sys/kernel/pid_max"),
        "root_pid_namespace": procfs.in_root_pid_namespace(),
        "cgroup": cgroup_of(ray_pid),
        "disks": _disks("/", session_dir, "/dev/shm"),
    }


def _cpus_allowed(pid: int | None) -> int | None:
    """Count the CPUs that a cpuset or `taskset` leaves to the process."""
    with suppress(OSError, AttributeError):
        return len(os.sched_getaffinity(pid or 0))
    return None


def _disks(*paths: str) -> list[Json]:
    disks = []
    for path in paths:
        with suppress(OSError):
            usage = system.disk_usage(path)
            disks.append({"path": path, "total": usage.total, "free": usage.free})
    return disks
