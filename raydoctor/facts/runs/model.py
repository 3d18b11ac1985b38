"""A run, and the registry of the functions that find runs."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.logs.evidence import Evidence, Position
from raydoctor.parsers.run_events import signal_of
from raydoctor.parsers.tune_status import Trials
from raydoctor.phrases import shorten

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
    ALL_TRIALS_FAILED = auto()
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
_PHRASES = {
    Ending.RUNNING: "is running",
    Ending.SUCCESS: "succeeded",
    Ending.EXIT_CODE: "failed with exit code {code}",
    Ending.SIGNAL: "was killed by {signal}",
    Ending.ALL_TRIALS_FAILED: "failed in every trial",
    Ending.NEVER_STARTED: "failed to start",
    Ending.INTERRUPTED: "was stopped with Ctrl-C",
    Ending.CANCELLED: "was cancelled",
    Ending.NODE_FAILURE: "failed because a node failed",
    Ending.PREEMPTED: "was preempted",
    Ending.OUT_OF_MEMORY: "was killed for exceeding its memory limit",
    Ending.TIME_LIMIT: "was killed at its time limit",
}


class RunKind(Enum):
    """What was run. The value is how a report names it. A merged run takes the earliest member's name."""

    RAY_JOB = "RayJob"
    JOB = "Job"
    SLURM_JOB = "Slurm job"
    COMMAND = "Command"
    DRIVER = "Driver"
    PROGRAM = "Run"


class Output(Struct, kw_only=True):
    """The part of a file that holds a run's own output."""

    file: str
    start: Position
    # Where the next run begins, if one does.
    end: Position | None = None
    # It does not show the run's start, so someone probably chose these lines.
    is_excerpt: bool = False
    # Where it connected to Ray.
    connected: Position | None = None
    # Each place at which the run reached a new step or epoch.
    advances: list[Position] = []
    # Where the run began to end.
    ending: Position | None = None
    last_line: Evidence | None = None
    last_text: str = ""
    last_time: float | None = None

    def holds(self, file: str, position: Position) -> bool:
        return file == self.file and self.start <= position and (self.end is None or position < self.end)

    def went_on_after(self, position: Position) -> bool:
        # One step is not enough, since Ray relays workers' lines late.
        return len(self.advances) > 1 and self.advances[-2] > position


class Run(Struct, kw_only=True, eq=False):
    """What one source says of a run. Runs that share an id are merged."""

    name: str
    kind: RunKind
    # The input has no other run.
    is_alone: bool = False
    ending: Ending = Ending.UNKNOWN
    # Ray's job id, the submission id, a RayJob's name: whatever a finding's "job" subject may hold.
    ids: set[str] = set()
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    signal: str | None = None
    # What a record or the output's last line gives as the reason for its state.
    message: str | None = None
    # False while it is queued or its cluster is being made.
    has_started: bool = True
    # `raydoctor run` started it, so the report is about this run.
    is_watched: bool = False
    # When one of its tasks last finished.
    last_active: float | None = None
    # Such as "step 212 of 435".
    progress: str | None = None
    # The lines or records that show how it ended.
    evidence: list[Evidence] = []
    # The ending is read from the program's output. A recorded status or exit code overrules it.
    is_inferred: bool = False
    output: Output | None = None
    # Further copies of its output, such as the log of a RayJob's submitter.
    other_outputs: list[Output] = []
    # The exception that ended the driver.
    exception: LoggedException | None = None
    trials: Trials | None = None
    # When the driver disconnected, which is when Ray begins to end its workers.
    disconnected: float | None = None
    # Set once runs are merged: all of the run's exceptions, and the one with which its failure began.
    exceptions: list[LoggedException] = []
    first_exception: LoggedException | None = None

    @property
    def is_excerpt(self) -> bool:
        return bool(self.output and self.output.is_excerpt)

    @property
    def subject(self) -> str:
        """Such as "Job nightly-etl", to begin a sentence."""
        if self.kind is RunKind.PROGRAM and self.is_alone:
            return "The run"
        return f"{self.kind.value} {shorten(self.name, 80)}"

    @property
    def how_it_ended(self) -> str:
        """Such as "failed with exit code 3", to follow `subject`."""
        if self.ending is Ending.RUNNING and not self.has_started:
            return "has not started"
        return _PHRASES.get(self.ending, "failed").format(
            code=self.exit_code, signal=self.signal or "a signal"
        )

    def record_exit(self, exit_code: int) -> None:
        self.exit_code, self.signal = exit_code or None, signal_of(exit_code)
        if self.signal:
            self.ending = Ending.INTERRUPTED if self.signal == "SIGINT" else Ending.SIGNAL
        else:
            self.ending = Ending.EXIT_CODE if exit_code else Ending.SUCCESS

    def was_active_within(self, seconds: float, now: float | None) -> bool:
        return bool(now and self.last_active and now - self.last_active <= seconds)

    def was_running_at(self, time: float | None, margin: float = 0) -> bool:
        """Return False also if the times are not known."""
        return bool(time and self.started and self.started - margin <= time <= (self.ended or time) + margin)


RunSource = Callable[[Facts], Iterable[Run]]
RUN_SOURCES: list[RunSource] = []


def run_source(function: RunSource) -> RunSource:
    """Register a function that finds runs. It must be in `facts/runs/`, and may raise `Missing`."""
    RUN_SOURCES.append(function)
    return function
