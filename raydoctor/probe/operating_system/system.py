"""Chooses how this host's processes, memory and disks are read: from /proc, or with psutil if it has none.

Linux nodes need nothing installed, and /proc has figures that psutil lacks, such as thread names.
`RAYDOCTOR_USE_PSUTIL=1` selects psutil on Linux too, which is how that reader is tested.
"""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .process_info import ProcessInfo

_PREFERS_PSUTIL = not os.path.exists("/proc/self/stat") or os.environ.get("RAYDOCTOR_USE_PSUTIL") == "1"

if not TYPE_CHECKING and _PREFERS_PSUTIL and find_spec("psutil"):
    from . import psutil_reader as system
else:
    from . import procfs as system

__all__ = ["all_processes", "own_uid", "system"]


def all_processes() -> dict[int, ProcessInfo]:
    processes = ((pid, system.process(pid)) for pid in system.pids())
    return {pid: process for pid, process in processes if process}


def own_uid() -> int:
    """Return the effective user id. Windows has none, so every process there counts as uid 0."""
    return os.geteuid() if hasattr(os, "geteuid") else 0
