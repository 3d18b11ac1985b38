"""A run, and the registry of the functions that find runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from raydoctor.facts.base import Facts
from raydoctor.logs.evidence import Evidence

Outcome = Literal["succeeded", "failed", "stopped", "running", "unknown"]


class Ending(Enum):
    """How a run ended. When sources disagree, the later member is believed."""

    UNKNOWN = auto()
    RUNNING = auto()
    SUCCESS = auto()
    FAILURE = auto()
    EXIT_CODE = auto()
    EXCEPTION = auto()
    SIGNAL = auto()
    NEVER_STARTED = auto()
    INTERRUPTED = auto()
    CANCELLED = auto()
    NODE_FAILURE = auto()
    PREEMPTED = auto()
    OUT_OF_MEMORY = auto()
    TIME_LIMIT = auto()

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES.get(self, "failed")


_OUTCOMES: dict[Ending, Outcome] = {
    Ending.UNKNOWN: "unknown",
    Ending.RUNNING: "running",
    Ending.SUCCESS: "succeeded",
    Ending.INTERRUPTED: "stopped",
    Ending.CANCELLED: "stopped",
}


class RunKind(Enum):
    """What was run. The value is how a report names it."""

    JOB = "Job"
    DRIVER = "Driver"
    RAY_JOB = "RayJob"
    SLURM_JOB = "Slurm job"
    COMMAND = "Command"
    PROGRAM = "Program"


@dataclass(kw_only=True, eq=False)
class Run:
    """What one source says of a run. Runs that share an id are merged."""

    name: str
    kind: RunKind
    ending: Ending = Ending.UNKNOWN
    # Ray's job id, the submission id, a RayJob's name: whatever a finding's "job" subject may hold.
    ids: set[str] = field(default_factory=set)
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    signal: str | None = None
    # Such as "step 212 of 435".
    progress: str | None = None
    # The lines or records that show how it ended.
    evidence: list[Evidence] = field(default_factory=list)


RunSource = Callable[[Facts], Iterable[Run]]
RUN_SOURCES: list[RunSource] = []


def run_source(function: RunSource) -> RunSource:
    """Register a function that finds runs. It must be in `facts/runs/`, and may raise `Missing`."""
    RUN_SOURCES.append(function)
    return function
