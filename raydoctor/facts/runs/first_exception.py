"""Follow a run's ending back to the exception with which it began, which often is not the driver's."""

import re

from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.parsers.traceback import context
from raydoctor.parsers.traceback.context import DEATHS, ends_actor, ends_program, is_symptom

# Exceptions that were only logged are ranked as one burst if they are this close to the last of them.
BURST_SECONDS = 120
_WITHOUT_REASON = (Ending.UNKNOWN, Ending.FAILURE, Ending.EXIT_CODE, Ending.ALL_TRIALS_FAILED)


def fatal_exception(run: Run) -> LoggedException | None:
    """Return the driver's last exception, for a run of which only a record says that it failed."""
    if run.ending not in (Ending.EXIT_CODE, Ending.FAILURE, Ending.EXCEPTION):
        return None
    cited = {(evidence.file, evidence.line) for evidence in run.evidence}
    own = [e for e in run.exceptions if e.record and (e.record.cited_file, e.record.cited_line) in cited]
    own += [e for e in run.exceptions if run.output_in(e.evidence.file) and not was_survived(run, e)]
    # `collect_on_failure` catches the exception that it records, so that traceback begins in a function.
    own = [e for e in own if run.ending is Ending.EXCEPTION or ends_program(e.chain) is not False]
    return next((e for e in own[::-1] if not e.is_from_worker), None)


def first_exception(run: Run) -> LoggedException | None:
    # What the run has outlived once does not end it later, unless the driver says so.
    survived = {e.key for e in run.exceptions if was_survived(run, e)}
    survived -= {e.key for e in run.exceptions if _is_lost_trial(run, e)}
    candidates = [e for e in run.exceptions if e.key not in survived and not is_symptom(e.chain)]
    first: LoggedException | None
    if run.exception:
        first = _earliest(_behind(run.exception, candidates, run)) or run.exception
    elif run.ending is Ending.UNKNOWN and not run.is_excerpt:
        first = _earliest([e for e in candidates if is_uncaught(e) or ends_program(e.chain) is None])
    elif run.ending in _WITHOUT_REASON:
        symptoms = [e for e in run.exceptions if e.key not in survived and run.is_excerpt]
        first = _earliest(candidates or symptoms)
    else:
        # Launchers and servers end their other processes once one has failed.
        is_reaction = run.ending is Ending.SIGNAL and run.signal in ("SIGTERM", "SIGABRT")
        first = _earliest([e for e in candidates if is_reaction and is_uncaught(e)])
    copies = [e for e in run.exceptions if first and e.key == first.key]
    return max(copies, key=lambda copy: (*_detail(copy), copy is first), default=first)


def was_survived(run: Run, logged: LoggedException) -> bool:
    if context.is_routine(logged.chain) or (logged.record and logged.record.was_retried):
        return True
    is_fatal = run.exception and run.exception.key == logged.key
    return not (is_fatal or _is_lost_trial(run, logged)) and run.went_on_after(logged.evidence)


def _is_lost_trial(run: Run, logged: LoggedException) -> bool:
    """The other trials' work did not save this one."""
    has_lost = run.trials and run.trials.failed and run.ending.outcome == "failed"
    return bool(has_lost and context.failed_trial(logged.chain))


def is_uncaught(logged: LoggedException) -> bool:
    chain = logged.chain
    return bool(chain.task or ends_actor(chain) or ends_program(chain))


def _behind(fatal: LoggedException, candidates: list[LoggedException], run: Run) -> list[LoggedException]:
    """Return the exceptions of which the driver's own may be only a consequence."""
    if fatal.chain.root.type in DEATHS:
        return [e for e in candidates if _same_process(e, fatal) or ends_actor(e.chain)]
    if is_symptom(fatal.chain) and fatal.chain.root.message.endswith(" thread"):
        return [e for e in candidates if not e.is_from_worker and "thread" in e.chain.introduction]
    if is_symptom(fatal.chain) or fatal.line.origin.rank is not None:
        return [e for e in candidates if e.is_from_worker or e.line.origin.rank is not None or is_uncaught(e)]
    # A program that waits for an actor which could not start fails in many ways. Tune expects such failures.
    return [e for e in candidates if ends_actor(e.chain) and not run.trials and not _is_later(e, fatal)]


def _is_later(logged: LoggedException, other: LoggedException) -> bool:
    if logged.evidence.file == other.evidence.file:
        return logged.position > other.position and not _same_process(logged, other)
    return bool(logged.time and other.time and logged.time > other.time + BURST_SECONDS)


def _same_process(logged: LoggedException, fatal: LoggedException) -> bool:
    named = re.findall(r"\b(?:pid|PID)[:=] ?(\d+)", fatal.chain.root.message)
    return logged.pid is not None and (logged.pid == fatal.pid or str(logged.pid) in named)


def _earliest(exceptions: list[LoggedException]) -> LoggedException | None:
    """Prefer what is known to be uncaught, then the last burst. Times order only what is in several files."""
    uncaught = {logged.key for logged in exceptions if is_uncaught(logged)}
    whole = {logged.key for logged in exceptions if logged.chain.root.frames}
    in_one_file = len({logged.evidence.file for logged in exceptions}) == 1
    latest = max((logged.time or 0 for logged in exceptions), default=0)

    def order(logged: LoggedException) -> tuple[object, ...]:
        is_old = logged.key not in uncaught and latest - (logged.time or latest) > BURST_SECONDS
        time = 0 if in_one_file else logged.time or float("inf")
        return logged.key not in uncaught, is_old, logged.key not in whole, time, logged.position

    return min(exceptions, key=order, default=None)


def _detail(copy: LoggedException) -> tuple[bool, ...]:
    """Ray repeats an exception in several places, and cuts some of the copies short."""
    chain = copy.chain
    is_placed = bool(chain.place and chain.place.package is None)
    return bool(chain.root.frames), is_placed, chain.root.rank is not None, bool(chain.task)
