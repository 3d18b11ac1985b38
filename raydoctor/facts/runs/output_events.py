"""Turn the notices, tracebacks and counters in one run's output into the events of its timeline."""

from collections.abc import Iterator

from raydoctor.bundle.importers.notebooks import EVERY_CELL_RAN
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.timeline import Ending, Event, Kind, Strength
from raydoctor.logs.model import Line
from raydoctor.logs.prefixes import RAY_HEADER
from raydoctor.parsers.progress import Progress
from raydoctor.parsers.run_events import Notice, RunNotice
from raydoctor.parsers.traceback.context import ends_program, is_routine
from raydoctor.parsers.traceback.syntax import HEADER
from raydoctor.parsers.tune_status import Trials

Noticed = tuple[RunNotice, Line]

IMPOSED = {
    Notice.OUT_OF_MEMORY: Ending.OUT_OF_MEMORY,
    Notice.TIME_LIMIT: Ending.TIME_LIMIT,
    Notice.NODE_FAILURE: Ending.NODE_FAILURE,
    Notice.PREEMPTED: Ending.PREEMPTED,
    Notice.REQUEUED: Ending.REQUEUED,
    Notice.CANCELLED: Ending.CANCELLED,
    Notice.INTERRUPTED: Ending.INTERRUPTED,
}
CLOSINGS = (Notice.LIBRARY_FINISHED, Notice.LOOP_FINISHED, Notice.EVERY_CELL_RAN)
_ENDINGS = {
    **{kind: (ending, Strength.PRINTED) for kind, ending in IMPOSED.items()},
    **dict.fromkeys(CLOSINGS, (Ending.SUCCESS, Strength.HINTED)),
    Notice.JOB_RUNNING: (Ending.RUNNING, Strength.PRINTED),
    Notice.JOB_SUCCEEDED: (Ending.SUCCESS, Strength.RECORDED),
    Notice.JOB_FAILED: (Ending.FAILURE, Strength.RECORDED),
    Notice.JOB_STOPPED: (Ending.CANCELLED, Strength.RECORDED),
}


def of_notices(notices: list[Noticed], lines: list[Line], is_notebook: bool) -> Iterator[Event]:
    kinds = {notice.kind for notice, _ in notices}
    # People paste blocks from several terminals, in any order.
    is_edited = any(line.text.startswith("```") for line in lines[1:-1])
    first_relayed = next((line for line in lines if line.origin.pid), None)
    has_finished = has_started = False
    for notice, line in notices:
        has_finished |= notice.kind is Notice.LIBRARY_FINISHED
        is_rays = bool(RAY_HEADER.match(line.text)) and not line.origin.pid
        if notice.kind in (Notice.RAY_CONNECTED, Notice.NODE_STARTED):
            # A worker's line above the first start shows that two streams were joined end to end.
            is_misplaced = not has_started and first_relayed and first_relayed.position < line.position
            yield Event(
                Kind.START, line, strength=Strength.HINTED if is_edited or is_misplaced else Strength.PRINTED
            )
            has_started = True
        elif notice.kind is Notice.STEP_CANCELLED and has_finished:
            # Slurm is ending the `ray start` steps that the program left behind, and their exits follow.
            return
        elif notice.kind in _ENDINGS and not _is_overtaken(notice, line, lines):
            yield Event(Kind.ENDING, line, *_ENDINGS[notice.kind], is_rays, notice)
        elif notice.kind is Notice.BAD_COMMAND:
            # A shell script goes on after a command that is not found, but Python does not.
            is_passed = "sh: " in line.text and Notice.JOB_FAILED not in kinds and _has_more(line, lines)
            yield from [Event(Kind.ENDING, line, Ending.FAILURE, Strength.HINTED, notice=notice)] * (
                not is_passed
            )
        elif notice.kind is Notice.EXITED and not notice.exit_code:
            strength = Strength.RECORDED if "Process " in line.text else Strength.HINTED
            yield Event(Kind.ENDING, line, Ending.SUCCESS, strength, notice=notice)
        elif notice.kind in (Notice.EXITED, Notice.SIGNALLED):
            # Each of Ray's processes reports its shutdown, and a notebook's kernel outlives those it starts.
            is_banner = "*** SIG" in line.text
            is_shutdown = (
                notice.signal == "SIGTERM" and not notice.exit_code and Notice.RAY_CONNECTED not in kinds
            )
            if not is_shutdown and not (is_notebook and is_banner and _has_later_closing(line, notices)):
                yield Event(Kind.ENDING, line, Ending.of_exit(notice.exit_code, notice.signal), notice=notice)


