"""What the user asked `collect` for."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Via = Literal["auto", "local", "ray", "dashboard", "kubernetes", "ssh"]
# Hosts that are read at a time.
CONCURRENCY = 32
# Timers overflow on a longer one.
_LONGEST_WAIT = 7 * 86400


@dataclass(frozen=True, kw_only=True)
class Access:
    """Which cluster, and the ways to it."""

    address: str | None = None
    via: Via = "auto"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_cert: Path | None = None
    cluster: str | None = None
    namespace: str | None = None
    context: str | None = None
    hosts: Sequence[str] = ()
    # Runs in place of ssh; `{host}` stands for the host.
    exec_template: str | None = None

    @property
    def on_kubernetes(self) -> bool:
        return self.via == "kubernetes" or bool(self.cluster or self.namespace or self.context)

    @property
    def dashboard_url(self) -> str | None:
        address = self._address()
        return address if address and "://" in address else None

    @property
    def gcs_address(self) -> str | None:
        return None if self.dashboard_url else self._address()

    def _address(self) -> str | None:
        address = self.address
        # The variables may well be about another cluster than the one that the options name.
        if not address and not self.hosts and not self.on_kubernetes:
            over_http = self.via in ("auto", "dashboard")
            address = os.environ.get("RAY_API_SERVER_ADDRESS") if over_http else None
            address = address or os.environ.get("RAY_ADDRESS")
            if address and "://" in address and not over_http:
                return None
        return None if address in ("auto", "local") else address


@dataclass(frozen=True, kw_only=True)
class Settings:
    access: Access = field(default_factory=Access)
    session_dir: Path | None = None
    nodes: Sequence[str] = ()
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
    # False never starts a driver or a task.
    schedule: bool = True
    wake_idle: bool = False


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + min(seconds, _LONGEST_WAIT)

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def share(self, fraction: float = 1) -> float:
        """That part of the time that is left, in seconds."""
        return max((self._end - time.monotonic()) * fraction, 0)

    def part(self, fraction: float) -> "Deadline":
        """The deadline of a phase that may take that part of the time that is left."""
        return Deadline(self.share(fraction))
