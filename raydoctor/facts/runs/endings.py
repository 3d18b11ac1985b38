"""Decide how a run ended from the events and tracebacks in its output."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from raydoctor.bundle.model import Member
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.model import Ending, Output, Run
from raydoctor.logs.evidence import Position
from raydoctor.logs.model import Line
from raydoctor.logs.prefixes import RAY_HEADER
from raydoctor.parsers.run_events import Event, RunEvent
from raydoctor.parsers.traceback.context import ends_program, is_routine
from raydoctor.phrases import shorten

STARTS = (Event.COMMAND_TYPED, Event.JOB_SUBMITTED, Event.RAY_CONNECTED)
# The scheduler's own verdicts. They explain whatever the program printed while it was being ended.
_IMPOSED = {
    Event.OUT_OF_MEMORY: Ending.OUT_OF_MEMORY,
    Event.TIME_LIMIT: Ending.TIME_LIMIT,
    Event.NODE_FAILURE: Ending.NODE_FAILURE,
    Event.PREEMPTED: Ending.PREEMPTED,
    Event.CANCELLED: Ending.CANCELLED,
    Event.JOB_STOPPED: Ending.CANCELLED,
    Event.INTERRUPTED: Ending.INTERRUPTED,
}
# Standard output is buffered, so this many lines from before a traceback can follow it.
_BUFFERED_LINES = 200
# A driver that prints more lines than this after a traceback, or after a library's last message, went on.
_CLOSING_LINES, _SUMMARY_LINES = 8, 300
_AFTER_A_CRASH_LINES = 150
_WORK = re.compile(r"(?i)\d%|it/s|\b(?:epoch|step|iter|round|trial|running|episode)|\^C")


class Seen(NamedTuple):
    event: RunEvent
    line: Line


def read_ending(
    run: Run, member: Member, lines: list[Line], events: list[Seen], exceptions: list[LoggedException]
) -> None:
    """Set the run's ending, with its time and evidence."""
    output = run.output
    assert output
    run.exception = _fatal_exception(output, lines, events, exceptions)
    rejected = [seen.line for seen in events if seen.event.event is Event.BAD_COMMAND]
    # A shell script goes on after a command that is not found.
    if rejected and not run.exception and _printed_after(lines, rejected[-1].position) <= _CLOSING_LINES:
        run.message = f"`{shorten(rejected[-1].text.replace('`', ''), 200)}`"
    run.ending, line = _ending(run, lines, events)
    exits = [seen.event for seen in events if seen.event.exit_code or seen.event.signal]
    if exits and run.ending.outcome == "failed":
        run.exit_code = next((event.exit_code for event in exits if event.exit_code), None)
        run.signal = exits[0].signal
    if run.ending is not Ending.EXCEPTION and run.ending is not Ending.OUT_OF_MEMORY:
        run.exception = None
    if (
        run.trials
        and run.ending in (Ending.SUCCESS, Ending.UNKNOWN)
        and run.trials.failed == run.trials.total
    ):
        # Without Tune's table, other trials may have finished.
        run.ending = Ending.ALL_TRIALS_FAILED if run.trials.is_complete else Ending.UNKNOWN
        line = run.trials.last_line
    if line and run.ending is not Ending.UNKNOWN:
        run.evidence, output.ending = [line.cite(member)], line.position
        is_undated = any(seen.event.event is Event.EVERY_CELL_RAN for seen in events)
        run.ended = None if is_undated else output.last_time and line.time
    elif output.last_line:
        run.evidence = [output.last_line]


def _ending(run: Run, lines: list[Line], events: list[Seen]) -> tuple[Ending, Line | None]:
    last = {seen.event.event: seen.line for seen in events}
    if Event.JOB_SUCCEEDED in last:
        return Ending.SUCCESS, last[Event.JOB_SUCCEEDED]
    failure = _own_failure(run, lines, events)
    for event, ending in _IMPOSED.items():
        if event in last and (not failure or _explains(ending, last[event], failure, run, events)):
            return ending, last[event]
    if failure:
        return failure
    if Event.JOB_FAILED in last or run.message:
        return Ending.FAILURE, last.get(Event.JOB_FAILED) or last[Event.BAD_COMMAND]
    finished = _finish(run, lines, events)
    return Ending.SUCCESS if finished else Ending.UNKNOWN, finished


def _finish(run: Run, lines: list[Line], events: list[Seen]) -> Line | None:
    """Return the line that shows that the program's work was done, if nothing that follows contradicts it."""
    trials, last = run.trials, {seen.event.event: seen.line for seen in events}
    if trials and trials.unfinished:
        return None
    if (ran := last.get(Event.EVERY_CELL_RAN)) and not any(map(_is_at_work, _after(lines, ran.position))):
        return ran
    exits = [seen.line for seen in events if seen.event.exit_code == 0]
    line = exits[-1] if exits else last.get(Event.LIBRARY_FINISHED)
    if not line and trials and trials.planned == trials.total:
        line = trials.last_line
    went_on = line and run.output and run.output.went_on_after(line.position)
    return line if line and not went_on and _printed_after(lines, line.position) <= _SUMMARY_LINES else None


