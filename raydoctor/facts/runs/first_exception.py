"""Find the exception with which a run's failure began, which often is not the one that its driver printed."""

import re

from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.parsers.traceback.context import ends_program, is_routine, is_symptom, prevents_actor_start

# Other ranks wait up to 30 minutes for a rank that has failed.
_UNCAUGHT_SECONDS, _UNCAUGHT_LINES = 2000, 5000
# An exception that a worker only logged may have been handled, so it must be just before the end.
_LOGGED_SECONDS, _LOGGED_LINES = 120, 400
_DEATHS = ("ActorDiedError", "RayActorError", "ActorUnavailableError", "WorkerCrashedError", "NodeDiedError")


def reported_exception(run: Run) -> LoggedException | None:
    """Return the exception that a failed job's status quotes, for a job whose log is not in the input."""
    if run.ending not in (Ending.EXIT_CODE, Ending.FAILURE):
        return None
    cited = {(evidence.file, evidence.line) for evidence in run.evidence}
    quoted = [e for e in run.exceptions if e.record and (e.record.cited_file, e.record.cited_line) in cited]
    return next(
        (e for e in reversed(quoted) if not e.is_from_worker and ends_program(e.chain) is not False), None
    )


def first_exception(run: Run) -> LoggedException | None:
    fatal = run.exception
    if not fatal and run.ending.outcome in ("succeeded", "stopped", "running"):
        return None
    others = [
        e for e in run.exceptions if e is not fatal and not is_symptom(e.chain) and is_unhandled(run, e)
    ]
    others = [e for e in others if _is_just_before(e, fatal, run)]
    if fatal and not is_symptom(fatal.chain) and fatal.line.origin.rank is None:
        # An actor that could not be built is replaced by a stand-in, whose methods raise other errors.
        others = [
            e
            for e in others
            if e.key != fatal.key and prevents_actor_start(e.chain) and _same_process(e, fatal)
        ]
    elif fatal and fatal.chain.root.type in _DEATHS:
        others = [e for e in others if _same_process(e, fatal) or prevents_actor_start(e.chain)]
    elif fatal:
        others = [e for e in others if _is_another_process(e)] + [fatal] * (not is_symptom(fatal.chain))
    elif run.ending not in (Ending.UNKNOWN, Ending.FAILURE, Ending.EXIT_CODE, Ending.ALL_TRIALS_FAILED):
        return None
    if not fatal and not others:
        others = [e for e in run.exceptions if is_unhandled(run, e) and run.output and run.output.is_excerpt]
    first = _earliest(others) or fatal
    return first and max(
        (e for e in run.exceptions if e.key == first.key), key=lambda e: _detail(e, first), default=first
    )


def is_unhandled(run: Run, logged: LoggedException) -> bool:
    """Return False if the input shows that the run went on after the exception."""
    if is_routine(logged.chain) or (logged.record and logged.record.was_retried):
        return False
    output = run.output
    return not (output and output.file == logged.evidence.file and output.went_on_after(logged.position))


def _is_just_before(logged: LoggedException, fatal: LoggedException | None, run: Run) -> bool:
    seconds, lines = (
        (_UNCAUGHT_SECONDS, _UNCAUGHT_LINES) if _is_uncaught(logged) else (_LOGGED_SECONDS, _LOGGED_LINES)
    )
    end = fatal.evidence if fatal else run.output and run.output.last_line
    if end and logged.member and end.file == logged.evidence.file:
        return (bool(run.output and run.output.is_excerpt) and not fatal) or end.position.lines_to(
            logged.position
        ) <= lines
    ended = run.ended or (run.output and run.output.last_time)
    if ended and logged.time:
        return ended - logged.time <= seconds
    return _is_uncaught(logged)


def _is_uncaught(logged: LoggedException) -> bool:
    chain = logged.chain
    return bool(chain.task or prevents_actor_start(chain) or ends_program(chain))


def _is_another_process(logged: LoggedException) -> bool:
    return (
        logged.is_from_worker
        or logged.chain.task is not None
        or logged.line.origin.rank is not None
        or bool(ends_program(logged.chain))
    )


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


def _detail(copy: LoggedException, first: LoggedException) -> tuple[bool, ...]:
    """Ray repeats an exception in several places, and cuts some of the copies short."""
    chain = copy.chain
    is_placed = bool(chain.place and chain.place.package is None)
    return bool(chain.root.frames), is_placed, chain.root.rank is not None, bool(chain.task), copy is first
