"""Find the errors that cost no work: the run survived them, or they came with its shutdown."""

from collections import defaultdict
from collections.abc import Iterable

from raydoctor.diagnosis.occurrences import Occurrence
from raydoctor.facts.base import Facts
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.facts.runs.slurm import slurm_job_end

# Ray ends a job's workers, and a cluster that the driver started, within this time of the driver's exit.
SHUTDOWN_SECONDS = 30
# `ray job stop` sends SIGTERM, and records the job's end up to this long afterwards.
_STOP_SECONDS = 4


def mark_harmless(facts: Facts, occurrences: Iterable[Occurrence]) -> None:
    # A driver that has called ray.init() takes its cluster down with it.
    last = None if facts.bundle.manifest.live else next(reversed(runs(facts).all), None)
    job_end = slurm_job_end(facts)
    errors: dict[tuple[str, str], list[Occurrence]] = defaultdict(list)
    # A check that names the run has already judged the fault by it.
    for o in (o for o in occurrences if not o.observation.run):
        # A job's own failure can be logged in the second in which the job ends.
        if _began_after(o, job_end, 1 if o.run or o.rule.links.from_kernel else 0):
            o.harmless = "It began after the Slurm job had ended, when Slurm kills every process."
            o.is_expected, o.observation.ongoing = True, False
        elif o.severity == "error" and not o.observation.ongoing and o.rule.run_effect != "none":
            o.harmless = _why_harmless(o, last)
            errors[o.rule.id, o.observation.key].append(o)
    for alike in errors.values():
        # A line without a time is judged like the other reports of the same fault.
        if len(dated := {o.harmless for o in alike if o.span}) == 1:
            for o in (o for o in alike if not o.span and not o.pasted):
                o.harmless = o.harmless or min(dated)


def _why_harmless(occurrence: Occurrence, last: Run | None) -> str:
    run = occurrence.run
    if _is_during_shutdown(occurrence, run or last):
        return "It happened after the run had ended, while Ray was shutting its processes down."
    if run and run.ending is Ending.SUCCESS and not _began_after(occurrence, run.ended, SHUTDOWN_SECONDS):
        # A notebook's later cells say nothing of the work that the fault struck.
        is_notebook = any(logged.chain.from_notebook for logged in run.exceptions)
        return "Later cells ran after it." if is_notebook else "The run succeeded all the same."
    is_fatal = run and run.exception in occurrence.exceptions
    is_elsewhere = run and occurrence.span and occurrence.exact_time and run.worked_after(occurrence.span[1])
    if not is_fatal and (is_elsewhere or occurrence.timeline.went_on_after(occurrence.position)):
        return "The run went on after it." if run else "Ray started after it."
    return "It happened while the run was being ended." if run and _is_part_of_a_stop(occurrence, run) else ""


def _is_part_of_a_stop(occurrence: Occurrence, run: Run) -> bool:
    if not run.ending.is_imposed:
        return False
    output = run.output_in(occurrence.file)
    if not (output and output.ending):
        return _began_within(occurrence, run.ended, -_STOP_SECONDS)
    # Ctrl-C reaches Ray's daemons too, and the lost connections can be printed before the traceback.
    links, time = occurrence.rule.links, output.ending.line.time
    is_lost_daemon = (
        links.reach == "cluster" or links.after_death_of
    ) and occurrence.rule.run_effect == "ends"
    is_with_it = not occurrence.span or _began_after(occurrence, time, -_STOP_SECONDS)
    return occurrence.position > output.ending.position or bool(
        run.ending is Ending.INTERRUPTED and is_lost_daemon and is_with_it
    )


def _is_during_shutdown(occurrence: Occurrence, run: Run | None) -> bool:
    # The driver's own death is what disconnects it, and some causes are logged after their effects.
    if not run or occurrence.observation.struck == "driver" or occurrence.rule.links.from_kernel:
        return False
    return not run.output_in(occurrence.file) and _began_within(occurrence, run.disconnected, 0)


def _began_within(occurrence: Occurrence, end: float | None, margin: float) -> bool:
    return _began_after(occurrence, end, margin) and not _began_after(occurrence, end, SHUTDOWN_SECONDS)


def _began_after(occurrence: Occurrence, time: float | None, margin: float) -> bool:
    return bool(time and occurrence.span and occurrence.span[0] >= time + margin)
