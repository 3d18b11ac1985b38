"""The logs in which secrets are spelled out: the cluster's config, runtime environments, command lines."""

from __future__ import annotations

from typing import Iterator

from .protocol import Json

# These begin with the host's name and the job's command line. The rest has no end, and teaches little.
_OPENINGS = {"raylet.": 16 << 10, "job-driver-": 4 << 10}

# The start of each name, and how much of such a file a node sends. Those of which there are many come last.
_LENGTHS = {
    "monitor.": 128 << 10,
    "runtime_env_agent.": 4 << 20,
    "event_EXPORT_DRIVER_JOB": 1 << 20,
    "event_EXPORT_SUBMISSION_JOB": 1 << 20,
    "event_JOBS": 128 << 10,
    "ray_client_server": 128 << 10,
    "raylet.": _OPENINGS["raylet."],
    "runtime_env_setup-": 128 << 10,
    **_OPENINGS,
}
TELLTALES = tuple(_LENGTHS)


def opening_length(name: str) -> int | None:
    """How many bytes to learn from, of a log that is telling only at its start."""
    return next((length for prefix, length in _OPENINGS.items() if name.startswith(prefix)), None)


def logs_with_secrets(logs: list[Json]) -> Iterator[tuple[Json, int]]:
    """The logs of a listing to learn secrets from, and how many bytes of each."""
    for prefix, length in _LENGTHS.items():
        for log in logs:
            if log["name"].rpartition("/")[2].startswith(prefix):
                yield log, length
