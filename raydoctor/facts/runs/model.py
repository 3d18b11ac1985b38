"""A run, and the registry of the functions that find runs."""

from collections.abc import Callable, Iterable
from enum import Enum

from msgspec import Struct, field

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.timeline import Ending, Kind, RunEvent, RunTimeline, Strength
from raydoctor.logs.evidence import Evidence, Position
from raydoctor.parsers.run_events import signal_of
from raydoctor.parsers.tune_status import Trials
from raydoctor.phrases import shorten

__all__ = ["RUN_SOURCES", "Ending", "Run", "RunKind", "RunOutput", "run_source"]


class RunKind(Enum):
    """What was run. The value is how a report names it. A merged run takes the earliest member's name."""

    RAY_JOB = "RayJob"
    JOB = "Job"
    SLURM_JOB = "Slurm job"
    COMMAND = "Command"
    DRIVER = "Driver"
    EXPERIMENT = "Experiment"
    PROGRAM = "Run"


class RunOutput(Struct, kw_only=True):
    """The part of a file that holds a run's own output."""

    file: str
    start: Position = Position()
    # Where the next run begins, if one does.
    end: Position | None = None
    timeline: RunTimeline = field(default_factory=RunTimeline)
    # The event with which the run began to end.
    ending: RunEvent | None = None
    last_line: Evidence | None = None
    last_text: str = ""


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
    # The latest time that the program wrote.
    last_time: float | None = None
    exit_code: int | None = None
    signal: str | None = None
    # What a record or the output's last line gives as the reason for its state.
    message: str | None = None
    # False while it is queued or its cluster is being made.
    has_started: bool = True
    # `raydoctor run` started it, so the report is about this run.
    is_watched: bool = False
    # A job's command line. A later job with the same one is another attempt.
    entrypoint: str = ""
    # The path of the last checkpoint that it logged.
    checkpoint: str | None = None
    # Such as "step 212 of 435".
    progress: str | None = None
    # The lines or records that show how it ended.
    evidence: list[Evidence] = []
    strength: Strength = Strength.RECORDED
    # The output that shows its ending, then its other stream, its trials' files or a copy.
    outputs: list[RunOutput] = []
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
        """Whether its output shows neither a start nor work, so that someone probably chose these lines."""
        return self.kind is RunKind.PROGRAM and all(output.timeline.is_excerpt for output in self.outputs)

    @property
    def counted_trials(self) -> Trials | None:
        """The folder of an experiment that has not ended may not show which trials have finished."""
        is_vague = self.kind is RunKind.EXPERIMENT and self.ending is Ending.UNKNOWN
        return self.trials if self.trials and self.trials.total > 1 and not is_vague else None

    @property
    def output(self) -> RunOutput | None:
        return next(iter(self.outputs), None)

    def output_in(self, file: str) -> RunOutput | None:
        return next((output for output in self.outputs if output.file == file), None)

    def went_on_after(self, cited: Evidence) -> bool:
        output = self.output_in(cited.file)
        return bool(output and output.timeline.went_on_after(cited.position))

    def worked_after(self, time: float) -> bool:
        """The same question for a fault in another file. A line is no older than the time above it."""
        steps = (output.timeline.of_kind(Kind.WORK)[-2:-1] for output in self.outputs)
        return any((event.line.time or 0) > time for second_last in steps for event in second_last)

    @property
    def subject(self) -> str:
        """Such as "Job nightly-etl", to begin a sentence."""
        if self.kind in (RunKind.PROGRAM, RunKind.EXPERIMENT) and self.is_alone:
            return f"The {self.kind.value.lower()}"
        return f"{self.kind.value} {shorten(self.name, 80)}"

    @property
    def how_it_ended(self) -> str:
        """Such as "failed with exit code 3", to follow `subject`."""
        if self.ending is Ending.RUNNING and not self.has_started:
            return "has not started"
        return self.ending.phrase.format(code=self.exit_code, signal=self.signal or "a signal")

    def record_exit(self, exit_code: int) -> None:
        self.exit_code, self.signal = exit_code or None, signal_of(exit_code)
        self.ending = Ending.of_exit(exit_code, self.signal)

    def was_running_at(self, time: float | None, margin: float = 0) -> bool:
        """Return False also if the times are not known."""
        return bool(time and self.started and self.started - margin <= time <= (self.ended or time) + margin)


RunSource = Callable[[Facts], Iterable[Run]]
RUN_SOURCES: list[RunSource] = []


def run_source(function: RunSource) -> RunSource:
    """Register a function that finds runs. It must be in `facts/runs/`, and may raise `Missing`."""
    RUN_SOURCES.append(function)
    return function
