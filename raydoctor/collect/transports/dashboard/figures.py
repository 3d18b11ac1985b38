"""Convert the dashboard's `/nodes/<id>` reply to the probe's host and process records."""

import re
from calendar import timegm
from collections.abc import Iterator
from datetime import datetime

from raydoctor.probe.protocol import Json
from raydoctor.probe.roles import role_of, session_of

_FIRST_TIME = re.compile(rb"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)")
_ZONE_STEP, _WIDEST_ZONE = 900, 14 * 3600
_MEBIBYTE = 1 << 20


def session_dir(detail: Json) -> str | None:
    return detail.get("raylet", {}).get("sessionDir") or session_of(detail.get("cmdline") or [])


def utc_offset(detail: Json, raylet_log: bytes) -> int | None:
    """Compare the local time on the raylet's first line with the start time of its agent."""
    first, started = _FIRST_TIME.search(raylet_log), (detail.get("agent") or {}).get("createTime")
    if not first or not started:
        return None
    ahead = timegm(datetime.fromisoformat(first[1].decode()).timetuple()) - started
    offset: int = round(ahead / _ZONE_STEP) * _ZONE_STEP
    # A larger difference means that the log was rotated.
    return offset if abs(ahead - offset) < 120 and abs(offset) <= _WIDEST_ZONE else None


def host_figures(detail: Json) -> Json:
    memory = detail.get("mem") or [None, None]
    return {
        "hostname": detail.get("hostname", ""),
        "time": detail.get("now"),
        "boot_time": detail.get("bootTime"),
        "cpu_count": round((detail.get("cpus") or [0])[0]) or None,
        "load": (detail.get("loadAvg") or [[]])[0],
        "memory_total": memory[0],
        "memory_available": memory[1],
        "disks": [
            {"path": path, "total": disk["total"], "free": disk["free"]}
            for path, disk in (detail.get("disk") or {}).items()
            if disk["total"] > 1
        ],
        "gpus": [
            {
                "index": gpu["index"],
                "name": gpu.get("name", ""),
                "memory_total": int(gpu.get("memoryTotal", 0) * _MEBIBYTE),
                "memory_used": int(gpu.get("memoryUsed", 0) * _MEBIBYTE),
            }
            for gpu in detail.get("gpus") or []
        ],
    }


def process_rows(node_id: str, detail: Json) -> Iterator[Json]:
    # Not every dashboard gives the raylet's pid.
    raylet = {**detail.get("raylet", {}), "cmdline": detail.get("cmdline")}
    for process in (raylet, detail.get("agent") or {}, *detail.get("workers", [])):
        argv = [argument for argument in process.get("cmdline") or [] if argument.strip()]
        if process.get("pid") and argv:
            memory = process.get("memoryInfo") or {}
            yield {
                "pid": process["pid"],
                "name": argv[0].rpartition("/")[2][:15],
                "command": " ".join(argv),
                "role": role_of(argv) or "driver",
                "node_id": node_id,
                "started": process.get("createTime") or None,
                "rss": int(memory.get("rss", 0)) or None,
                "shared": int(memory.get("shared", 0)) or None,
                "cpu_percent": process.get("cpuPercent"),
                "descriptors": process.get("numFds"),
            }
