"""Read the Prometheus endpoint of each Ray node on this host, and keep the series that rules use."""

from __future__ import annotations

import http.client
import re
import time
from contextlib import closing
from typing import Iterator

from . import procfs
from .context import Context
from .roles import option, role_of, session_of
from .sources import Skipped, SourceError
from .system import system

KEPT = re.compile(
    r"ray_(?:tasks\{.*\} (?!0\.0$)|data_iter_(?:user|total_blocked|time_to_first_batch)_seconds"
    r"|serve_(?:deployment_queued_queries|num_ongoing_requests_at_replicas"
    r'|event_loop_scheduling_latency_ms_(?:count|bucket.*le="500.0")))'
)
# These labels are the same on every line, and make up half of it.
_CONSTANT_LABELS = re.compile(r'(?<=[{,])(?:otel_\w+|SessionName|Version)="[^"]*",')
_TIMEOUT = 10


def read(context: Context) -> None:
    """Write two readings, within the sampling interval, in the Prometheus text format with timestamps."""
    ports = list(_ports(context.cluster["session_dir"]))
    if not ports:
        raise Skipped("no Ray node on this host exports metrics")
    start = time.monotonic()
    lines = [line for port in ports for line in _read(port, context.seconds_left(_TIMEOUT))]
    # `watch` keeps its earlier readings, so it needs only one.
    if "snapshot_interval" not in context.request:
        # End with the CPU sample, so that the collection takes no longer.
        time.sleep(max(context.request["sample"] - 2 * (time.monotonic() - start), 0))
        lines += [line for port in ports for line in _read(port, context.seconds_left(_TIMEOUT))]
    context.output.text("metrics.txt", "".join(lines))


def _ports(session_dir: str) -> Iterator[int]:
    for argv in map(system.arguments, system.pids()):
        if role_of(argv) == "raylet" and session_of(argv) == session_dir:
            # Recent Rays pass 0 here. The agent then picks a port and writes it to a file, or -1 for none.
            chosen = procfs.number(f"{session_dir}/metrics_export_port_{option(argv, '--node_id')}")
            port = chosen or int(option(argv, "--metrics_export_port") or 0)
            if port > 0:
                yield port


def _read(port: int, timeout: float) -> list[str]:
    try:
        with closing(http.client.HTTPConnection("localhost", port, timeout=timeout)) as connection:
            connection.request("GET", "/metrics")
            reply = connection.getresponse()
            milliseconds = round(time.time() * 1000)
            lines = (line.decode(errors="replace").rstrip() for line in reply)
            return [
                f"{_CONSTANT_LABELS.sub('', line)} {milliseconds}\n" for line in lines if KEPT.match(line)
            ]
    except (OSError, http.client.HTTPException) as error:
        raise SourceError(f"the node's metrics endpoint on port {port} did not answer: {error}") from None
