"""Sources: the output of `ray status` and `ray memory`."""

from __future__ import annotations

from contextlib import suppress

from ..context import Context
from ..sources import Skipped
from .gcs import RAY_MEGABYTES

# `ray memory` waits far longer than this for a frozen raylet, and then fails.
_SECONDS = 25


def read_status(context: Context) -> None:
    """Run `ray status --verbose`. Without the GCS or enough memory, take the dashboard's shorter text."""
    status = None
    with suppress(Skipped):
        if context.gcs:
            context.memory.reserve(RAY_MEGABYTES)
            status = _run(context, "status", "--verbose")
    status = status or context.dashboard().get("/api/cluster_status", {"format": 1})["clusterStatus"] or ""
    # Without a status, the text may still hold the autoscaler's error.
    context.output.text("ray-status.txt", status)
    if not status or status.lstrip().startswith("No cluster status"):
        raise Skipped("the autoscaler has not reported a status")


def read_memory(context: Context) -> None:
    context.output.text("ray-memory.txt", _run(context, "memory"))


def _run(context: Context, command: str, *options: str) -> str:
    arguments = ["-m", "ray.scripts.scripts", command, f"--address={context.cluster['gcs_address']}"]
    return context.interpreter.run([*arguments, *options], context.seconds_left(_SECONDS))
