"""Source: the host's size, limits and load."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress

from . import procfs
from .cgroup import cgroup_of
from .context import Context
from .protocol import Json

# The kernel gives its first PID namespace this inode.
_ROOT_PID_NAMESPACE = "pid:[4026531836]"


def read(context: Context) -> None:
    pid, seconds = context.cluster.get("pid"), context.request["sample"]
    figures = host_figures(context.cluster["session_dir"], pid)
    if figures["cgroup"].get("cpu_periods") is not None:
        time.sleep(context.seconds_left(seconds))
        figures["cgroup"]["cpu_throttled_percent"] = _throttled_percent(figures["cgroup"], cgroup_of(pid))
    gpus = context.result("gpus") or []
    context.output.json("host.json", {**figures, "sample_seconds": seconds, "gpus": gpus})


def _throttled_percent(before: Json, after: Json) -> float:
    periods, throttled = (after.get(key, 0) - before[key] for key in ("cpu_periods", "cpu_throttled_periods"))
    return round(100 * throttled / periods, 1) if periods > 0 else 0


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
        "cgroup": cgroup_of(ray_pid),
        "disks": _disks("/", session_dir, "/dev/shm"),
    }


def _disks(*paths: str) -> list[Json]:
    disks = []
    for path in paths:
        with suppress(OSError):
            usage = shutil.disk_usage(path)
            disks.append({"path": path, "total": usage.total, "free": usage.free})
    return disks