def _is_at_work(line: Line) -> bool:
    return bool(line.origin.pid or RAY_HEADER.match(line.text) or _WORK.search(line.text))


def _own_failure(run: Run, lines: list[Line], events: list[Seen]) -> tuple[Ending, Line] | None:
    """The driver's uncaught exception, else the signal or the exit code that it ended with."""
    if run.exception:
        is_interrupt = any(e.type == "KeyboardInterrupt" for e in run.exception.chain.exceptions)
        return Ending.INTERRUPTED if is_interrupt else Ending.EXCEPTION, run.exception.line
    has_finished = False
    for event, line in events:
        has_finished |= event.event is Event.LIBRARY_FINISHED
        if event.signal == "SIGTERM" and not event.exit_code and run.is_excerpt:
            # Every process of Ray's prints this when it is shut down, and an excerpt does not say which did.
            continue
        if event.event is Event.STEP_CANCELLED and has_finished:
            # Slurm is ending the `ray start` steps that the program left behind.
            return None
        if (event.signal or event.exit_code) and not _was_another_process(run, lines, events, line):
            by_signal = Ending.INTERRUPTED if event.signal == "SIGINT" else Ending.SIGNAL
            return by_signal if event.signal else Ending.EXIT_CODE, line
    return None


def _was_another_process(run: Run, lines: list[Line], events: list[Seen], exit_line: Line) -> bool:
    """Whether the program went on after a line that reports an exit or a signal."""
    if run.output and run.output.went_on_after(exit_line.position):
        return True
    # A notebook's kernel outlives what its cells start, but `!python train.py` may be all that it does.
    in_notebook = any(seen.event.event is Event.EVERY_CELL_RAN for seen in events)
    return in_notebook and _printed_after(lines, exit_line.position) > _AFTER_A_CRASH_LINES


def _explains(ending: Ending, line: Line, failure: tuple[Ending, Line], run: Run, events: list[Seen]) -> bool:
    """Whether the scheduler ended the run, rather than cleaned up after the program had failed by itself."""
    if ending is Ending.OUT_OF_MEMORY or line.position <= failure[1].position:
        return True
    signals = [seen.event.signal for seen in events if seen.line is failure[1]]
    return not run.exception and any(signal in ("SIGTERM", "SIGKILL") for signal in signals)


def _fatal_exception(
    output: Output, lines: list[Line], events: list[Seen], exceptions: list[LoggedException]
) -> LoggedException | None:
    """The driver's last traceback that nothing caught. One that may have been caught must end the output."""
    own = [logged for logged in exceptions if not logged.is_from_worker]
    own = [logged for logged in own if not _was_survived(logged.position, output, events)]
    interrupted = [
        e for e in own if e.chain.root.type == "KeyboardInterrupt" and ends_program(e.chain) is not False
    ]
    if uncaught := interrupted or [logged for logged in own if ends_program(logged.chain)]:
        return uncaught[-1]
    has_failed = any(seen.event.event is Event.JOB_FAILED or seen.event.exit_code for seen in events)
    for logged in reversed(own):
        chain = logged.chain
        is_last = _printed_after(lines, chain.last_line.position) <= _CLOSING_LINES
        is_whole = bool(chain.root.frames or chain.task)
        if (
            ends_program(chain) is None
            and not is_routine(chain)
            and (output.is_excerpt or has_failed or (is_last and is_whole))
        ):
            return logged
    return None


def _was_survived(position: Position, output: Output, events: list[Seen]) -> bool:
    finished = [seen.line for seen in events if seen.event.event is Event.LIBRARY_FINISHED]
    # Ray logs to standard error, like the traceback, so the order of the two is certain.
    if any(line.position > position and RAY_HEADER.match(line.text) for line in finished):
        return True
    later = [*output.advances[-1:], *(line.position for line in finished)]
    return any(other.line - position.line > _BUFFERED_LINES for other in later)


def _printed_after(lines: list[Line], position: Position) -> int:
    """Count the lines that the driver itself printed after a position, up to a little past the limits."""
    own = (
        line
        for line in _after(lines, position)
        if line.text.strip() and not (line.origin.pid or line.origin.name)
    )
    return len(list(islice(own, _SUMMARY_LINES + 1)))


def _after(lines: list[Line], position: Position) -> Iterator[Line]:
    start = bisect_right(lines, position, key=lambda line: line.position)
    return (lines[index] for index in range(start, len(lines)))
