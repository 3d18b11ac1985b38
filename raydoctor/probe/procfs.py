"""Reading /proc. A process may vanish or be off limits at any moment, which reads as empty."""

from __future__ import annotations

import os
import sys
import time
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK") if hasattr(os, "sysconf") else 100


class Stat(NamedTuple):
    name: str
    state: str
    ppid: int
    cpu_ticks: int
    thread_count: int
    start_ticks: int
    rss_pages: int
    wait_status: int


class Scheduling(NamedTuple):
    """Seconds that a thread has spent on a core, and ready to run but waiting for one."""

    ran: float
    waited: float


def read(path: str) -> str:
    # Bare descriptors: a file object adds system calls, and one sample reads thousands of these files.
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
    """A file of `name value` lines."""
    rows = (line.split() for line in read(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def ids(folder: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdigit())
    except OSError:
        return []


def stat(folder: str) -> Stat | None:
    # The name may itself hold spaces and brackets.
    head, _, tail = read(f"{folder}/stat").rpartition(")")
    fields = tail.split()
    if len(fields) < 22:
        return None
    return Stat(
        name=head.partition("(")[2],
        state=fields[0],
        ppid=int(fields[1]),
        cpu_ticks=int(fields[11]) + int(fields[12]),
        thread_count=int(fields[17]),
        start_ticks=int(fields[19]),
        rss_pages=int(fields[21]),
        wait_status=int(fields[49]) if len(fields) > 49 else 0,
    )


def scheduling(folder: str) -> Scheduling | None:
    """None where the kernel keeps no such account, as under gVisor."""
    fields = read(f"{folder}/schedstat").split()
    if len(fields) < 2 or fields[0] == "0":
        return None
    return Scheduling(int(fields[0]) / 1e9, int(fields[1]) / 1e9)


def all_stats() -> dict[int, Stat]:
    stats = ((pid, stat(f"/proc/{pid}")) for pid in ids("/proc"))
    return {pid: found for pid, found in stats if found}


def arguments(pid: int) -> list[str]:
    return [argument for argument in read(f"/proc/{pid}/cmdline").split("\0") if argument.strip()]


def option(argv: list[str], *names: str) -> str | None:
    """The value of the first `--name=value`."""
    for argument in argv:
        name, _, value = argument.partition("=")
        if name in names and value:
            return value
    return None


def environment(pid: int) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in read(f"/proc/{pid}/environ").split("\0"))
    return {name: value for name, equals, value in pairs if name and equals}


def owner(pid: int) -> tuple[int, int] | None:
    status = counters(f"/proc/{pid}/status")
    return (status["Uid"], status["Gid"]) if "Uid" in status else None


def boot_time() -> float:
    """Finer than /proc/stat's, which is in whole seconds."""
    return round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), 2) if sys.platform == "linux" else 0


def start_time(process: Stat, booted: float) -> float:
    return round(booted + process.start_ticks / TICKS_PER_SECOND, 2)
