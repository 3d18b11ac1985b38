"""The logs in which secrets are spelled out: the cluster's config, runtime environments, command lines."""

from __future__ import annotations

from typing import Iterator

from .protocol import Json

# It begins with the job's command line; the rest is the job's own output, without end.
DRIVER_LOG, DRIVER_HEAD_BYTES = "job-driver-", 4 << 10

# The start of each name, and how much of such a file a node sends. Those of which there are many come last.
_LENGTHS = {
    "monitor.": 128 << 10,
    "runtime_env_agent.": 4 << 20,
    "event_EXPORT_DRIVER_JOB": 1 << 20,
    "event_EXPORT_SUBMISSION_JOB": 1 << 20,
    "event_JOBS": 128 << 10,
    "ray_client_server": 128 << 10,
    "runtime_env_setup-": 128 << 10,
    DRIVER_LOG: DRIVER_HEAD_BYTES,
}
TELLTALES = tuple(_LENGTHS)


def telltales(logs: list[Json]) -> Iterator[tuple[Json, int]]:
    """The logs of a listing to learn secrets from, and how many bytes of each."""
    for prefix, length in _LENGTHS.items():
        for log in logs:
            if log["name"].rpartition("/")[2].startswith(prefix):
                yield log, length
