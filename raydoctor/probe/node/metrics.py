"""Read the Prometheus endpoint of each Ray node on this host, and keep the series that rules use."""

from __future__ import annotations

import re
import time
from typing import Iterator

from ..context import Context
from ..operating_system import procfs
from ..operating_system.system import system
from ..roles import option, role_of, session_of
from ..sources import Partial, Skipped, SourceError
from ..state.dashboard import plain_http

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
    readings = [_read(context, port) for port in ports]
    # `watch` keeps its earlier readings, so it needs only one.
    if "snapshot_interval" not in context.request:
        # End with the CPU sample, so that the collection takes no longer.
        time.sleep(max(context.request["sample"] - 2 * (time.monotonic() - start), 0))
        readings += [_read(context, port) for port in ports]
    context.output.text("metrics.txt", "".join(filter(None, readings)))
    if None in readings[-len(ports) :]:
        raise Partial("the node's agent has exported none of Ray's metrics yet")


def _ports(session_dir: str) -> Iterator[int]:
    for argv in map(system.arguments, system.pids()):
        if role_of(argv) == "raylet" and session_of(argv) == session_dir:
            # Recent Rays pass 0 here. The agent then picks a port and writes it to a file, or -1 for none.
            chosen = procfs.number(f"{session_dir}/metrics_export_port_{option(argv, '--node_id')}")
            port = chosen or int(option(argv, "--metrics_export_port") or 0)
            if port > 0:
                yield port


def _read(context: Context, port: int) -> str | None:
    """Return the kept series with the time of this reading, or None if the node exports none of Ray's."""
    fetch = plain_http(f"localhost:{port}", context.interpreter.token, "the metrics endpoint")
    status, body = fetch("/metrics", context.seconds_left(_TIMEOUT))
    if status != 200:
        hint = "; set RAY_AUTH_TOKEN to the cluster's token" if status in (401, 403) else ""
        raise SourceError(f"the metrics endpoint on port {port} answered HTTP {status}{hint}")
    if b"\nray_" not in body:
        return None
    milliseconds = round(time.time() * 1000)
    lines = filter(KEPT.match, body.decode(errors="replace").splitlines())
    return "".join(f"{_CONSTANT_LABELS.sub('', line)} {milliseconds}\n" for line in lines)
