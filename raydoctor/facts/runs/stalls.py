"""Tell whether a run had stopped advancing long before its time limit."""

from itertools import pairwise

from raydoctor.facts.runs.model import Ending, Run
from raydoctor.facts.runs.timeline import Kind
from raydoctor.phrases import duration

# A silence counts if it is this long, and this many times the longest between two earlier steps.
_SECONDS, _TIMES = 600, 5


def stall(run: Run) -> str:
    """Return a sentence that says so, or "". Only the program's own clock is read, never Slurm's."""
    if run.ending is not Ending.TIME_LIMIT:
        return ""
    if run.trials and run.trials.unfinished and not run.trials.has_results and not run.progress:
        return "Its output shows no result from any trial."
    for output in run.outputs:
        times = [event.line.time for event in output.timeline.of_kind(Kind.WORK) if event.line.time]
        # Steps that share a time have taken it from a line above them.
        gaps = [later - earlier for earlier, later in pairwise(times)]
        silence = (run.last_time or 0) - times[-1] if gaps and gaps[-1] else 0
        if silence >= _SECONDS and silence >= _TIMES * max(gaps):
            return f"It had stalled: it logged no progress in its last {duration(silence)}."
    return ""
