"""Find the exception with which a run's failure began, which often is not the one that its driver printed."""

import re

from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.traceback.context import DEATHS, ends_actor, ends_program, is_routine, is_symptom

# Other ranks wait up to 30 minutes for a rank that has failed.
_UNCAUGHT_SECONDS, _UNCAUGHT_LINES = 2000, 5000
# An exception that a worker only logged may have been handled, so it must be just before the end.
_LOGGED_SECONDS, _LOGGED_LINES = 120, 400

_WITHOUT_REASON = (Ending.UNKNOWN, Ending.FAILURE, Ending.EXIT_CODE, Ending.ALL_TRIALS_FAILED)


def reported_exception(run: Run) -> LoggedException | None:
    """Return the exception that a failed job's status quotes, for a job whose log is not in the input."""
    if run.ending not in (Ending.EXIT_CODE, Ending.FAILURE):
        return None
    cited = {(evidence.file, evidence.line) for evidence in run.evidence}
    quoted = [e for e in run.exceptions if e.record and (e.record.cited_file, e.record.cited_line) in cited]
    uncaught = [e for e in quoted if not e.is_from_worker and ends_program(e.chain) is not False]
    return uncaught[-1] if uncaught else None


def first_exception(run: Run) -> LoggedException | None:
    # What the run has outlived once does not end it later, unless the driver says so.
    handled = {e.key for e in run.exceptions if not is_unhandled(run, e)}
    unhandled = [e for e in run.exceptions if e.key not in handled]
    # A thousand ranks can print their timeouts between the first exception and the end.
    ends = [e.evidence for e in unhandled if is_symptom(e.chain)][:1]
    last_line = run.output.last_line if run.output else None
    ends += filter(None, [run.exception.evidence if run.exception else last_line])
    candidates = [e for e in unhandled if not is_symptom(e.chain) and _is_near(e, ends, run)]
    first: LoggedException | None
    if run.exception:
        first = _earliest(_behind(run.exception, candidates, run)) or run.exception
    elif run.ending is Ending.UNKNOWN and not run.is_excerpt:
        first = _earliest([e for e in candidates if _is_uncaught(e) or ends_program(e.chain) is None])
    elif run.ending in _WITHOUT_REASON:
        first = _earliest(candidates or unhandled * run.is_excerpt)
    else:
        # Launchers and servers end their other processes once one has failed.
        is_reaction = run.ending is Ending.SIGNAL and run.signal in ("SIGTERM", "SIGABRT")
        first = _earliest([e for e in candidates if is_reaction and _is_uncaught(e)])
    copies = [e for e in run.exceptions if first and e.key == first.key]
    return max(copies, key=lambda copy: (*_detail(copy), copy is first), default=first)


def is_unhandled(run: Run, logged: LoggedException) -> bool:
    """Return False if the input shows that the run went on after the exception."""
    if is_routine(logged.chain) or (logged.record and logged.record.was_retried):
        return False
    output = run.output
    if not output or output.file != logged.evidence.file:
        return True
    is_before_start = output.connected and logged.position < output.connected and not _is_uncaught(logged)
    return not is_before_start and not output.went_on_after(logged.position)


def _behind(fatal: LoggedException, candidates: list[LoggedException], run: Run) -> list[LoggedException]:
    """Return the exceptions of which the driver's own may be only a consequence."""
    if fatal.chain.root.type in DEATHS:
        return [e for e in candidates if _same_process(e, fatal) or ends_actor(e.chain)]
    if is_symptom(fatal.chain) or fatal.line.origin.rank is not None:
        return [
            e for e in candidates if e.is_from_worker or e.line.origin.rank is not None or _is_uncaught(e)
        ]
    # A program that waits for an actor which could not start fails in many ways. Tune expects such failures.
    return [e for e in candidates if ends_actor(e.chain) and not run.trials and not _is_later(e, fatal)]


def _is_later(logged: LoggedException, other: LoggedException) -> bool:
    if logged.evidence.file == other.evidence.file:
        return logged.position > other.position and not _same_process(logged, other)
    return bool(logged.time and other.time and logged.time > other.time + _LOGGED_SECONDS)


def _is_near(logged: LoggedException, ends: list[Evidence], run: Run) -> bool:
    is_uncaught = _is_uncaught(logged)
    lines = [end.position.lines_to(logged.position) for end in ends if end.file == logged.evidence.file]
    if lines and logged.member:
        is_chosen = run.is_excerpt and not run.exception
        return min(lines) <= (_UNCAUGHT_LINES if is_uncaught or is_chosen else _LOGGED_LINES)
    ended = run.ended or (run.output and run.output.last_time)
    if ended and logged.time:
        return ended - logged.time <= (_UNCAUGHT_SECONDS if is_uncaught else _LOGGED_SECONDS)
    return is_uncaught


def _is_uncaught(logged: LoggedException) -> bool:
    chain = logged.chain
    return bool(chain.task or ends_actor(chain) or ends_program(chain))


def _same_process(logged: LoggedException, fatal: LoggedException) -> bool:
    named = re.findall(r"\b(?:pid|PID)[:=] ?(\d+)", fatal.chain.root.message)
    return logged.pid is not None and (logged.pid == fatal.pid or str(logged.pid) in named)


def _earliest(exceptions: list[LoggedException]) -> LoggedException | None:
    """Prefer what is known to be uncaught. Times are compared only between files."""
    uncaught = {logged.key for logged in exceptions if _is_uncaught(logged)}
    whole = {logged.key for logged in exceptions if logged.chain.root.frames}
    in_one_file = len({logged.evidence.file for logged in exceptions}) == 1

    def order(logged: LoggedException) -> tuple[object, ...]:
        time = 0 if in_one_file else logged.time or float("inf")
        return logged.key not in uncaught, logged.key not in whole, time, logged.position

    return min(exceptions, key=order, default=None)


def _detail(copy: LoggedException) -> tuple[bool, ...]:
    """Ray repeats an exception in several places, and cuts some of the copies short."""
    chain = copy.chain
    is_placed = bool(chain.place and chain.place.package is None)
    return bool(chain.root.frames), is_placed, chain.root.rank is not None, bool(chain.task)
