"""Sources: the output of `ray status` and `ray memory`."""

from __future__ import annotations

from .context import Context

# `ray memory` waits far longer than this for a frozen raylet, and then fails.
_SECONDS = 25


def read_status(context: Context) -> None:
    if context.gcs:
        text = _run(context, "status", "--verbose")
    else:
        text = str(context.dashboard().get("/api/cluster_status", {"format": 1})["clusterStatus"])
    context.output.text("ray-status.txt", text)


def read_memory(context: Context) -> None:
    context.output.text("ray-memory.txt", _run(context, "memory"))


def _run(context: Context, command: str, *options: str) -> str:
    arguments = ["-m", "ray.scripts.scripts", command, f"--address={context.cluster['gcs_address']}"]
    return context.interpreter.run([*arguments, *options], context.seconds_left(_SECONDS))
