"""Source: NVIDIA GPUs, as nvidia-smi reports them. Its result becomes part of host.json."""

from __future__ import annotations

import csv
import os
import re
import shutil
import threading
from typing import Callable

from .. import commands
from ..context import Context
from ..operating_system import procfs
from ..protocol import Json
from ..sources import Partial, Skipped, SourceError, TimedOut

_SECONDS = 20
_MEBIBYTE = 1 << 20
_CUDA_DEVICE = "/dev/nvidia-uvm"
_BASIC_FIELDS = (
    "index,name,pci.bus_id,driver_version,memory.total,memory.used,utilization.gpu,"
    "ecc.errors.uncorrected.volatile.total"
)
# Newer drivers call these clocks_event_reasons, and still accept the old names.
_THERMAL_FIELDS = (
    "pci.bus_id,temperature.gpu,clocks.sm,clocks.max.sm,"
    "clocks_throttle_reasons.hw_thermal_slowdown,clocks_throttle_reasons.sw_thermal_slowdown"
)
_BUS_ID = re.compile(r"[0-9A-Fa-f]+:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d")


def read(context: Context) -> Json:
    if os.environ.get("SLURM_STEP_GRES") == "none":
        raise Skipped("this Slurm step has no GPUs; before 22.05, steps cannot share them")
    # The process table waits for this source, so it may take only part of the time.
    listing = read_gpus(min(context.seconds_left() / 2, _SECONDS))
    if error := listing.get("nvidia_smi_error"):
        raise Partial(f"nvidia-smi failed: {error['message'] or 'it printed nothing'}", listing)
    return listing


def read_gpus(seconds: float) -> Json:
    """Return "gpus", and "nvidia_smi_error" if the command failed, hung or could not reach a GPU."""
    if not shutil.which("nvidia-smi"):
        return {"gpus": []}
    # An old driver rejects a whole query for one field that it does not know, so these are separate.
    basic, thermal, remaps, holders = queries = [
        _Query(option, seconds)
        for option in (
            f"--query-gpu={_BASIC_FIELDS}",
            f"--query-gpu={_THERMAL_FIELDS}",
            "--query-remapped-rows=gpu_bus_id,remapped_rows.pending,remapped_rows.failure",
            "--query-compute-apps=gpu_bus_id,pid,used_memory",
        )
    ]
    for query in queries:
        query.join()
    gpus = {row[2]: _gpu(*row) for row in basic.rows if row[0].isdigit()}

    def add(query: _Query, update: Callable[..., None]) -> None:
        for bus_id, *values in query.rows:
            if bus_id in gpus:
                update(gpus[bus_id], *values)

    add(thermal, _add_thermal_state)
    add(remaps, _add_row_remaps)
    add(holders, _add_process)
    pids = {process["pid"] for gpu in gpus.values() for process in gpu["processes"]}
    return {
        "gpus": list(gpus.values()),
        "gpu_pids_are_local": _are_local(pids),
        **({"nvidia_smi_error": basic.error} if basic.error else {}),
    }


def _are_local(pids: set[int]) -> bool:
    """Return True if these pids name the same processes here.

    In a container, nvidia-smi may report the machine's pids, and such a number can be another process here.
    They are trusted only if every one is a process here that has CUDA's device open.
    """
    in_container = procfs.in_root_pid_namespace() is False
    return not in_container or all(procfs.has_open(pid, _CUDA_DEVICE) for pid in pids)


class _Query(threading.Thread):
    """One run of nvidia-smi. The runs are parallel, since each can take seconds without persistence mode."""

    def __init__(self, option: str, seconds: float) -> None:
        super().__init__(daemon=True)
        self._option, self._seconds = option, seconds
        self.rows: list[list[str]] = []
        self.error: Json = {}
        self.start()

    def run(self) -> None:
        try:
            result = commands.capture(
                ["nvidia-smi", self._option, "--format=csv,noheader,nounits"], self._seconds
            )
        except SourceError as error:
            self.error = {"message": str(error), "hung_seconds": self._seconds * isinstance(error, TimedOut)}
            return
        # With one GPU lost, it prints the other GPUs' rows and a message, and exits with an error.
        messages = []
        for line in (result.stdout + b"\n" + result.stderr).decode(errors="replace").splitlines():
            row = next(csv.reader([line], skipinitialspace=True), [])
            if len(row) == self._option.count(",") + 1 and any(map(_BUS_ID.fullmatch, row)):
                self.rows.append(row)
                # A value such as "[GPU is lost]" or "[GPU requires reset]".
                messages += [line] if "[GPU " in line else []
            elif line.strip():
                messages.append(line.strip())
        if result.returncode or messages:
            self.error = {"message": " ".join(messages)[:1000], "exit_status": result.returncode}


def _gpu(index: str, name: str, bus: str, driver: str, total: str, used: str, busy: str, ecc: str) -> Json:
    return {
        "index": int(index),
        "name": name,
        "bus_id": bus,
        "driver": driver,
        "memory_total": _number(total, _MEBIBYTE),
        "memory_used": _number(used, _MEBIBYTE),
        "utilization_percent": _number(busy),
        "uncorrected_ecc_errors": _number(ecc),
        "processes": [],
    }


def _add_thermal_state(
    gpu: Json, celsius: str, clock: str, max_clock: str, hardware: str, software: str
) -> None:
    gpu.update(temperature=_number(celsius), clock_mhz=_number(clock), max_clock_mhz=_number(max_clock))
    gpu["thermal_slowdown"] = "Active" in (hardware, software)


def _add_row_remaps(gpu: Json, pending: str, failed: str) -> None:
    gpu.update(row_remap_pending=pending in ("1", "Yes"), row_remap_failed=failed in ("1", "Yes"))


def _add_process(gpu: Json, pid: str, memory: str) -> None:
    if pid.isdigit():
        gpu["processes"].append({"pid": int(pid), "memory": _number(memory, _MEBIBYTE)})


def _number(text: str, scale: int = 1) -> int | None:
    """Return None for "[N/A]" and other text that stands for an unknown value."""
    return int(text) * scale if text.isdigit() else None
