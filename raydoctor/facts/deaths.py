"""What Ray reports when a worker or an actor is gone, from its logs and its tables, joined by process."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from raydoctor.facts import cluster
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.evidence import Evidence
from raydoctor.facts.identity import SUPERVISOR_CLASS, Who, by_process
from raydoctor.facts.logs.model import Hit, scan_for
from raydoctor.facts.roster import roster
from raydoctor.phrases import shorten

# Who says so: the caller that got an exception, the job manager, the raylet of a busy worker, the actor
# and task tables, or the GCS, which also records the exits of idle workers.
Source = Literal["caller", "job", "raylet", "table", "gcs"]
Manner = Literal[
    "intended",
    "memory-monitor",
    "constructor",
    "owner",
    "idle-node",
    "node",
    "sigterm",
    "exited",
    "vanished",
    "",
]

# The first that matches wins. Ray's lists of possible causes decide nothing.
_MANNERS: tuple[tuple[Manner, str], ...] = (
    ("memory-monitor", r"NODE_OUT_OF_MEMORY|running low on memory"),
    (
        "intended",
        r"INTENDED_|`ray\.kill`|killed by ray\.kill|all references to the actor|placement group was removed",
    ),
    ("constructor", r"USER_ERROR|CREATION_TASK_ERROR|in its creation task|in the initialization method"),
    ("owner", r"its owner has died"),
    ("idle-node", r"node that's idle|idle termination"),
    ("node", r"its node has died|actor's node was (?:terminated|preempted)|died by preemption"),
    ("sigterm", r"receives a SIGTERM"),
    ("exited", r"Worker exits (?:unexpectedly|with an exit code)"),
    ("vanished", r"SYSTEM_ERROR|connection error code|worker process has died"),
)
_FIELDS = {
    "worker_id": r"(?:Worker ID: |worker id = |worker_id=)([0-9a-f]{40,56})",
    "actor_id": r"(?:actor_id: |The actor (?=\w+ is unavailable)|Task ID: f{16})([0-9a-f]{32})",
    "node_id": r"(?:Node I[Dd]: |node id = |node_id=)([0-9a-f]{40,56})",
    "address": r"(?:Worker IP address: |\bip: |, address = )([\w.:-]*\w)",
    "name": r"class_name: ([\w.:<>-]+)",
    "job": r"(?:_ray_internal_job_actor_|supervisor actor for |supervisor for job |[Jj]ob '"
    r"|a ray job )([\w.-]*\w)",
}
_PID = re.compile(r"(?:Worker PID|\bpid): (\d{1,9})")
_DETAIL = re.compile(r"(?:Worker exit detail: |exit_detail = )(.+)")
_ACTOR_DIED = "The actor died unexpectedly before finishing this task"
_REASON = r"The actor (?:is dead|died) because (?:its|it was|all|because)"
_CONTINUATION = re.compile(
    rf"\s*(?:$|(?:class_name|actor_id|pid|name|namespace|ip): |{_REASON}|Worker exit )"
)
_JOB_FAILED = re.compile(
    r"Job supervisor actor (?:for \S+ )?died|to get job supervisor|JOB_SUPERVISOR_ACTOR_DIED"
    r"|Job supervisor for job \S+ failed unexpectedly: The actor died"
)

_CALLER = scan_for(
    *(
        _ACTOR_DIED,
        "The worker died unexpectedly while executing",
        "WorkerCrashedError",
        "ActorUnavailableError: ",
    ),
    *("Job supervisor actor ", "to get job supervisor", "JOB_SUPERVISOR_ACTOR_DIED"),
    regex=rf"{_ACTOR_DIED}|The worker died unexpectedly|exceptions\.WorkerCrashedError(?::|\s*$)"
    rf"|ActorUnavailableError: The actor|{_JOB_FAILED.pattern}",
    before=4,
    after=16,
)
# Healthy clusters log these words too, so alone they count only in pasted text.
_REASON_ALONE = scan_for(
    "The actor is dead because ", "The actor died because its", regex=_REASON, before=7, files=("*.txt",)
)
_RAYLET = scan_for("A worker died or was killed while executing", after=2)
_GCS = scan_for("exit_type = SYSTEM_ERROR", regex="Reporting worker exit")


@dataclass(frozen=True)
class Notice:
    source: Source
    who: Who
    text: str
    evidence: Evidence
    time: float | None = None
    pasted: bool = False


@dataclass
class Death:
    who: Who
    notices: list[Notice]

    @property
    def manner(self) -> Manner:
        text = " ".join(notice.text for notice in self.notices)
        return next((manner for manner, regex in _MANNERS if re.search(regex, text)), "")

    @property
    def time(self) -> float | None:
        """The GCS and the raylet notice at once; a caller may ask much later."""
        prompt = [n.time for n in self.notices if n.time and n.source in ("gcs", "raylet")]
        return min(prompt or [n.time for n in self.notices if n.time], default=None)

    @property
    def detail(self) -> str:
        return self.find(_DETAIL.pattern)

    def find(self, regex: str) -> str:
        return next((match[1] for n in self.notices if (match := re.search(regex, n.text))), "")

    def told_by(self, *sources: Source) -> bool:
        return any(notice.source in sources for notice in self.notices)


@view
def deaths(facts: Facts) -> list[Death]:
    notices = list(_from_tables(facts))
    has_tables = bool(notices) or cluster.is_whole(facts, "workers")
    notices += optional(_from_logs, facts) if has_tables else _from_logs(facts)
    named = [replace(notice, who=roster(facts).complete(notice.who)) for notice in notices]
    return [Death(who, group) for who, group in by_process(named, lambda notice: notice.who)]


def _from_logs(facts: Facts) -> list[Notice]:
    notices = []
    taken = set()
    for hit in facts.hits(_CALLER):
        block = [hit.line]
        for line in hit.after:
            if not _CONTINUATION.match(line.text):
                break
            block.append(line)
        taken |= {(hit.member, line.number) for line in block}
        notice = _notice("caller", hit, "\n".join(line.text for line in block))
        notices.append(_as_job_failure(notice, "\n".join(line.text for line in hit.before)))
    for hit in facts.hits(_REASON_ALONE):
        if hit.member.is_pasted and (hit.member, hit.line.number) not in taken:
            fields = [line.text for line in hit.before if _CONTINUATION.match(line.text)]
            notices.append(_notice("caller", hit, "\n".join([*fields, hit.line.text])))
    for hit in facts.hits(_RAYLET):
        wrapped = [
            line.text for line in hit.after if re.match(r"\s*(?:Worker|Node|RayTask|Lease) ", line.text)
        ]
        notices.append(_notice("raylet", hit, " ".join([hit.line.text, *wrapped])))
    return notices + [_notice("gcs", hit, hit.line.text) for hit in facts.hits(_GCS)]


def _notice(source: Source, hit: Hit, text: str) -> Notice:
    who = _named_in(text, own_ids=source == "gcs")
    return Notice(source, who, text, hit.cite(), hit.time, hit.member.is_pasted)


def _named_in(text: str, own_ids: bool = False) -> Who:
    # Structured logging appends the ids of the process that reports, which are not the dead one's.
    text = text if own_ids else re.sub(r"\b(?:worker|node|actor)_id=\w+", "", text)
    found = {name: match[1] if (match := re.search(regex, text)) else "" for name, regex in _FIELDS.items()}
    pid = _PID.search(text)
    return Who(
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
    old_wording = "Unexpected error occurred: The actor died" in notice.text
    if not (old_wording or _JOB_FAILED.search(notice.text)):
        return notice
    job = notice.who.job or _named_in(context).job
    return replace(
        notice, source="job", who=replace(notice.who, name=SUPERVISOR_CLASS, runs="actor", job=job)
    )


def _from_tables(facts: Facts) -> Iterator[Notice]:
    def when(node_id: str, milliseconds: float) -> float | None:
        return facts.clock.from_epoch(cluster.host_of_node(facts, node_id), milliseconds / 1000) or None

    for worker in optional(cluster.workers, facts):
        if worker.exit_type in ("SYSTEM_ERROR", "NODE_OUT_OF_MEMORY"):
            text = f"Worker exit type: {worker.exit_type} Worker exit detail: {worker.exit_detail}"
            cited = worker.cite(
                f"worker {worker.worker_id[:8]} (pid {worker.pid}): exit_type {worker.exit_type}"
            )
            yield Notice(
                "gcs", Who(worker_id=worker.worker_id), text, cited, when(worker.node_id, worker.end_time_ms)
            )
    for actor in optional(cluster.actors, facts):
        context = actor.death_cause.get("actor_died_error_context")
        text = str(context.get("error_message", "")) if isinstance(context, dict) else ""
        if actor.state == "DEAD" and re.search(
            "process has died.*SYSTEM_ERROR|node has died", text, re.DOTALL
        ):
            cited = actor.cite(f"actor {actor.class_name} (pid {actor.pid}) is DEAD: {shorten(text, 110)}")
            yield Notice("table", Who(role="worker", actor_id=actor.actor_id), text, cited)
    for task in optional(cluster.tasks, facts):
        if task.error_type == "WORKER_DIED" and task.worker_id and not task.actor_id:
            cited = task.cite(f"task {task.name}, attempt {task.attempt_number + 1}: {task.error_type}")
            who = Who(role="worker", worker_id=task.worker_id, node_id=task.node_id)
            yield Notice("table", who, task.error_message, cited, when(task.node_id, task.end_time_ms))
    for job in optional(cluster.jobs, facts):
        text = f"{job.error_type} {job.message}"
        cited = job.cite(f"job {job.label} {job.status}: {shorten(' '.join(job.message.split()), 130)}")
        who = replace(_named_in(job.message), job=job.label)
        notice = _as_job_failure(Notice("caller", who, text, cited, when(job.driver_node_id, job.end_time)))
        # Any other message quotes the driver's last lines, which its log holds too.
        if job.status == "FAILED" and notice.source == "job" and "entrypoint command failed" not in text:
            yield notice
