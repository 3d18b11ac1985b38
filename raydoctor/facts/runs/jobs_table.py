"""Find the runs in Ray's jobs table."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.runs.model import Ending, Run, RunKind, run_source
from raydoctor.facts.state.tables import Job, jobs
from raydoctor.parsers import run_events
from raydoctor.phrases import shorten

_ENDINGS = {"SUCCEEDED": Ending.SUCCESS, "STOPPED": Ending.CANCELLED, "FAILED": Ending.FAILURE}
_BEFORE_THE_ENTRYPOINT = (
    "RUNTIME_ENV_SETUP_FAILURE",
    "JOB_SUPERVISOR_ACTOR_START_TIMEOUT",
    "JOB_SUPERVISOR_ACTOR_START_FAILURE",
    "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE",
    "JOB_ENTRYPOINT_COMMAND_START_ERROR",
)


@run_source
def runs_in_jobs_table(facts: Facts) -> Iterator[Run]:
    return (_run(job) for job in jobs(facts) if job.label)


def _run(job: Job) -> Run:
    headline = shorten(job.message.strip().partition("\n")[0], 300)
    run = Run(
        name=job.label,
        kind=RunKind.JOB if job.submission_id else RunKind.DRIVER,
        ending=_ENDINGS.get(job.status, Ending.RUNNING),
        ids={job.job_id, job.submission_id} - {""},
        started=job.start_time / 1000 or None,
        ended=(job.end_time / 1000 or None) if job.finished else None,
        has_started=job.status != "PENDING",
        entrypoint=job.entrypoint,
        evidence=[job.cite(f"{job.label} is {job.status}. {headline}".strip())],
    )
    if job.finished and not job.submission_id:
        # Ray does not see a plain driver's exit status, and lists every one that has ended as SUCCEEDED.
        run.ending, run.evidence = Ending.UNKNOWN, [job.cite(f"Driver {job.label} has ended.")]
    elif job.error_type in _BEFORE_THE_ENTRYPOINT:
        run.ending, run.message = Ending.NEVER_STARTED, headline.rstrip(".")
    elif job.status == "FAILED" and (event := run_events.parse(headline)) and event.exit_code:
        run.record_exit(event.exit_code)
    return run
