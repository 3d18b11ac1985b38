"""Source: the process table. It is sampled twice, to measure the CPU use of each thread."""

from __future__ import annotations

import json
import time
from typing import Collection, NamedTuple

from ..context import Context
from ..operating_system.process_info import ProcessInfo, ThreadInfo
from ..operating_system.system import all_processes, system
from ..protocol import Json
from ..roles import OTHER_CLUSTER, Role, assign_roles
from ..sources import SourceError

_SETTINGS = ("RAY_", "NCCL_", "CUDA_", "OMP_", "MKL_", "OPENBLAS_", "GLOO_", "TORCH_", "VLLM_", "MALLOC_")
_CREDENTIAL_WORDS = ("TOKEN", "PASSW", "SECRET", "KEY", "CREDENTIAL", "HEADERS")


class _Sample(NamedTuple):
    process: ProcessInfo
    threads: dict[int, ThreadInfo]
    time: float


def read(context: Context) -> list[Json]:
    """Send the process table, and return the rows of the processes that concern Ray."""
    listing = context.result("gpus") or {}
    gpus = listing["gpus"] if listing.get("gpu_pids_are_local") else ()
    holders = {process["pid"] for gpu in gpus for process in gpu["processes"]}
    rows = sample_processes(context.request["sample"], context.cluster["session_dir"], holders)
    if not rows:
        raise SourceError("no process can be read: this host has neither /proc nor psutil")
    for text in details_with_secrets(rows):
        context.output.learn(json.loads(text))
    context.output.json("processes.json", rows)
    return [row for row in rows if "environment" in row]


def sample_processes(seconds: float, session_dir: str, gpu_holders: Collection[int]) -> list[Json]:
    started = time.monotonic()
    first = _sample()
    time.sleep(max(seconds - (time.monotonic() - started), 0))
    second = _sample()

    processes = {pid: sample.process for pid, sample in second.items()}
    argvs = {pid: system.arguments(pid) for pid, process in processes.items() if process.state != "Z"}
    roles = assign_roles(processes, argvs, session_dir, gpu_holders)
    rows = []
    for pid, process in processes.items():
        role = roles.get(pid, Role(""))
        before = first[pid] if pid in first and first[pid].process.started == process.started else None
        row: Json = {"pid": pid, "ppid": process.ppid, "name": process.name, "state": process.state}
        row.update(role=role.name, node_id=role.node_id, started=process.started)
        if process.state == "Z":
            row.update(lasting=bool(before and before.process.state == "Z"), exit_status=process.wait_status)
        else:
            if role.name not in ("", OTHER_CLUSTER):
                row.update(_private_details(pid, argvs[pid]))
            elif pid == 1:
                row["command"] = " ".join(argvs[pid])
            row.update(_usage(before, second[pid]))
        rows.append(row)
    return rows


def details_with_secrets(rows: list[Json]) -> set[str]:
    """Return whole environments and some arguments as JSON. They are searched for secrets, never stored."""
    details: list[Json] = []
    for pid in (row["pid"] for row in rows if "environment" in row):
        details.append({"environment": system.environment(pid)})
        # A row's `command` does not show where an argument with a space in it ends.
        arguments = system.arguments(pid)
        if any(" " in argument for argument in arguments[1:]):
            details.append({"arguments": arguments})
    return set(map(json.dumps, details))


def _sample() -> dict[int, _Sample]:
    samples = {}
    for pid, process in all_processes().items():
        threads = {} if process.state == "Z" else system.threads(pid, process.thread_count)
        samples[pid] = _Sample(process, threads, time.monotonic())
    return samples


def _usage(before: _Sample | None, after: _Sample) -> Json:
    def percent(seconds: float) -> float:
        return round(100 * max(seconds, 0) / max(after.time - before.time, 0.01), 1) if before else 0

    threads: list[Json] = []
    for tid, now in after.threads.items():
        earlier = (before and before.threads.get(tid)) or ThreadInfo(now.name, 0)
        row = {"tid": tid, "name": now.name, "cpu_seconds": [round(earlier.ran, 2), round(now.ran, 2)]}
        row["cpu_percent"] = percent(now.ran - earlier.ran)
        if before and now.ran > earlier.ran and not row["cpu_percent"]:
            row["woke"] = True
        waiting = min(percent(now.waited - earlier.waited), 100)
        threads.append({**row, "waiting_percent": waiting} if waiting >= 1 else row)
    cpu_percent = round(sum(thread["cpu_percent"] for thread in threads), 1)
    if before and not threads:
        cpu_percent = percent(after.process.cpu_seconds - before.process.cpu_seconds)
    return {
        "rss": after.process.rss,
        "cpu_percent": cpu_percent if before else None,
        "thread_count": after.process.thread_count,
        "threads": threads,
    }


def _private_details(pid: int, argv: list[str]) -> Json:
    """Return the fields that are kept only for processes that concern Ray."""
    return {
        "command": " ".join(argv).strip(),
        "shared": system.shared_memory(pid),
        "peak_rss": system.peak_rss(pid),
        "descriptors": system.descriptor_count(pid),
        "limits": system.limits(pid),
        "environment": {name: value for name, value in system.environment(pid).items() if _is_setting(name)},
    }


def _is_setting(name: str) -> bool:
    is_known = name.startswith(_SETTINGS) or name in ("RANK", "WORLD_SIZE")
    return is_known and not any(word in name.upper() for word in _CREDENTIAL_WORDS)
