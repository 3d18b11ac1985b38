"""The logs that hold secrets next to their names: configs, runtime environments and command lines."""

from __future__ import annotations

from typing import Iterator

from ..protocol import Json

# Only the start of these logs is searched. It has the host's name or the job's command line.
_OPENINGS = {"raylet.": 16 << 10, "job-driver-": 4 << 10}

# The bytes to search, by the start of the file's name. The kinds with many files come last.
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
SECRET_LOG_PREFIXES = tuple(_LENGTHS)


def opening_length(name: str) -> int | None:
    """Return how many bytes to search, if this log has secrets only at its start."""
    return next((length for prefix, length in _OPENINGS.items() if name.startswith(prefix)), None)


def logs_with_secrets(logs: list[Json]) -> Iterator[tuple[Json, int]]:
    """Yield the logs of a listing that are searched for secrets, with the bytes to read from each."""
    for prefix, length in _LENGTHS.items():
        for log in logs:
            if log["name"].rpartition("/")[2].startswith(prefix):
                yield log, length
