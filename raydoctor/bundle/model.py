"""A bundle and its files, as readers and importers pass them to analysis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from raydoctor.bundle.manifest import Manifest

MANIFEST = "manifest.json"
REPORT = "report.md"
# A Slurm job's record, and the start of the paths of its output files.
SLURM_JOB, SLURM_OUTPUT = "cluster/slurm-job.json", "text/slurm-"


@dataclass(frozen=True, eq=False)
class Member:
    """One file. `path` is its place in the bundle layout, whatever the input looked like."""

    path: str
    size: int
    # Streams the content. Raises `OSError` where the member is damaged.
    chunks: Callable[[], Iterator[bytes]]
    # Its path in a foreign input, where that differs.
    origin: str = ""

    @property
    def cited_as(self) -> str:
        return self.origin or self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def host(self) -> str | None:
        parts = self.path.split("/", 2)
        return parts[1] if parts[0] == "hosts" and len(parts) == 3 else None

    @property
    def area(self) -> str:
        """The first folder or file below the host (`logs`, `stacks`), else below the root (`cluster`)."""
        return self.path.split("/")[2 if self.host else 0]

    @property
    def is_pasted(self) -> bool:
        """Text of unknown origin: any mix of logs, command output and prose."""
        return self.area == "text"

    @property
    def is_log(self) -> bool:
        if self.area == "kubernetes":
            return self.path.endswith(".log")
        return self.area in ("logs", "previous-logs", "kernel.log", "text")

    def read(self) -> bytes:
        return b"".join(self.chunks())


@dataclass
class Bundle:
    manifest: Manifest
    members: list[Member] = field(default_factory=list)
    # Text that is no part of the input's content, but may name its secrets, such as a notebook's source.
    secret_sources: list[str] = field(default_factory=list, repr=False)

    @cached_property
    def _by_path(self) -> dict[str, Member]:
        return {member.path: member for member in self.members}

    def get(self, path: str) -> Member | None:
        return self._by_path.get(path)
