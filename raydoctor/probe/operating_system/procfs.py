"""Read processes and memory from /proc. A process that has ended, or may not be read, reads as empty."""

from __future__ import annotations

import os
import shutil
import sys
import time
from contextlib import suppress
from functools import lru_cache

from .process_info import ProcessInfo, ThreadInfo

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK") if hasattr(os, "sysconf") else 100
_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 4096
_LIMITS = {"Max open files": "open_files", "Max processes": "processes"}
# The kernel gives its first PID namespace this inode.
_ROOT_PID_NAMESPACE = "pid:[4026531836]"

disk_usage = shutil.disk_usage


def read(path: str) -> str:
    # A file object would add system calls, and one sample reads thousands of these files.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            content = b""
            while chunk := os.read(descriptor, 1 << 16):
                content += chunk
        finally:
            os.close(descriptor)
    except OSError:
        return ""
    return content.decode(errors="replace")


def number(path: str) -> int | None:
    text = read(path).strip()
    return int(text) if text.lstrip("-").isdigit() else None


def counters(path: str) -> dict[str, int]:
    """Parse a file of `name value` lines."""
    rows = (line.split() for line in read(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _numbered_entries(folder: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdigit())
    except OSError:
        return []


def pids() -> list[int]:
    return _numbered_entries("/proc")


def process(pid: int) -> ProcessInfo | None:
    return _stat(f"/proc/{pid}")


def _stat(folder: str) -> ProcessInfo | None:
    # The name may contain spaces and brackets.
    head, _, tail = read(f"{folder}/stat").rpartition(")")
    fields = tail.split()
    if len(fields) < 22:
        return None
    return ProcessInfo(
        name=head.partition("(")[2],
        state=fields[0],
        ppid=int(fields[1]),
        started=round(boot_time() + int(fields[19]) / _TICKS_PER_SECOND, 2),
        cpu_seconds=(int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND,
        thread_count=int(fields[17]),
        rss=int(fields[21]) * _PAGE_SIZE,
        wait_status=int(fields[49]) if len(fields) > 49 else 0,
    )


def threads(pid: int, thread_count: int) -> dict[int, ThreadInfo]:
    found = {}
    for tid in [pid] if thread_count == 1 else _numbered_entries(f"/proc/{pid}/task"):
        folder = f"/proc/{pid}/task/{tid}"
        if stat := _stat(folder):
            found[tid] = ThreadInfo(stat.name, *(_scheduler_times(folder) or (stat.cpu_seconds, 0)))
    return found


def _scheduler_times(folder: str) -> tuple[float, float] | None:
    """Return the seconds that a thread ran and waited. Some kernels, such as gVisor's, do not count them."""
    fields = read(f"{folder}/schedstat").split()
    if len(fields) < 2 or fields[0] == "0":
        return None
    return int(fields[0]) / 1e9, int(fields[1]) / 1e9


def arguments(pid: int) -> list[str]:
    return [argument for argument in read(f"/proc/{pid}/cmdline").split("\0") if argument.strip()]


def environment(pid: int) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in read(f"/proc/{pid}/environ").split("\0"))
    return {name: value for name, equals, value in pairs if name and equals}


def owner(pid: int) -> tuple[int, int] | None:
    status = counters(f"/proc/{pid}/status")
    return (status["Uid"], status["Gid"]) if "Uid" in status else None


def shared_memory(pid: int) -> int | None:
    pages = read(f"/proc/{pid}/statm").split()
    return int(pages[2]) * _PAGE_SIZE if len(pages) > 2 else None


def peak_rss(pid: int) -> int | None:
    return counters(f"/proc/{pid}/status").get("VmHWM", 0) * 1024 or None


def descriptor_count(pid: int) -> int | None:
    return len(_numbered_entries(f"/proc/{pid}/fd")) or None


def has_open(pid: int, path: str) -> bool:
    for descriptor in _numbered_entries(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/{descriptor}") == path:
                return True
    return False


def limits(pid: int) -> dict[str, int]:
    """Return the soft limits "open_files" and "processes". One that is unlimited is left out."""
    rows = ((line[:26].strip(), line[26:47].strip()) for line in read(f"/proc/{pid}/limits").splitlines())
    return {_LIMITS[name]: int(soft) for name, soft in rows if name in _LIMITS and soft.isdigit()}


def memory() -> tuple[int, int]:
    """Return the machine's total and available memory in bytes."""
    kilobytes = counters("/proc/meminfo")
    return kilobytes.get("MemTotal", 0) * 1024, kilobytes.get("MemAvailable", 0) * 1024


def cpu_seconds() -> tuple[float, float]:
    """Return the busy time and the total time of all cores. Waiting for a disk does not count as busy."""
    seconds = [int(field) / _TICKS_PER_SECOND for field in read("/proc/stat").partition("\n")[0].split()[1:9]]
    return sum(seconds) - sum(seconds[3:5]), sum(seconds)


def in_root_pid_namespace() -> bool | None:
    """Return False in a container that has its own pids, and None where there is no /proc."""
    try:
        return os.readlink("/proc/self/ns/pid") == _ROOT_PID_NAMESPACE
    except OSError:
        return None


def load_average() -> tuple[float, float, float]:
    return os.getloadavg()


@lru_cache(None)
def boot_time() -> float:
    """Compute the boot time from the clocks, since /proc/stat has it only in whole seconds."""
    return round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), 2) if sys.platform == "linux" else 0
