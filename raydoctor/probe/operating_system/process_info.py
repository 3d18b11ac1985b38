"""The records that both readers of the process table return."""

from __future__ import annotations

from typing import NamedTuple


class ProcessInfo(NamedTuple):
    name: str
    # The letter that `ps` shows: R, S, D, T or Z.
    state: str
    ppid: int
    # Seconds since the epoch.
    started: float
    cpu_seconds: float
    thread_count: int
    rss: int
    # For a zombie, the status that wait() would return.
    wait_status: int | None = None


class ThreadInfo(NamedTuple):
    name: str
    # Seconds spent on a core, and seconds spent ready to run but waiting for a core.
    ran: float
    waited: float = 0
