"""What the user asked `collect` for."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Settings:
    address: str | None = None
    session_dir: Path | None = None
    jobs: Sequence[str] = ()
    # Seconds since the epoch. Logs last written before it are left out.
    since: float | None = None
    max_size: int | None = None
    user_logs: bool = True
    # Log lines that hold one of these are the last to be cut.
    literals: Sequence[str] = ()
    timeout: float = 120
    sample: float = 2
    profile: float | None = None
    native: bool = False
    perf: bool = False


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def share(self, fraction: float = 1) -> float:
        """That part of the time that is left, in seconds."""
        return max((self._end - time.monotonic()) * fraction, 0.5)
