"""What Ray reports when a worker or an actor is gone, in its logs and its tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.processes.identity import SUPERVISOR_CLASS, ProcessIdentity
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.phrases import shorten

# Who says so: the caller that got an exception, the job manager, the raylet of a busy worker, the actor
# and task tables, or the GCS, which also records the exits of idle workers.
Source = Literal["caller", "job", "raylet", "table", "gcs"]

_FIELDS = {
    "worker_id": r"(?:Worker ID: |worker id = |worker_id=)([0-9a-f]{40,56})",
    "actor_id": r"(?:actor_id: |The actor (?=\w+ is unavailable)|Task ID: f{16})([0-9a-f]{32})",
    "node_id": r"(?:Node I[Dd]: |node id = |node_id=)([0-9a-f]{40,56})",
    "address": r"(?:Worker IP address: |\bip: |, address = )([\w.:-]*\w)",
    "name": r"class_name: (?:[\w.]{1,200}<locals>\.){0,5}([\w.:<>-]+)",
    "job": r"(?:_ray_internal_job_actor_|supervisor actor for |supervisor for job |[Jj]ob '"
    r"|a ray job )([\w.-]*\w)",
}
_PID = re.compile(r"(?:Worker PID|\bpid): (\d{1,9})")
_ACTOR_DIED = "The actor died unexpectedly"
_REASON = r"The actor (?:is dead|died) because (?:its|it was|all|because)"
_CONTINUATION = re.compile(
    rf"\s*(?:$|(?:class_name|actor_id|pid|name|namespace|ip): |{_REASON}|Worker exit )"
)
_WRAPPED = re.compile(r"\s*(?:Worker|Node|RayTask|Lease) ")
_JOB_FAILED = re.compile(
    r"Job supervisor actor (?:for \S+ )?died|to get job supervisor|JOB_SUPERVISOR_ACTOR_DIED"
    r"|Job supervisor for job \S+ failed unexpectedly: The actor died"
)

_CALLER = scan_for(
    *[_ACTOR_DIED, "The worker died unexpectedly", "WorkerCrashedError", "ActorUnavailableError: "],
    *["exceptions.RayActorError", "exceptions.ActorDiedError"],
    *[
        "Unexpected error occurred: Task was killed",
        "Job supervisor actor ",
        "to get job supervisor",
        "JOB_SUPERVISOR_ACTOR_DIED",
    ],
    regex=rf"{_ACTOR_DIED}|The worker died unexpectedly|^ray\.exceptions\.\w+:?\s*$"
    rf"|ActorUnavailableError: The actor|occurred: Task was killed|{_JOB_FAILED.pattern}",
    before=4,
    after=16,
)
# Healthy clusters log these words too, so alone they count only in pasted text.
_REASON_ALONE = scan_for(
    *["The actor is dead because ", "The actor died because its", "Worker exit type: "],
    *["Worker unexpectedly exits with a connection error", "There are some potential root causes"],
    regex=rf"{_REASON}|Worker exit type: |Worker unexpectedly exits|potential root causes",
    before=7,
    files=("*.txt",),
)
_RAYLET = scan_for("A worker died or was killed while executing", after=9)
_GCS = scan_for("exit_type = SYSTEM_ERROR", regex="Reporting worker exit")


@dataclass(frozen=True)
class Notice:
    source: Source
    who: ProcessIdentity
    text: str
    evidence: Evidence
    time: float | None = None
    pasted: bool = False
    # How many like it the line stands for, where a driver or the scanner folded them.
    count: int = 1


def notices(facts: Facts) -> list[Notice]:
    found = list(_from_tables(facts))
    has_tables = bool(found) or tables.is_whole(facts, "workers")
    return found + (optional(_from_logs, facts) if has_tables else _from_logs(facts))


def _from_logs(facts: Facts) -> list[Notice]:
    blocks: list[tuple[Source, Hit, list[Line]]] = [("gcs", hit, [hit.line]) for hit in facts.hits(_GCS)]
    blocks += [("caller", hit, _block(hit, _CONTINUATION)) for hit in facts.hits(_CALLER)]
    blocks += [("raylet", hit, _block(hit, _WRAPPED)) for hit in facts.hits(_RAYLET)]
    taken = {(hit.member, line.position) for _, hit, lines in blocks for line in lines}
    for hit in facts.hits(_REASON_ALONE):
        if hit.member.is_pasted and (hit.member, hit.line.position) not in taken:
            fields = [line for line in hit.before if _CONTINUATION.match(line.text)]
            blocks.append(("caller", hit, [*fields, hit.line]))
    return [_notice(source, hit, "\n".join(line.text for line in lines)) for source, hit, lines in blocks]


def _block(hit: Hit, continuation: re.Pattern[str]) -> list[Line]:
    return [hit.line, *takewhile(lambda line: continuation.match(line.text), hit.after)]


def _notice(source: Source, hit: Hit, text: str) -> Notice:
    who = _named_in(text, own_ids=source == "gcs")
    notice = Notice(source, who, text, hit.cite(), hit.time, hit.member.is_pasted, hit.count)
    return (
        _as_job_failure(notice, "\n".join(line.text for line in hit.before)) if source == "caller" else notice
    )


def _named_in(text: str, own_ids: bool = False) -> ProcessIdentity:
    # Structured logging appends the ids of the process that reports, which are not the dead one's.
    text = text if own_ids else re.sub(r"\b(?:worker|node|actor)_id=\w+", "", text)
    found = {name: match[1] if (match := re.search(regex, text)) else "" for name, regex in _FIELDS.items()}
    pid = _PID.search(text)
    return ProcessIdentity(
        role="driver" if found["worker_id"].endswith("f" * 32) else "worker",
        name=SUPERVISOR_CLASS if "_ray_internal_job_actor_" in text else found["name"],
        runs="actor" if found["actor_id"] or "The actor" in text else "task" if "this task" in text else "",
        worker_id=found["worker_id"],
        actor_id=found["actor_id"],
        job=found["job"],
        pid=int(pid[1]) if pid else 0,
        node_id=found["node_id"],
        address=found["address"],
    )


def _as_job_failure(notice: Notice, context: str = "") -> Notice:
    """Old Ray calls a supervisor's death an unexpected error."""
    old_wording = re.search(
        "Unexpected error occurred: (?:The actor died|.*running low on memory)", notice.text
    )
    if not (old_wording or _JOB_FAILED.search(notice.text)):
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
        if task.error_type == "WORKER_DIED" and task.worker_id and not task.actor_id:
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
