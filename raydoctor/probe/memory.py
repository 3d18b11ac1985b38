"""How much memory the probe may use without getting a process on this host killed."""

from __future__ import annotations

import threading

from .node.cgroup import cgroup_of
from .operating_system.system import system
from .protocol import Json
from .sources import Skipped

# By default, Ray's memory monitor kills a worker when this share of the memory is in use.
_RAY_THRESHOLD = 0.95
# The host's sources and the cluster's are read at the same time, by two probes that share the headroom.
_SHARE_PER_PROBE = 0.5


def used_and_limit(cgroup: Json) -> tuple[int, int]:
    """Return the figures of the cgroup or of the machine, whichever has less memory left."""
    total, available = system.memory()
    if cgroup.get("memory_limit") and cgroup["memory_used"]:
        used = cgroup["memory_used"] - cgroup["memory_cache"]
        if cgroup["memory_limit"] - used < available:
            return used, cgroup["memory_limit"]
    return total - available, total


def headroom(used: int, limit: int) -> float:
    """Return the bytes left before Ray's memory monitor acts or, if that point has passed, the kernel."""
    threshold = _RAY_THRESHOLD * limit
    return max((threshold if used < threshold else limit) - used, 0)


class MemoryBudget:
    """Sources reserve what they need before they start. They run in parallel, so nothing is given back."""

    def __init__(self, headroom_megabytes: float = float("inf")) -> None:
        self._headroom = headroom_megabytes
        self._reserved = 0.0
        self._lock = threading.Lock()

    @property
    def megabytes_left(self) -> float:
        return _SHARE_PER_PROBE * self._headroom - self._reserved

    @classmethod
    def measure(cls, ray_pid: int | None) -> MemoryBudget:
        """Take the tightest of the machine, Ray's cgroup and the probe's own cgroup."""
        figures = [used_and_limit(cgroup_of(pid)) for pid in (ray_pid, None)]
        return cls(min((headroom(*each) / 1e6 for each in figures if each[1]), default=float("inf")))

    def reserve(self, megabytes: float, share: float = _SHARE_PER_PROBE) -> None:
        """Raise `Skipped` if this would take the probe's total above `share` of the headroom."""
        with self._lock:
            if megabytes and self._reserved + megabytes > share * self._headroom:
                raise Skipped(
                    f"memory is short: this host has {self._headroom:.0f} MB to spare, "
                    f"and this source would add about {megabytes:.0f} MB to what raydoctor uses there"
                )
            self._reserved += megabytes
