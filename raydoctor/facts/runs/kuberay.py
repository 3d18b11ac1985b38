"""Each RayJob is a run."""

import re
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.facts.kubernetes.resources import RayJob
from raydoctor.facts.runs.model import Ending, Run, RunKind, run_source
from raydoctor.parsers.kubernetes.values import parse_time

_BY_JOB_STATUS = {"SUCCEEDED": Ending.SUCCESS, "STOPPED": Ending.CANCELLED}


@run_source
def ray_jobs(facts: Facts) -> Iterator[Run]:
    jobs = kubernetes_objects(facts).jobs
    for job in jobs:
        status = job.status
        if not job.is_applied:
            continue
        exit_code = re.match(r"Job entrypoint command failed with exit code (\d{1,3})", status.message)
        # A traceback that is pasted with one RayJob is that job's. Runs in text have their file as an id.
        text = job.source.member.cited_as if job.source.lines and len(jobs) == 1 else ""
        yield Run(
            name=job.name or job.job_id,
            kind=RunKind.RAY_JOB,
            ending=_ending(job),
            ids={job.name, job.job_id, text} - {""},
            started=parse_time(status.start_time),
            ended=parse_time(status.end_time),
            exit_code=int(exit_code[1]) if exit_code else None,
            has_started=job.has_run,
            evidence=[job.cite_status()],
        )


def _ending(job: RayJob) -> Ending:
    status = job.status
    if "DeadlineExceeded" in status.reason and job.has_failed:
        return Ending.TIME_LIMIT
    if status.job_status in _BY_JOB_STATUS:
        return _BY_JOB_STATUS[status.job_status]
    if job.has_failed:
        never_started = status.reason in ("SubmissionFailed", "ValidationFailed") and not job.has_run
        return Ending.NEVER_STARTED if never_started else Ending.FAILURE
    return Ending.RUNNING if status.job_deployment_status not in ("", "Complete") else Ending.UNKNOWN
