"""The process table, sampled twice so that CPU time can be put down to threads."""

from __future__ import annotations

import json
import os
import time
from typing import Collection, NamedTuple

from . import procfs
from .context import Context
from .protocol import Json
from .roles import OTHER_CLUSTER, Role, assign_roles

_SETTINGS = ("RAY_", "NCCL_", "CUDA_", "OMP_", "MKL_", "OPENBLAS_", "GLOO_", "TORCH_", "VLLM_", "MALLOC_")
_CREDENTIAL_WORDS = ("TOKEN", "PASSW", "SECRET", "KEY", "CREDENTIAL", "HEADERS")
_LIMITS = {"Max open files": "open_files", "Max processes": "processes"}


class _Thread(NamedTuple):
    name: str
    ran: float
    waited: float


class _Sample(NamedTuple):
    time: float
    threads: dict[int, _Thread]


def read(context: Context) -> list[Json]:
    """Send the process table, and return the rows of the processes that concern Ray."""
    holders = {process["pid"] for gpu in context.result("gpus") or () for process in gpu["processes"]}
    rows = sample_processes(context.request["sample"], context.cluster["session_dir"], holders)
    for text in secret_bearing_details(rows):
        context.output.learn(json.loads(text))
    context.output.json("processes.json", rows)
    return [row for row in rows if "environment" in row]


def sample_processes(seconds: float, session_dir: str, gpu_holders: Collection[int]) -> list[Json]:
    started = time.monotonic()
    first = procfs.all_stats()
    before = {pid: _threads(pid, stat) for pid, stat in first.items() if stat.state != "Z"}
    time.sleep(max(seconds - (time.monotonic() - started), 0))
    stats = procfs.all_stats()
    after = {pid: _threads(pid, stat) for pid, stat in stats.items() if stat.state != "Z"}

    argvs = {pid: procfs.arguments(pid) for pid in after}
    roles = assign_roles(stats, argvs, session_dir, gpu_holders)
    booted = procfs.boot_time()
    rows = []
    for pid, stat in stats.items():
        role = roles.get(pid, Role(""))
        seen_before = pid in first and first[pid].start_ticks == stat.start_ticks
        row: Json = {"pid": pid, "ppid": stat.ppid, "name": stat.name, "state": stat.state}
        row.update(role=role.name, node_id=role.node_id, started=procfs.start_time(stat, booted))
        if stat.state == "Z":
            row.update(lasting=seen_before and first[pid].state == "Z", exit_status=stat.wait_status)
        else:
            if role.name not in ("", OTHER_CLUSTER):
                row.update(_private_details(pid, argvs[pid]))
            elif pid == 1:
                row["command"] = " ".join(argvs[pid])
            row.update(_usage(stat, before.get(pid) if seen_before else None, after[pid]))
        rows.append(row)
    return rows


def secret_bearing_details(rows: list[Json]) -> set[str]:
    """Return whole environments and some arguments as JSON. They are searched for secrets, never stored."""
    details: list[Json] = []
    for pid in (row["pid"] for row in rows if "environment" in row):
        details.append({"environment": procfs.environment(pid)})
        # A row's `command` does not show where an argument with a space in it ends.
        arguments = procfs.arguments(pid)
        if any(" " in argument for argument in arguments[1:]):
            details.append({"arguments": arguments})
    return set(map(json.dumps, details))


def _threads(pid: int, stat: procfs.Stat) -> _Sample:
    threads = {}
    for tid in [pid] if stat.thread_count == 1 else procfs.ids(f"/proc/{pid}/task"):
        folder = f"/proc/{pid}/task/{tid}"
        found = procfs.stat(folder)
        if found:
            ran, waited = procfs.scheduling(folder) or (found.cpu_ticks / procfs.TICKS_PER_SECOND, 0)
            threads[tid] = _Thread(found.name, ran, waited)
    return _Sample(time.monotonic(), threads)


def _usage(stat: procfs.Stat, before: _Sample | None, after: _Sample) -> Json:
    def percent(seconds: float) -> float:
        return round(100 * max(seconds, 0) / max(after.time - before.time, 0.01), 1) if before else 0

    threads: list[Json] = []
    for tid, now in after.threads.items():
        earlier = (before and before.threads.get(tid)) or _Thread(now.name, 0, 0)
        row = {"tid": tid, "name": now.name, "cpu_seconds": [round(earlier.ran, 2), round(now.ran, 2)]}
        row["cpu_percent"] = percent(now.ran - earlier.ran)
        waiting = min(percent(now.waited - earlier.waited), 100)
        threads.append({**row, "waiting_percent": waiting} if waiting >= 1 else row)
    return {
        "rss": stat.rss_pages * os.sysconf("SC_PAGE_SIZE"),
        "cpu_percent": round(sum(thread["cpu_percent"] for thread in threads), 1) if before else None,
        "thread_count": stat.thread_count,
        "threads": threads,
    }


def _private_details(pid: int, argv: list[str]) -> Json:
    """What is kept only for processes that concern Ray."""
    pages = procfs.read(f"/proc/{pid}/statm").split()
    limits = {}
    for line in procfs.read(f"/proc/{pid}/limits").splitlines():
        name, soft = line[:26].strip(), line[26:47].strip()
        if name in _LIMITS and soft.isdigit():
            limits[_LIMITS[name]] = int(soft)
    return {
        "command": " ".join(argv).strip(),
        "shared": int(pages[2]) * os.sysconf("SC_PAGE_SIZE") if len(pages) > 2 else None,
        "descriptors": len(procfs.ids(f"/proc/{pid}/fd")) or None,
        "limits": limits,
        "environment": {name: value for name, value in procfs.environment(pid).items() if _is_setting(name)},
    }


def _is_setting(name: str) -> bool:
    return name.startswith(_SETTINGS) and not any(word in name.upper() for word in _CREDENTIAL_WORDS)
