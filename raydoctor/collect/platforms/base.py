"""The interface to what a platform, such as Kubernetes or Slurm, records about a cluster."""

from collections.abc import Sequence
from typing import Protocol

from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.settings import Deadline
from raydoctor.probe.protocol import Json
from raydoctor.redact.redactor import Redactor


class Platform(Protocol):
    """A connector that finds such records adds them to `Connections.platforms`."""

    name: str

    def may_own(self, cluster: Json) -> bool:
        """Return False for a Ray session, as the probe describes it, that must not be the default choice."""
        return True

    def describe(self) -> list[str]:
        """Return the lines that `--dry-run` prints."""

    def read(self, deadline: Deadline, redactor: Redactor) -> None:
        """Read the records, and show the redactor their secrets. Runs on its own thread."""

    def store(self, writer: BundleWriter) -> None:
        """Write the tables."""

    @property
    def log_size(self) -> int:
        """The bytes of logs that `read` found, which decides their share of the size cap."""

    def store_logs(self, budget: int | None, literals: Sequence[str], writer: BundleWriter) -> None:
        """Write those logs, cut to `budget` compressed bytes."""
