"""manifest.json: what a bundle holds, where it came from, and what is missing from it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

FORMAT = 1

Status = Literal["ok", "partial", "failed", "timeout", "skipped"]


class HostEntry(Struct, kw_only=True):
    """A machine or pod. Its files are under `hosts/<name>/`."""

    name: str
    via: str | None = None
    addresses: list[str] = []
    node_ids: list[str] = []
    # Seconds east of UTC. Ray's logs are in local time and name no zone.
    utc_offset: int | None = None
    # Seconds by which the host's clock is ahead of the collector's, give or take `clock_error`.
    clock_offset: float | None = None
    clock_error: float | None = None
    session_dir: str | None = None
    previous_session_dir: str | None = None


class Outcome(Struct, kw_only=True):
    """The result of reading one source. Any status but "ok" is a gap in the report."""

    source: str
    status: Status
    host: str | None = None
    reason: str = ""
    seconds: float = 0.0


class Cut(Struct, kw_only=True, omit_defaults=True):
    """Lines or table rows that a file no longer holds. A null count is unknown."""

    unit: Literal["lines", "rows"]
    count: int | None
    first_line: int | None = None
    reason: str = ""


class FileEntry(Struct, kw_only=True, omit_defaults=True):
    path: str
    size: int
    original_size: int | None = None
    # Seconds since the epoch, on the host's clock.
    modified: float | None = None
    cuts: list[Cut] = []


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    tool_version: str = ""
    ray_version: str | None = None
    python_version: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    # Whether any of the cluster's processes were running.
    live: bool = False
    session: str | None = None
    gcs_address: str | None = None
    hosts: list[HostEntry] = []
    sources: list[Outcome] = []
    files: list[FileEntry] = []
    # How many values of each kind the writer masked.
    masked: dict[str, int] = {}
    anonymized: bool = False
