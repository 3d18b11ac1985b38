"""NVIDIA GPUs, as nvidia-smi reports them."""

from __future__ import annotations

import csv
import shutil

from . import commands
from .protocol import Json

_GPU_FIELDS = (
    "index,name,pci.bus_id,driver_version,memory.total,memory.used,utilization.gpu,"
    "ecc.errors.uncorrected.volatile.total"
)


def read_gpus(seconds: float) -> list[Json]:
    if not shutil.which("nvidia-smi"):
        return []
    holders = _query("--query-compute-apps=gpu_bus_id,pid,used_memory", seconds / 2)
    gpus = _query(f"--query-gpu={_GPU_FIELDS}", seconds / 2)
    return [
        {
            "index": int(index),
            "name": name,
            "bus_id": bus,
            "driver": driver,
            "memory_total": _number(total, 1 << 20),
            "memory_used": _number(used, 1 << 20),
            "utilization_percent": _number(busy),
            "uncorrected_ecc_errors": _number(ecc),
            "processes": [
                {"pid": int(pid), "memory": _number(memory, 1 << 20)}
                for holder_bus, pid, memory in holders
                if holder_bus == bus and pid.isdigit()
            ],
        }
        for index, name, bus, driver, total, used, busy, ecc in gpus
    ]


def _query(query: str, seconds: float) -> list[list[str]]:
    lines = commands.run(["nvidia-smi", query, "--format=csv,noheader,nounits"], seconds).splitlines()
    # Warnings about a GPU that has fallen off the bus come on lines of their own.
    return [row for row in csv.reader(lines, skipinitialspace=True) if len(row) == query.count(",") + 1]


def _number(text: str, scale: int = 1) -> int | None:
    """None for "[N/A]" and its like."""
    return int(text) * scale if text.isdigit() else None
