"""The job that wrote a log line, and whether that job still runs."""

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.state import tables
from raydoctor.logs.model import Hit
from raydoctor.text.lazy_regex import lazy_regex

_DRIVER_LOG = lazy_regex(r"job-driver-(.+)\.log")
_JOB_FIELD = lazy_regex(r'"job_id": "([0-9a-f]{8})"')


def job_of(facts: Facts, hit: Hit) -> str:
    """Return the job's id, its submission id if the id is unknown, or ""."""
    if named := _DRIVER_LOG.fullmatch(hit.member.name):
        ids = (job.job_id for job in optional(tables.jobs, facts) if job.submission_id == named[1])
        return next(ids, "") or named[1]
    in_record = _JOB_FIELD.search(hit.line.raw) if hit.member.name.startswith("ray-train-") else None
    return hit.line.origin.job_id or (in_record[1] if in_record else "")


def may_be_running(facts: Facts, job_id: str) -> bool:
    """Return True if the cluster was up and does not list the job as ended."""
    job = tables.jobs_by_id(facts).get(job_id)
    return bool(facts.bundle.manifest.live) and not (job and job.finished)


def of_this_session(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.member.area != "previous-logs"]