def _has_later_closing(line: Line, notices: list[Noticed]) -> bool:
    return any(n.kind is Notice.LIBRARY_FINISHED and at.position > line.position for n, at in notices)


def _has_more(line: Line, lines: list[Line]) -> bool:
    """Return whether the input is more than a shell's complaint: Ray logs something after it."""
    return any(o.position > line.position and (o.origin.pid or RAY_HEADER.match(o.text)) for o in lines)


def _is_overtaken(notice: RunNotice, line: Line, lines: list[Line]) -> bool:
    """Return whether a closing line speaks for only one worker, after which others went on."""
    if notice.kind is not Notice.LOOP_FINISHED or not line.origin.pid:
        return False
    others = (o for o in reversed(lines) if o.origin.pid not in (None, line.origin.pid) and o.repeats == 1)
    return next(others, line).position > line.position


def of_tracebacks(exceptions: list[LoggedException], has_failed: bool) -> Iterator[Event]:
    """Yield the driver's tracebacks that may have ended it. `has_failed` is whether anything else says so."""
    for logged in (logged for logged in exceptions if not logged.is_from_worker):
        chain, is_uncaught = logged.chain, ends_program(logged.chain)
        if is_uncaught is not False and any(e.type == "KeyboardInterrupt" for e in chain.exceptions):
            yield Event(Kind.ENDING, logged.line, Ending.INTERRUPTED)
        elif is_uncaught:
            yield Event(Kind.ENDING, logged.line, Ending.EXCEPTION, exception=logged)
        elif is_uncaught is None and not is_routine(chain):
            # A traceback begins at the function that caught it. Without its top, nothing shows a catcher.
            is_cut = (chain.root.frames or chain.task) and f"{HEADER}:" not in chain.first_line.text
            if has_failed or is_cut:
                yield Event(Kind.ENDING, logged.line, Ending.EXCEPTION, Strength.HINTED, exception=logged)


def of_work(progress: Progress, trials: Trials | None, closed: Line | None) -> Iterator[Event]:
    """Yield the work in counters and Tune's tables. `closed` is the last closing line that is on record."""
    work: dict[object, Event] = {}
    is_last_cell = closed and closed.text == EVERY_CELL_RAN
    for series in progress.series:
        for line in series.lines if series.is_loop else ():
            work[line.position] = Event(Kind.WORK, line, is_unbuffered=series.is_bar)
        # Without a total, one line that Ray relays after the close is more likely late than new.
        *earlier, last = series.lines[-2:]
        is_late = (
            last.origin.pid
            and not series.total
            and not (earlier and closed and earlier[0].position > closed.position)
        )
        if not series.is_done and not is_late and last.repeats == 1:
            # A notebook's cell that has been given its number has probably ended, unless a total says no.
            yield from [Event(Kind.UNFINISHED, last)] * bool(series.total or not is_last_cell)
    yield from work.values()
    if not trials or not trials.last_line:
        return
    yield from (Event(Kind.WORK, line) for line in trials.advances)
    if trials.unfinished:
        yield Event(
            Kind.UNFINISHED, max(trials.last_line, closed or trials.last_line, key=lambda line: line.position)
        )
    elif trials.is_complete and trials.total >= (trials.planned or 0):
        yield Event(Kind.ENDING, trials.last_line, Ending.SUCCESS, Strength.HINTED)
