"""Find how a Slurm job ended, from its record in scontrol or sacct."""

from collections.abc import Iterator

from raydoctor.bundle.model import SLURM_JOB, SLURM_OUTPUT
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.json_files import Record, read_rows
from raydoctor.facts.runs.command_record import RECORD
from raydoctor.facts.runs.model import Ending, Run, RunKind, run_source
from raydoctor.facts.runs.timeline import Strength

# States in which Slurm ended the job.
_IMPOSED = {
    "TIMEOUT": Ending.TIME_LIMIT,
    "DEADLINE": Ending.TIME_LIMIT,
    "OUT_OF_MEMORY": Ending.OUT_OF_MEMORY,
    "NODE_FAIL": Ending.NODE_FAILURE,
    "BOOT_FAIL": Ending.NEVER_STARTED,
    "PREEMPTED": Ending.PREEMPTED,
    "REQUEUED": Ending.REQUEUED,
    "CANCELLED": Ending.CANCELLED,
}
_EXITED = ("COMPLETED", "FAILED")
# While a job is COMPLETING, only its reason shows the state that it will have.
_REASONS = {"TimeLimit": "TIMEOUT", "OutOfMemory": "OUT_OF_MEMORY", "NodeDown": "NODE_FAIL"}


class SlurmJob(Record, kw_only=True):
    job_id: str
    state: str
    reason: str = ""
    exit_code: int = 0
    signal: int = 0
    start_time: float | None = None
    end_time: float | None = None
    time_limit: str = ""


def slurm_job_end(facts: Facts) -> float | None:
    """Return when Slurm began to kill the job's processes, or None if it has not."""
    jobs = optional(_jobs, facts)
    # Until a job ends, its end time is that of its time limit.
    return next((job.end_time for job in jobs if job.state in (*_IMPOSED, *_EXITED, "COMPLETING")), None)


@view
def _jobs(facts: Facts) -> list[SlurmJob]:
    return read_rows(facts, SLURM_JOB, SlurmJob)


@run_source
def slurm_runs(facts: Facts) -> Iterator[Run]:
    for job in _jobs(facts):
        state = _REASONS.get(job.reason, "") if job.state == "COMPLETING" else job.state
        outputs = set(
            filter(facts.bundle.get, (f"{SLURM_OUTPUT}{job.job_id}.{end}" for end in ("out", "err")))
        )
        run = Run(name=job.job_id, kind=RunKind.SLURM_JOB, started=job.start_time, ended=job.end_time)
        # Unless Slurm ended the job, its state is the script's, and a traceback in the output says more.
        run.strength = Strength.RECORDED if state in _IMPOSED else Strength.PRINTED
        run.ids = {job.job_id, *outputs}
        detail = f"; its time limit is {job.time_limit}" if state == "TIMEOUT" else ""
        if state in _IMPOSED:
            run.ending = _IMPOSED[state]
            run.ids.add(RECORD)
        elif state in _EXITED:
            run.record_exit(128 + job.signal if job.signal else job.exit_code)
            run.ending = Ending.FAILURE if state == "FAILED" and run.ending is Ending.SUCCESS else run.ending
            detail = f"; its exit code is {job.exit_code}:{job.signal}"
        elif state == "RUNNING" and outputs:
            run.ending, run.ended = Ending.RUNNING, None
        else:
            continue
        run.evidence = [job.cite(f"Slurm job {job.job_id} is {job.state}{detail}")]
        yield run
