"""The options of a collection, and its deadline."""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from raydoctor.collect.connectors.registry import AUTO, CONNECTORS, traits
from raydoctor.errors import RaydoctorError

DASHBOARD_PORT = 8265
_GCS_ADDRESS = re.compile(r"([\w.-]+|\[[\w:]+\]):(\d{1,5})")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~\t]*")
# Timers overflow on a longer wait.
_LONGEST_WAIT = 7 * 86400
# The fields of `Access` that select a connector, each with its option and that connector's name.
_SELECTORS = {
    "hosts": ("--host", "ssh"),
    "exec_template": ("--exec", "ssh"),
    "cluster": ("--cluster", "kubernetes"),
    "namespace": ("--namespace", "kubernetes"),
    "context": ("--context", "kubernetes"),
}


@dataclass(frozen=True, kw_only=True)
class Access:
    """Which cluster to collect, and how to reach it. Options that contradict each other raise an error."""

    address: str | None = None
    via: str = AUTO
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_cert: Path | None = None
    cluster: str | None = None
    namespace: str | None = None
    context: str | None = None
    hosts: Sequence[str] = ()
    # A command to run in place of ssh. `{host}` stands for the host.
    exec_template: str | None = None

    def __post_init__(self) -> None:
        if self.via != AUTO and self.via not in CONNECTORS:
            raise RaydoctorError(
                f"--via cannot be {self.via!r}. Give one of: {AUTO}, {', '.join(CONNECTORS)}."
            )
        (first_option, selected), *others = self._selections()
        for option, name in others:
            if name != selected:
                raise RaydoctorError(f"{option} is for --via {name}, and cannot go with {first_option}.")
        if self.address and "://" in self.address and traits(self.via).needs_gcs:
            raise RaydoctorError(f"--via {self.via} needs the GCS's HOST:PORT as --address, not a URL.")
        if self.ca_cert and not self.ca_cert.is_file():
            raise RaydoctorError(f"--ca-cert {self.ca_cert} is not a file.")

    @property
    def selected(self) -> str:
        """The connector that --via or another option selects, else "auto"."""
        return self._selections()[0][1]

    @property
    def names_cluster(self) -> bool:
        """True if the options choose a platform's cluster, which need not be one that runs here."""
        return traits(self.selected).names_cluster

    @property
    def batch_scheduler(self) -> str | None:
        """The value of --via for the batch job that raydoctor runs in, unless an option selects another."""
        inside = (name for name, via in CONNECTORS.items() if os.environ.get(via.job_variable))
        return next((name for name in inside if self.selected in (AUTO, name)), None)

    @property
    def dashboard_url(self) -> str | None:
        address = self._address()
        return address if address and "://" in address else None

    @property
    def gcs_address(self) -> str | None:
        address = None if self.dashboard_url else self._address()
        if address and not _GCS_ADDRESS.fullmatch(address):
            raise RaydoctorError(
                "Cannot read the address. Give the GCS as HOST:PORT, or the dashboard's URL."
            )
        return address

    def _selections(self) -> list[tuple[str, str]]:
        explicit = [] if self.via == AUTO else [(f"--via {self.via}", self.via)]
        return explicit + [each for name, each in _SELECTORS.items() if getattr(self, name)] or [("", AUTO)]

    def _address(self) -> str | None:
        address = self.address
        # Ray's variables may be about another cluster than the one that the options name.
        if not (address or self.hosts or self.names_cluster):
            over_http = traits(self.via).uses_http
            address = os.environ.get("RAY_API_SERVER_ADDRESS") if over_http else None
            address = address or os.environ.get("RAY_ADDRESS")
            if address and "://" in address and not over_http:
                return None
        return None if address in ("auto", "local") else address


def parse_access(*, headers: Sequence[str] = (), hosts: Sequence[str] = (), **fields: Any) -> Access:
    """Build an `Access` from options as a user gives them. Each header is a "Name: value" string."""
    return Access(headers=_parse_headers(headers), hosts=list(dict.fromkeys(hosts)), **fields)


def _parse_headers(options: Sequence[str]) -> dict[str, str]:
    """Merge RAY_JOB_HEADERS with --header. Errors quote nothing, since a header is usually a credential."""
    try:
        inherited = dict(json.loads(os.environ.get("RAY_JOB_HEADERS") or "{}"))
    except (TypeError, ValueError):
        raise RaydoctorError("RAY_JOB_HEADERS is not a JSON object.") from None
    headers = {}
    for line in [*(f"{name}: {value}" for name, value in inherited.items()), *options]:
        name, colon, value = line.partition(":")
        if not (colon and _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise RaydoctorError("Cannot read a header. Give --header 'Name: value', on one line of ASCII.")
        headers[name.title()] = value.strip()
    return headers


@dataclass(frozen=True, kw_only=True)
class Settings:
    access: Access = field(default_factory=Access)
    # Read only the logs in this folder, and contact no cluster.
    session_dir: Path | None = None
    # The name or folder of the session to collect, running or not. Other sessions are ignored.
    session: str | None = None
    # The folders of sessions that the same command started before that one. Only their logs are read.
    earlier_sessions: Sequence[str] = ()
    nodes: Sequence[str] = ()
    jobs: Sequence[str] = ()
    # Seconds since the epoch. Logs last written before it are left out.
    since: float | None = None
    max_size: int | None = None
    user_logs: bool = True
    # If False, a Slurm job's output files are left out, because the caller already has that output.
    job_output: bool = True
    # Log lines that hold one of these are the last to be cut.
    literals: Sequence[str] = ()
    # Custom rules, for the bundle's own diagnosis. `literals` has their anchors too.
    rules_dir: Path | None = None
    timeout: float = 120
    sample: float = 2
    profile: float | None = None
    native: bool = False
    perf: bool = False
    # If False, the collection never starts a Ray driver or task.
    schedule: bool = True
    wake_idle: bool = False
    # The names of the only sources to read. If empty, those of `collect` are read.
    sources: Sequence[str] = ()

    @property
    def temp_dirs(self) -> list[str]:
        """Folders in which to look for sessions, besides Ray's default one."""
        return (
            [os.path.dirname(self.session)] if self.session and PurePath(self.session).is_absolute() else []
        )


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + min(seconds, _LONGEST_WAIT)

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def share(self, fraction: float = 1) -> float:
        """Return this fraction of the time that is left, in seconds."""
        return max((self._end - time.monotonic()) * fraction, 0)

    def part(self, fraction: float) -> "Deadline":
        """Return the deadline of a phase that may take this fraction of the time that is left."""
        return Deadline(self.share(fraction))
