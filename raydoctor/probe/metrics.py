"""Read the Prometheus endpoint of each Ray node on this host, and keep the series that rules use."""

from __future__ import annotations

import http.client
import re
import time
from contextlib import closing
from typing import Iterator

from . import procfs
from .protocol import Json
from .roles import role_of, session_of
from .sources import Skipped, SourceError

KEPT = re.compile(r"ray_(?:tasks|resources|data_|serve_|train_|object_store_mem|spill|gcs_task_man)")


def read_metrics(cluster: Json, sample_seconds: float, timeout: float) -> str:
    """Return two readings, `sample_seconds` apart, in Prometheus' text format with a time on each line."""
    ports = list(_ports(cluster["session_dir"]))
    if not ports:
        raise Skipped("no Ray node on this host exports metrics")
    second_reading = time.monotonic() + sample_seconds
    lines = [line for port in ports for line in _read(port, timeout)]
    time.sleep(max(second_reading - time.monotonic(), 0))
    return "".join(lines + [line for port in ports for line in _read(port, timeout)])


def _ports(session_dir: str) -> Iterator[int]:
    for argv in map(procfs.arguments, procfs.ids("/proc")):
        if role_of(argv) == "raylet" and session_of(argv) == session_dir:
            # Recent Rays pass 0 here. The agent then picks a port and writes it to a file, or -1 for none.
            chosen = procfs.number(f"{session_dir}/metrics_export_port_{procfs.option(argv, '--node_id')}")
            port = chosen or int(procfs.option(argv, "--metrics_export_port") or 0)
            if port > 0:
                yield port


def _read(port: int, timeout: float) -> list[str]:
    try:
        with closing(http.client.HTTPConnection("localhost", port, timeout=timeout)) as connection:
            connection.request("GET", "/metrics")
            reply = connection.getresponse()
            milliseconds = round(time.time() * 1000)
            lines = (line.decode(errors="replace").rstrip() for line in reply)
            return [f"{line} {milliseconds}\n" for line in lines if KEPT.match(line)]
    except (OSError, http.client.HTTPException) as error:
        raise SourceError(f"the node's metrics endpoint on port {port} did not answer: {error}") from None
