"""Report a run that failed without an exception, and say where its cause would show."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Ending, Run, RunKind
from raydoctor.facts.runs.stalls import stall
from raydoctor.rules.base import Observation, check

_CHECKPOINT = "Save checkpoints so that the next run can resume."
_STALLED = (
    "If it should have advanced in that time, a longer limit will not help. When it next stalls, "
    "`raydoctor collect` shows the line at which each worker waits."
)
_NATIVE = (
    "Native code crashed, and no stack from it was found in the input.",
    "Run the program with `PYTHONFAULTHANDLER=1`, which prints the Python line at the crash.",
)
_UNKNOWN = ("No traceback, exit code or signal was found that ended it.", "")
_REJECTED = "Python or the program rejected the command line."
_UPLOAD = (
    "A submitted job runs on the cluster, so its files must be there too: "
    "`ray job submit --working-dir .` uploads them."
)
# How Slurm's options are spelt in PBS and LSF, by words that only they print.
_OTHER_SCHEDULERS = {
    "PBS: ": {"sbatch --time": "qsub -l walltime="},
    "TERM_": {"sbatch --time": "bsub -W", "sbatch --mem": "bsub -M"},
}
_NOT_FOUND = (
    "The shell did not find that command.",
    "Install it in the image or environment that runs this, or activate that environment first. "
    "`pip install 'ray[default]'` provides `ray`.",
)
# The summary and the remedy, by signal and by ending.
_SIGNALS = {
    "SIGKILL": (
        "A process cannot log a SIGKILL. It most often comes from the kernel, when memory runs out.",
        "`dmesg -T | grep -i 'killed process'` on the driver's node shows a kill for memory. On Kubernetes, "
        "`kubectl describe pod` shows `OOMKilled`.",
    ),
    "SIGTERM": (
        "Something outside the program told it to end. Ray prints a stack trace then, but that is no crash.",
        "Look for what sent it: a scheduler's time limit or preemption, a pod's deletion, "
        "`ray stop`, `timeout`, or a launcher that ends its other processes once one has exited.",
    ),
    "SIGHUP": (
        "The terminal or SSH session that ran it was closed.",
        "Use `ray job submit`, `nohup` or `tmux`.",
    ),
}
_ENDINGS = {
    Ending.EXIT_CODE: (
        "No traceback was found that ended it. The program or its shell script may have chosen this code.",
        "",
    ),
    Ending.TIME_LIMIT: (
        "The scheduler ended it.",
        f"If it was making progress, raise the limit (`sbatch --time`). {_CHECKPOINT}",
    ),
    Ending.OUT_OF_MEMORY: (
        "Its processes used more memory than the scheduler had allocated. Ray's object store counts too.",
        "Ask for more (`sbatch --mem`), or run fewer workers. Ray sizes its object store by the "
        "machine's memory, so also set `--object-store-memory`.",
    ),
    Ending.NODE_FAILURE: ("The scheduler lost one of its nodes.", f"Submit it again. {_CHECKPOINT}"),
    Ending.PREEMPTED: ("The scheduler gave its nodes to another job.", f"Submit it again. {_CHECKPOINT}"),
    Ending.NEVER_STARTED: ("Its entrypoint never ran.", "`ray job status` prints the whole reason."),
    Ending.ALL_TRIALS_FAILED: (
        "The trials' exceptions were not found in the input.",
        "Each trial has its traceback in `error.txt` in its folder.",
    ),
}


@check("run-failed")
def failed_runs(facts: Facts) -> Iterator[Observation]:
    for run in runs(facts).all:
        if run.ending.outcome == "failed":
            summary, remedy = _explanation(run)
            last_line = [run.output.last_line] if run.output and run.output.last_line else []
            yield Observation(
                severity="error",
                title=f"{run.subject} {run.how_it_ended}{f': {run.message}' if run.message else ''}",
                summary=summary,
                remedy=remedy,
                evidence=list(dict.fromkeys([*run.evidence, *last_line])),
                key=" ".join(map(str, filter(None, (run.ending.name.lower(), run.signal or run.exit_code)))),
                run=run,
                times=[run.ended],
                details={
                    "signature": run.message or run.how_it_ended,
                    "exit_code": run.exit_code,
                    "signal": run.signal,
                },
            )


def _explanation(run: Run) -> tuple[str, str]:
    if stalled := stall(run):
        return stalled, _STALLED
    if run.ending is Ending.SIGNAL:
        return _SIGNALS.get(run.signal or "", _NATIVE)
    if run.message and run.ending in (Ending.FAILURE, Ending.EXIT_CODE) and run.output:
        is_submitted = run.kind in (RunKind.RAY_JOB, RunKind.JOB) or run.is_excerpt
        return _NOT_FOUND if run.message.endswith("not found`") else (_REJECTED, _UPLOAD * is_submitted)
    summary, remedy = _ENDINGS.get(run.ending, _UNKNOWN)
    for mark, options in _OTHER_SCHEDULERS.items():
        if any(mark in cited.text for cited in run.evidence):
            for slurms, own in options.items():
                remedy = remedy.replace(slurms, own)
    return summary, remedy
