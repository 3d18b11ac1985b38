"""The functions of `procfs`, implemented with psutil for hosts without /proc, such as macOS."""

from __future__ import annotations

from typing import Any, Callable

import psutil

from .process_info import ProcessInfo, ThreadInfo

_STATES = {
    psutil.STATUS_RUNNING: "R",
    psutil.STATUS_DISK_SLEEP: "D",
    psutil.STATUS_STOPPED: "T",
    psutil.STATUS_TRACING_STOP: "t",
    psutil.STATUS_ZOMBIE: "Z",
}
_FIELDS = ["name", "status", "ppid", "create_time", "cpu_times", "num_threads", "memory_info"]
_LIMITS = {"open_files": "RLIMIT_NOFILE", "processes": "RLIMIT_NPROC"}

pids = psutil.pids
boot_time = psutil.boot_time
disk_usage = psutil.disk_usage
load_average = psutil.getloadavg


def _read(pid: int, getter: Callable[[Any], Any], default: Any = None) -> Any:
    """Return `default` if the process has ended, access is denied, or this platform lacks the figure."""
    try:
        return getter(psutil.Process(pid))
    except (psutil.Error, OSError, AttributeError):
        return default


def process(pid: int) -> ProcessInfo | None:
    # macOS hides the CPU time and memory of other users' processes. Those fields are then None.
    fields = _read(pid, lambda each: each.as_dict(_FIELDS))
    if not fields:
        return None
    return ProcessInfo(
        name=fields["name"] or "",
        state=_STATES.get(fields["status"], "S"),
        ppid=fields["ppid"] or 0,
        started=round(fields["create_time"] or 0, 2),
        cpu_seconds=sum((fields["cpu_times"] or ())[:2]),
        thread_count=fields["num_threads"] or 0,
        rss=fields["memory_info"].rss if fields["memory_info"] else 0,
    )


def threads(pid: int, thread_count: int) -> dict[int, ThreadInfo]:
    """psutil has no thread names, and on macOS only root may list threads."""
    rows = _read(pid, lambda each: each.threads(), [])
    return {row.id: ThreadInfo("", row.user_time + row.system_time) for row in rows}


def arguments(pid: int) -> list[str]:
    return [argument for argument in _read(pid, lambda each: each.cmdline(), []) if argument.strip()]


def environment(pid: int) -> dict[str, str]:
    return dict(_read(pid, lambda each: each.environ(), {}))


def owner(pid: int) -> tuple[int, int] | None:
    ids: tuple[int, int] | None = _read(pid, lambda each: (each.uids().real, each.gids().real))
    return (0, 0) if psutil.WINDOWS else ids


def shared_memory(pid: int) -> int | None:
    shared: int | None = _read(pid, lambda each: each.memory_info().shared)
    return shared


def peak_rss(pid: int) -> int | None:
    """psutil has this figure only on Windows."""
    return _read(pid, lambda each: each.memory_info().peak_wset) or None


def descriptor_count(pid: int) -> int | None:
    return _read(pid, lambda each: each.num_fds()) or None


def limits(pid: int) -> dict[str, int]:
    def soft_limits(each: Any) -> dict[str, int]:
        return {name: each.rlimit(getattr(psutil, constant))[0] for name, constant in _LIMITS.items()}

    return {name: limit for name, limit in _read(pid, soft_limits, {}).items() if limit >= 0}


def memory() -> tuple[int, int]:
    figures = psutil.virtual_memory()
    return figures.total, figures.available


def cpu_seconds() -> tuple[float, float]:
    times = psutil.cpu_times()
    # On Linux, guest time is also counted as user time.
    total = sum(times[:8])
    return total - times.idle - getattr(times, "iowait", 0), total
