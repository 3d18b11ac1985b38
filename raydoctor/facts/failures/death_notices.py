"""Each message in Ray's logs and tables that reports the death of a worker or an actor."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.processes.identity import SUPERVISOR_CLASS, ProcessIdentity
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, Line
from raydoctor.parsers.failures.worker_deaths import (
    CALLER,
    GCS,
    RAYLET,
    REASON_ALONE,
    is_job_failure,
    message_lines,
    parse_fields,
)
from raydoctor.phrases import shorten

# Who reports a death. "caller" got an exception, and "job" is the job manager. The raylet reports only busy
# workers, while the GCS also records the exits of idle ones.
Source = Literal["caller", "job", "raylet", "table", "gcs"]


class Notice(Struct, frozen=True):
    source: Source
    who: ProcessIdentity
    text: str
    evidence: Evidence
    time: float | None = None
    pasted: bool = False
    # The number of similar lines that a driver or the scanner folded into this one.
    count: int = 1


def notices(facts: Facts) -> list[Notice]:
    found = list(_from_tables(facts))
    has_tables = bool(found) or tables.is_whole(facts, "workers")
    return found + (optional(_from_logs, facts) if has_tables else _from_logs(facts))


def _from_logs(facts: Facts) -> list[Notice]:
    blocks: list[tuple[Source, Hit, list[Line]]] = [("gcs", hit, [hit.line]) for hit in facts.hits(GCS)]
    blocks += [("caller", hit, message_lines(hit)) for hit in facts.hits(CALLER)]
    blocks += [("raylet", hit, message_lines(hit)) for hit in facts.hits(RAYLET)]
    taken = {(hit.member, line.position) for _, hit, lines in blocks for line in lines}
    for hit in facts.hits(REASON_ALONE):
        if hit.member.is_pasted and (hit.member, hit.line.position) not in taken:
            blocks.append(("caller", hit, message_lines(hit)))
    return [_notice(source, hit, "\n".join(line.text for line in lines)) for source, hit, lines in blocks]


def _notice(source: Source, hit: Hit, text: str) -> Notice:
    who = _named_in(text, own_ids=source == "gcs")
    notice = Notice(source, who, text, hit.cite(), hit.time, hit.member.is_pasted, hit.count)
    return (
        _as_job_failure(notice, "\n".join(line.text for line in hit.before)) if source == "caller" else notice
    )


def _named_in(text: str, own_ids: bool = False) -> ProcessIdentity:
    found = parse_fields(text, own_ids)
    return ProcessIdentity(
        role="driver" if found["worker_id"].endswith("f" * 32) else "worker",
        name=SUPERVISOR_CLASS if "_ray_internal_job_actor_" in text else found["name"],
        runs="actor" if found["actor_id"] or "The actor" in text else "task" if "this task" in text else "",
        worker_id=found["worker_id"],
        actor_id=found["actor_id"],
        job=found["job"],
        pid=int(found["pid"] or 0),
        node_id=found["node_id"],
        address=found["address"],
    )


def _as_job_failure(notice: Notice, context: str = "") -> Notice:
    if not is_job_failure(notice.text):
        return notice
    job = notice.who.job or _named_in(context).job
    return replace(
        notice, source="job", who=replace(notice.who, name=SUPERVISOR_CLASS, runs="actor", job=job)
    )


def _from_tables(facts: Facts) -> Iterator[Notice]:
    for worker in optional(tables.workers, facts):
        if worker.exit_type in ("SYSTEM_ERROR", "NODE_OUT_OF_MEMORY"):
            text = f"Worker exit type: {worker.exit_type} Worker exit detail: {worker.exit_detail}"
            cited = worker.cite(
                f"worker {worker.worker_id[:8]} (pid {worker.pid}): exit_type {worker.exit_type}"
            )
            yield Notice(
                "gcs",
                ProcessIdentity(worker_id=worker.worker_id),
                text,
                cited,
                worker.end_time_ms / 1000 or None,
            )
    for actor in optional(tables.actors, facts):
        context = actor.death_cause.get("actor_died_error_context")
        text = str(context.get("error_message", "")) if isinstance(context, dict) else ""
        if actor.state == "DEAD" and re.search(
            "process has died.*SYSTEM_ERROR|node has died", text, re.DOTALL
        ):
            cited = actor.cite(f"actor {actor.class_name} (pid {actor.pid}) is DEAD: {shorten(text, 110)}")
            node = tables.nodes_by_id(facts).get(actor.node_id) if "node has died" in text else None
            time = node.end_time_ms / 1000 or None if node else None
            yield Notice("table", ProcessIdentity(role="worker", actor_id=actor.actor_id), text, cited, time)
    for task in optional(tables.tasks, facts):
        # When a job ends, the GCS gives this error to all of its unfinished tasks.
        job_ended = "Marking all non-terminal tasks as failed" in task.error_message
        if task.error_type == "WORKER_DIED" and task.worker_id and not (task.actor_id or job_ended):
            cited = task.cite(f"task {task.name}, attempt {task.attempt_number + 1}: {task.error_type}")
            who = ProcessIdentity(role="worker", worker_id=task.worker_id, node_id=task.node_id)
            yield Notice("table", who, task.error_message, cited, task.end_time_ms / 1000 or None)
    for job in optional(tables.jobs, facts):
        text = f"{job.error_type} {job.message}"
        cited = job.cite(f"job {job.label} {job.status}: {shorten(' '.join(job.message.split()), 130)}")
        who = replace(_named_in(job.message), job=job.label)
        notice = _as_job_failure(Notice("caller", who, text, cited, job.end_time / 1000 or None))
        # Any other message quotes the driver's last lines, which its log holds too.
        if job.status == "FAILED" and notice.source == "job" and "entrypoint command failed" not in text:
            yield notice
