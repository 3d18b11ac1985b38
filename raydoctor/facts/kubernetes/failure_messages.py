"""The errors that RayJobs and RayServices quote in their status. They often hold a traceback."""

from collections.abc import Iterator

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.kubernetes.values import parse_time


class FailureMessage(Struct):
    text: str
    # The row that holds it.
    row: Evidence
    # The job, or the Serve application and deployment.
    about: dict[str, object]
    time: float | None
    ongoing: bool = False


def failure_messages(facts: Facts) -> Iterator[FailureMessage]:
    """Yield the errors in collected resources. Pasted ones are already read as part of the text."""
    if not facts.bundle.get("kubernetes/resources.json"):
        return
    objects = kubernetes_objects(facts)
    for job in objects.jobs:
        if job.has_failed and job.status.message and not job.source.lines:
            ended = parse_time(job.status.end_time)
            yield FailureMessage(job.status.message, job.cite(""), {"job": job.job_id}, ended)
    for service in objects.services:
        for unit in service.unready_units if not service.source.lines else ():
            about: dict[str, object] = {"application": unit.application, "deployment": unit.deployment}
            text = f"{unit.message}\nstatus: {unit.status}"
            yield FailureMessage(text, service.cite(""), about, facts.clock.now, ongoing=True)
