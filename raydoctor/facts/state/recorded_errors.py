"""Errors that Ray's state holds as text. A plain driver's output is in no file, so many are only here."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.json_files import read_document
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.facts.kubernetes.resources import RayJob, RayService
from raydoctor.facts.state.tables import Task, actors, jobs, nodes_by_id, tasks
from raydoctor.parsers.kubernetes.values import parse_time

_SERVE_STATUS = "cluster/serve.json"
_TASK_ERRORS = ("TASK_EXECUTION_EXCEPTION", "RUNTIME_ENV_SETUP_FAILED")
_ACTOR_ERRORS = {
    "creation_task_failure_context": "formatted_exception_string",
    "runtime_env_failed_context": "error_message",
}
# A job's failed tasks mostly fail alike, so the latest distinct errors are enough.
_MAX_TASK_ERRORS = 200


class ReportedError(Struct):
    text: str
    cited_file: str
    cited_line: int | None
    # What the record says of itself, under the names that signatures use for their captures.
    about: dict[str, object]
    time: float | None = None
    count: int = 1
    ongoing: bool = False
    # A later attempt of the same task finished.
    was_retried: bool = False


class ServeUnit(Struct):
    """An application, or one of its deployments."""

    status: str = ""
    message: str = ""
    deployments: "dict[str, ServeUnit]" = {}


class _ServeStatus(Struct):
    applications: dict[str, ServeUnit] = {}


@view
def serve_applications(facts: Facts) -> dict[str, ServeUnit]:
    return read_document(facts, _SERVE_STATUS, _ServeStatus).applications


@view
def reported_errors(facts: Facts) -> list[ReportedError]:
    sources = (_of_kuberay, _of_serve, _of_jobs, _of_actors, _of_tasks)
    return [error for source in sources for error in source(facts)]


def _of_kuberay(facts: Facts) -> Iterator[ReportedError]:
    """Yield the errors in collected resources. Pasted ones are already read as part of the text."""
    if not facts.bundle.get("kubernetes/resources.json"):
        return
    for each in (each for each in kubernetes_objects(facts).resources if not each.source.lines):
        row = each.source.member.cited_as, each.source.row
        if isinstance(each, RayJob) and each.has_failed and each.status.message:
            yield ReportedError(
                each.status.message, *row, {"job": each.job_id}, parse_time(each.status.end_time)
            )
        for unit in each.unready_units if isinstance(each, RayService) else ():
            about: dict[str, object] = {"application": unit.application, "deployment": unit.deployment}
            text = f"{unit.message}\nstatus: {unit.status}"
            yield ReportedError(text, *row, about, facts.clock.now, ongoing=True)


def _of_serve(facts: Facts) -> Iterator[ReportedError]:
    with suppress(Missing):
        for name, application in serve_applications(facts).items():
            units = {key: unit for key, unit in application.deployments.items() if unit.message}
            for deployment, unit in (units or {"": application}).items():
                if unit.status not in ("HEALTHY", "RUNNING"):
                    text = f"{unit.message}\nstatus: {unit.status}"
                    about: dict[str, object] = {"application": name, "deployment": deployment}
                    yield ReportedError(text, _SERVE_STATUS, None, about, facts.clock.now, ongoing=True)


def _of_jobs(facts: Facts) -> Iterator[ReportedError]:
    for job in optional(jobs, facts):
        if job.status == "FAILED" and job.message:
            time = job.end_time / 1000 or None
            yield ReportedError(job.message, job.cited_file, job.cited_line, {"job": job.label}, time)


def _of_actors(facts: Facts) -> Iterator[ReportedError]:
    # A constructor's task has the same error, and also its time.
    known = {task.actor_id for task in _failed_tasks(facts) if task.type == "ACTOR_CREATION_TASK"}
    for actor in (actor for actor in optional(actors, facts) if actor.actor_id not in known):
        for context, key in _ACTOR_ERRORS.items():
            cause = actor.death_cause.get(context)
            if isinstance(cause, dict) and isinstance(text := cause.get(key), str):
                about = {"actor": actor.actor_id, **_place(facts, actor.job_id, actor.node_id, actor.pid)}
                yield ReportedError(text, actor.cited_file, actor.cited_line, about)


def _of_tasks(facts: Facts) -> list[ReportedError]:
    found: dict[tuple[str, str, str, bool], ReportedError] = {}
    finished = {task.task_id for task in optional(tasks, facts) if task.state == "FINISHED"}
    for task in sorted(_failed_tasks(facts), key=lambda task: -task.end_time_ms):
        retried = task.task_id in finished
        kind = (task.job_id, task.node_id, task.error_message.strip().rpartition("\n")[2], retried)
        if kind in found:
            found[kind].count += 1
        elif len(found) < _MAX_TASK_ERRORS:
            about = _place(facts, task.job_id, task.node_id, task.worker_pid)
            about |= {"worker": task.worker_id, "actor": task.actor_id, "runs": task.name.partition(".")[0]}
            time = task.end_time_ms / 1000 or None
            found[kind] = ReportedError(task.error_message, task.cited_file, task.cited_line, about, time)
            found[kind].was_retried = retried
    return list(found.values())


def _failed_tasks(facts: Facts) -> list[Task]:
    return [task for task in optional(tasks, facts) if task.error_type in _TASK_ERRORS]


def _place(facts: Facts, job_id: str, node_id: str, pid: int) -> dict[str, object]:
    node = nodes_by_id(facts).get(node_id)
    return {"job": job_id, "node": node_id, "address": node and node.node_ip, "pid": pid}
