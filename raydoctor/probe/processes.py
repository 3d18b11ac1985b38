"""The process table, sampled twice so that CPU time can be put down to threads."""

from __future__ import annotations

import json
import os
import time
from typing import Collection, NamedTuple

from . import procfs
from .protocol import Json
from .roles import OTHER_CLUSTER, Role, assign_roles

_SETTINGS = ("RAY_", "NCCL_", "CUDA_", "OMP_", "MKL_", "OPENBLAS_", "GLOO_", "TORCH_", "VLLM_", "MALLOC_")
_CREDENTIAL_WORDS = ("TOKEN", "PASSW", "SECRET", "KEY", "CREDENTIAL", "HEADERS")
_LIMITS = {"Max open files": "open_files", "Max processes": "processes"}


class _Sample(NamedTuple):
    time: float
    threads: dict[int, procfs.Stat]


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


def telling_details(rows: list[Json]) -> set[str]:
    """JSON that is sent only to teach its secrets: whole environments, and some arguments."""
    details: list[Json] = []
    for pid in (row["pid"] for row in rows if "environment" in row):
        details.append({"environment": procfs.environment(pid)})
        # A row's `command` does not show where an argument with a space in it ends.
        arguments = procfs.arguments(pid)
        if any(" " in argument for argument in arguments[1:]):
            details.append({"arguments": arguments})
    return set(map(json.dumps, details))


def _threads(pid: int, stat: procfs.Stat) -> _Sample:
    if stat.thread_count == 1:
        threads = [(pid, procfs.stat(f"/proc/{pid}/task/{pid}"))]
    else:
        threads = [(tid, procfs.stat(f"/proc/{pid}/task/{tid}")) for tid in procfs.ids(f"/proc/{pid}/task")]
    return _Sample(time.monotonic(), {tid: found for tid, found in threads if found})


def _usage(stat: procfs.Stat, before: _Sample | None, after: _Sample) -> Json:
    threads: list[Json] = []
    for tid, thread in after.threads.items():
        earlier = before.threads.get(tid) if before else None
        samples = [
            ticks / procfs.TICKS_PER_SECOND
            for ticks in (earlier.cpu_ticks if earlier else 0, thread.cpu_ticks)
        ]
        share = (samples[1] - samples[0]) / max(after.time - before.time, 0.01) if before else 0
        threads.append(
            {"tid": tid, "name": thread.name, "cpu_seconds": samples, "cpu_percent": round(100 * share, 1)}
        )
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
