"""Sources: the output of `ray status` and `ray memory`."""

from __future__ import annotations

from contextlib import suppress

from .context import Context
from .gcs import RAY_MEGABYTES
from .sources import Skipped

# `ray memory` waits far longer than this for a frozen raylet, and then fails.
_SECONDS = 25


def read_status(context: Context) -> None:
    """Run `ray status --verbose`. Without the GCS or enough memory, take the dashboard's shorter text."""
    with suppress(Skipped):
        if context.gcs:
            context.memory.reserve(RAY_MEGABYTES)
            context.output.text("ray-status.txt", _run(context, "status", "--verbose"))
            return
    status = context.dashboard().get("/api/cluster_status", {"format": 1})
    context.output.text("ray-status.txt", str(status["clusterStatus"]))


def read_memory(context: Context) -> None:
    context.output.text("ray-memory.txt", _run(context, "memory"))


def _run(context: Context, command: str, *options: str) -> str:
    arguments = ["-m", "ray.scripts.scripts", command, f"--address={context.cluster['gcs_address']}"]
    return context.interpreter.run([*arguments, *options], context.seconds_left(_SECONDS))
