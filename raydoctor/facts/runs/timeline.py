"""A run's events in order. They tell how it ended, and which faults it survived."""

from bisect import bisect_right
from enum import Enum, IntEnum, auto
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.logs.evidence import Position
from raydoctor.logs.model import Line
from raydoctor.parsers.run_events import RunNotice, Said

_position, _strength = attrgetter("position"), attrgetter("strength")

Outcome = Literal["succeeded", "failed", "stopped", "running", "unknown"]


class Ending(Enum):
    """How a run ended. Of two that are equally sure, the later member says more."""

    UNKNOWN = "unknown", "has no recorded ending"
    RUNNING = "running", "is running"
    SUCCESS = "succeeded", "succeeded"
    FAILURE = "failed", "failed"
    EXIT_CODE = "failed", "failed with exit code {code}"
    EXCEPTION = "failed", "failed with an exception"
    SIGNAL = "failed", "was killed by {signal}"
    ALL_TRIALS_FAILED = "failed", "failed in every trial"
    NEVER_STARTED = "failed", "failed to start"
    INTERRUPTED = "stopped", "was stopped with Ctrl-C"
    CANCELLED = "stopped", "was cancelled"
    REQUEUED = "stopped", "was requeued"
    NODE_FAILURE = "failed", "failed because a node failed"
    PREEMPTED = "failed", "was preempted"
    OUT_OF_MEMORY = "failed", "was killed for exceeding its memory limit"
    TIME_LIMIT = "failed", "was killed at its time limit"

    def __init__(self, outcome: Outcome, phrase: str) -> None:
        self.outcome, self.phrase, self.rank = outcome, phrase, len(type(self).__members__)

    @property
    def is_imposed(self) -> bool:
        """Whether a person or a scheduler chose it, whatever the program was doing."""
        return self.outcome == "stopped" or self in (Ending.PREEMPTED, Ending.TIME_LIMIT)

    @staticmethod
    def of_exit(code: int | None, signal: str | None) -> "Ending":
        if signal:
            return Ending.INTERRUPTED if signal == "SIGINT" else Ending.SIGNAL
        return Ending.EXIT_CODE if code else Ending.SUCCESS


class Strength(IntEnum):
    # A library's closing line, or a traceback whose top is cut off.
    HINTED = auto()
    # An uncaught traceback, or what a shell or a scheduler prints.
    PRINTED = auto()
    # A status, or the program's own exit code.
    RECORDED = auto()


class Kind(Enum):
    START = auto()
    # The training loop or the search has advanced.
    WORK = auto()
    # Anything was last seen under way here, such as a download or an evaluation.
    UNFINISHED = auto()
    ENDING = auto()


class RunEvent(Struct, eq=False):
    kind: Kind
    line: Line
    ending: Ending = Ending.UNKNOWN
    strength: Strength = Strength.PRINTED
    # It went to standard error, so buffering has not moved it behind a traceback.
    is_unbuffered: bool = False
    notice: RunNotice | None = None
    exception: LoggedException | None = None

    @property
    def position(self) -> Position:
        return self.line.position


class RunTimeline(Struct, dict=True):
    """The events of one run in one file. Its faults are the exceptions and findings that cite that file."""

    events: list[RunEvent] = []

    def of_kind(self, kind: Kind) -> list[RunEvent]:
        return self._by_kind[kind]

    @cached_property
    def _by_kind(self) -> dict[Kind, list[RunEvent]]:
        ordered = sorted(self.events, key=_position)
        return {kind: [event for event in ordered if event.kind is kind] for kind in Kind}

    @cached_property
    def _signs_of_life(self) -> dict[bool, list[Position]]:
        """Ray relays lines late, so it takes two steps, and a start counts twice. True has the unbuffered."""
        starts = [event for event in self.of_kind(Kind.START) if event.strength > Strength.HINTED]
        closings = [event for event in self.of_kind(Kind.ENDING) if event.ending is Ending.SUCCESS]
        work = self.of_kind(Kind.WORK)
        return {
            False: sorted(event.position for event in work + 2 * starts),
            True: sorted(event.position for event in work + 2 * closings if event.is_unbuffered),
        }

    @property
    def is_excerpt(self) -> bool:
        return not self.of_kind(Kind.START) and not self.of_kind(Kind.WORK)

    def went_on_after(self, place: Position, despite_buffers: bool = False) -> bool:
        """Return whether the run started or did work after a place, and so survived what is there."""
        signs = self._signs_of_life[despite_buffers]
        return len(signs) > 1 and signs[-2] > place

    def work_between(self, first: Position, last: Position) -> int:
        work = self.of_kind(Kind.WORK)
        return bisect_right(work, last, key=_position) - bisect_right(work, first, key=_position)

    def ending(self) -> RunEvent | None:
        """Return the strongest ending that stands."""
        standing = [event for event in self.of_kind(Kind.ENDING) if self._stands(event)]
        failures = [e for e in standing if e.ending.outcome in ("failed", "stopped")]
        status = next((e for e in reversed(standing) if e.strength is Strength.RECORDED), None)
        if status and status.ending is Ending.SUCCESS:
            failures = [event for event in failures if event.position > status.position]
        return _first_failure(failures) if failures else max(reversed(standing), key=_strength, default=None)

    def _stands(self, event: RunEvent) -> bool:
        if event.ending is Ending.SUCCESS and event.strength is Strength.HINTED:
            # A notebook's mark is above the output of its last cell, which may well start Ray.
            is_mark = event.notice and event.notice.kind is Said.EVERY_CELL_RAN
            starts = [e for e in self.of_kind(Kind.START) if e.strength > Strength.HINTED and not is_mark]
            return all(
                later.position < event.position for later in self.of_kind(Kind.UNFINISHED)[-1:] + starts
            )
        if event.strength is Strength.RECORDED or event.ending.rank >= Ending.CANCELLED.rank:
            return True
        if event.exception and event.strength is Strength.PRINTED:
            return not self.went_on_after(event.position, despite_buffers=True)
        # After Ctrl-C, Tune closes as usual and a buffer is flushed, so it takes both.
        is_flush = event.ending is Ending.INTERRUPTED and not self.went_on_after(event.position, True)
        return is_flush or not self.went_on_after(event.position)


def _lacks_a_name(logged: LoggedException | None) -> bool:
    """After a cell has failed, later cells fail for want of what it should have defined."""
    chain = logged and logged.chain
    return bool(
        chain and chain.from_notebook and chain.root.type == "NameError" and chain.raised_by == chain.place
    )


def _first_failure(failures: list[RunEvent]) -> RunEvent:
    """Return the ending that the others follow from."""
    if killed := [event for event in failures if event.ending is Ending.OUT_OF_MEMORY]:
        return killed[0]
    imposed = next((e for e in failures if e.ending.is_imposed or e.ending is Ending.NODE_FAILURE), None)
    own = [event for event in failures if not imposed or event.position < imposed.position]
    if imposed:
        # The signal with which it is ended, and the exits that follow, can come before the reason does.
        own = list(takewhile(lambda e: not (e.notice and e.notice.signal == "SIGTERM"), own))
        own = [e for e in own if e.strength > Strength.HINTED]
        own = [e for e in own if not (e.notice and e.notice.signal == "SIGKILL")]
    if raised := [event for event in own if event.exception]:
        return max(reversed(raised), key=lambda event: (event.strength, not _lacks_a_name(event.exception)))
    # A status says that it failed, and an exit code or a rejected command says how.
    return min(own, key=lambda event: event.ending is Ending.FAILURE, default=imposed or failures[0])
