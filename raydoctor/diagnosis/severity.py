"""Lower an error to a warning if the input shows that it cost no work."""

from collections import defaultdict
from collections.abc import Iterable

from raydoctor.diagnosis.occurrences import Occurrence
from raydoctor.facts.base import Facts
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.facts.runs.slurm import slurm_job_end

# Ray ends a job's workers, and a cluster that the driver started, within this time of the driver's exit.
_SHUTDOWN_SECONDS = 30
# `ray job stop` sends SIGTERM, and records the job's end up to this long afterwards.
_STOP_SECONDS = 4
_TRACEBACK_LINES = 150
_ENDED_FROM_OUTSIDE = (Ending.CANCELLED, Ending.INTERRUPTED, Ending.TIME_LIMIT, Ending.PREEMPTED)


def lower_if_harmless(facts: Facts, occurrences: Iterable[Occurrence]) -> None:
    every_run = runs(facts).all
    # A driver that has called ray.init() takes its cluster down with it.
    last = every_run[-1] if every_run and not facts.bundle.manifest.live else None
    errors: dict[tuple[str, str], dict[Occurrence, str | None]] = defaultdict(dict)
    job_end = slurm_job_end(facts)
    for o in occurrences:
        if o.rule.family != "runs" and _is_after_slurm_job(o, job_end):
            o.observation.severity, o.observation.ongoing, o.is_harmless = "info", False, True
            o.observation.summary += (
                " It began after the Slurm job had ended, when Slurm kills every process."
            )
        is_past_error = o.observation.severity == "error" and not o.observation.ongoing
        if is_past_error and o.rule.run_effect != "none" and o.rule.family != "runs":
            errors[o.rule.id, o.observation.key][o] = _why_harmless(o, last)
    for reasons in errors.values():
        # A line without a time is judged like the other reports of the same fault.
        dated = {reason for occurrence, reason in reasons.items() if occurrence.span}
        shared = dated.pop() if len(dated) == 1 else None
        for occurrence, reason in reasons.items():
            if why := reason or (not occurrence.span and not occurrence.pasted and shared):
                occurrence.observation.severity, occurrence.is_harmless = "warning", True
                occurrence.observation.summary += f" {why}"


def _is_after_slurm_job(occurrence: Occurrence, job_end: float | None) -> bool:
    # A job's own failure can be logged in the second in which the job ends.
    is_of_ray = occurrence.run is None and not occurrence.rule.links.from_kernel
    return _began_after(occurrence, job_end, 0 if is_of_ray else 1)


def _why_harmless(occurrence: Occurrence, last: Run | None) -> str | None:
    run = occurrence.run
    if _is_during_shutdown(occurrence, run or last):
        return "It happened after the run had ended, while Ray was shutting its processes down."
    if run is None:
        return None
    output = run.output if run.output and run.output.file == occurrence.file else None
    if run.ending is Ending.SUCCESS and not _began_after(occurrence, run.ended, _SHUTDOWN_SECONDS):
        return "The run succeeded all the same."
    if output and output.went_on_after(occurrence.position):
        return "The run went on after it."
    return "It happened while the run was being ended." if _is_part_of_a_stop(occurrence, run) else None


def _is_part_of_a_stop(occurrence: Occurrence, run: Run) -> bool:
    if run.ending not in _ENDED_FROM_OUTSIDE:
        return False
    if not (run.output and run.output.ending and run.output.file == occurrence.file):
        return _began_after(occurrence, run.ended, -_STOP_SECONDS) and not _began_after(
            occurrence, run.ended, _SHUTDOWN_SECONDS
        )
    # Ctrl-C reaches Ray's daemons too, and the lost connections can be printed before the traceback.
    links = occurrence.rule.links
    is_lost_daemon = (
        links.reach == "cluster" or links.after_death_of
    ) and occurrence.rule.run_effect == "ends"
    early = _TRACEBACK_LINES if run.ending is Ending.INTERRUPTED and is_lost_daemon else 0
    return occurrence.position.line + early > run.output.ending.line


def _is_during_shutdown(occurrence: Occurrence, run: Run | None) -> bool:
    # The driver's own death is what disconnects it, and some causes are logged after their effects.
    if not run or occurrence.observation.struck == "driver" or occurrence.rule.links.from_kernel:
        return False
    if run.output and run.output.file == occurrence.file:
        return False
    return _began_after(occurrence, run.disconnected) and not _began_after(
        occurrence, run.disconnected, _SHUTDOWN_SECONDS
    )


def _began_after(occurrence: Occurrence, time: float | None, margin: float = 0) -> bool:
    return bool(time and occurrence.span and occurrence.span[0] >= time + margin)
