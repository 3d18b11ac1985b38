"""Turn the notices, tracebacks and counters in one run's output into the events of its timeline."""

from collections.abc import Iterator

from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.timeline import Ending, Kind, RunEvent, Strength
from raydoctor.logs.lines.prefixes import RAY_HEADER
from raydoctor.logs.model import Line
from raydoctor.parsers.progress import Progress
from raydoctor.parsers.run_events import RunNotice, Said
from raydoctor.parsers.traceback.context import ends_program, is_routine
from raydoctor.parsers.traceback.syntax import HEADER
from raydoctor.parsers.tune_status import Trials

Noticed = tuple[RunNotice, Line]

IMPOSED = {
    Said.OUT_OF_MEMORY: Ending.OUT_OF_MEMORY,
    Said.TIME_LIMIT: Ending.TIME_LIMIT,
    Said.NODE_FAILURE: Ending.NODE_FAILURE,
    Said.PREEMPTED: Ending.PREEMPTED,
    Said.REQUEUED: Ending.REQUEUED,
    Said.CANCELLED: Ending.CANCELLED,
    Said.INTERRUPTED: Ending.INTERRUPTED,
}
CLOSINGS = (Said.LIBRARY_FINISHED, Said.LOOP_FINISHED, Said.EVERY_CELL_RAN)
_ENDINGS = {
    **{kind: (ending, Strength.PRINTED) for kind, ending in IMPOSED.items()},
    **dict.fromkeys(CLOSINGS, (Ending.SUCCESS, Strength.HINTED)),
    Said.BAD_COMMAND: (Ending.FAILURE, Strength.HINTED),
    Said.JOB_RUNNING: (Ending.RUNNING, Strength.PRINTED),
    Said.JOB_SUCCEEDED: (Ending.SUCCESS, Strength.RECORDED),
    Said.JOB_FAILED: (Ending.FAILURE, Strength.RECORDED),
    Said.JOB_STOPPED: (Ending.CANCELLED, Strength.RECORDED),
}


def of_notices(notices: list[Noticed], lines: list[Line]) -> Iterator[RunEvent]:
    kinds = {notice.kind for notice, _ in notices}
    # People paste blocks in any order, or one stream after the other, which puts workers above the start.
    is_edited = any(line.text.startswith("```") for line in lines[1:-1])
    relayed = next((line for line in lines if line.origin.pid), None)
    # Once its script has ended, Slurm cancels the `ray start` steps that are left, and their exits follow.
    is_clean_up = False
    for notice, line in notices:
        is_clean_up |= notice.kind is Said.STEP_CANCELLED
        if notice.kind in (Said.RAY_CONNECTED, Said.NODE_STARTED):
            is_misplaced = is_edited or (relayed and relayed.position < line.position)
            yield RunEvent(Kind.START, line, strength=Strength.HINTED if is_misplaced else Strength.PRINTED)
            relayed = None
        elif notice.kind is Said.LIBRARY_STARTED:
            yield RunEvent(Kind.UNFINISHED, line)
        elif notice.kind in _ENDINGS and not _is_overtaken(notice, line, lines):
            is_rays = bool(RAY_HEADER.match(line.text)) and not line.origin.pid
            yield RunEvent(Kind.ENDING, line, *_ENDINGS[notice.kind], is_rays, notice)
        elif notice.kind in (Said.EXITED, Said.SIGNALLED) and not is_clean_up:
            # Each of Ray's processes reports SIGTERM at its shutdown, and an excerpt does not say which did.
            is_shutdown = notice.signal == "SIGTERM" and not notice.exit_code
            if not is_shutdown or Said.RAY_CONNECTED in kinds:
                yield RunEvent(
                    Kind.ENDING, line, Ending.of_exit(notice.exit_code, notice.signal), notice=notice
                )


def _is_overtaken(notice: RunNotice, line: Line, lines: list[Line]) -> bool:
    """Return whether a script went on after a missing command, or other workers after one's closing line."""
    if notice.kind is Said.BAD_COMMAND and "sh: " in line.text:
        others = (other for other in reversed(lines) if other.origin.pid or RAY_HEADER.match(other.text))
    elif notice.kind is Said.LOOP_FINISHED and line.origin.pid:
        others = (
            o for o in reversed(lines) if o.origin.pid not in (None, line.origin.pid) and o.repeats == 1
        )
    else:
        return False
    return next(others, line).position > line.position


def of_tracebacks(exceptions: list[LoggedException], has_failed: bool) -> Iterator[RunEvent]:
    """Yield the driver's tracebacks that may have ended it. `has_failed` is whether anything else says so."""
    for logged in (logged for logged in exceptions if not logged.is_from_worker):
        chain, is_uncaught = logged.chain, ends_program(logged.chain)
        if is_uncaught is not False and any(e.type == "KeyboardInterrupt" for e in chain.exceptions):
            yield RunEvent(Kind.ENDING, logged.line, Ending.INTERRUPTED)
        elif is_uncaught:
            strength = Strength.HINTED if is_ray_starts(logged) else Strength.PRINTED
            yield RunEvent(Kind.ENDING, logged.line, Ending.EXCEPTION, strength, exception=logged)
        elif is_uncaught is None and not is_routine(chain):
            # A traceback begins at the function that caught it. Without its top, nothing shows a catcher.
            is_cut = (chain.root.frames or chain.task) and f"{HEADER}:" not in chain.first_line.text
            if has_failed or is_cut:
                yield RunEvent(Kind.ENDING, logged.line, Ending.EXCEPTION, Strength.HINTED, exception=logged)


def is_ray_starts(logged: LoggedException) -> bool:
    """A script goes on after `ray start` has failed, and its driver often finds a cluster all the same."""
    frames = (frame for exception in logged.chain.exceptions for frame in exception.frames)
    return any(frame.function == "start" and frame.file.endswith("scripts.py") for frame in frames)


def of_work(
    progress: Progress, trials: Trials | None, closed: Line | None, is_notebook: bool
) -> Iterator[RunEvent]:
    """Yield the work in counters and Tune's tables. `closed` is the last closing line."""
    advances = [*progress.advances, *((line, False) for line in (trials.advances if trials else ()))]
    yield from (RunEvent(Kind.WORK, line, is_unbuffered=is_sure or is_notebook) for line, is_sure in advances)
    for series in progress.unfinished:
        last, before = series.lines[-1], series.lines[-2:][0]
        # Without a total, it may have ended with its cell, or be one line that Ray relayed late.
        is_late = last.origin.pid and closed and (before is last or before.position < closed.position)
        if last.repeats == 1 and (series.total or not (is_notebook or is_late)):
            yield RunEvent(Kind.UNFINISHED, last)
        # A worker that finishes within one of the driver's rounds has not finished the run.
        if (
            closed
            and closed.origin.pid
            and series.total
            and series.is_loop
            and not (series.pid or series.is_bar)
        ):
            yield RunEvent(Kind.UNFINISHED, closed)
    if trials and trials.last_line and trials.unfinished:
        yield from (RunEvent(Kind.UNFINISHED, line) for line in (trials.last_line, closed) if line)
    elif trials and trials.last_line and trials.is_complete and trials.total >= (trials.planned or 0):
        yield RunEvent(Kind.ENDING, trials.last_line, Ending.SUCCESS, Strength.HINTED)
