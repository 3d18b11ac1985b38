"""Complete a process's identity from the state tables and the workers' log files."""

import re
from collections import defaultdict
from contextlib import suppress

from msgspec.structs import replace

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.identity import SUPERVISOR_CLASS, ProcessIdentity
from raydoctor.facts.state import tables
from raydoctor.text.lazy_regex import lazy_regex

_STDERR_FILE = lazy_regex(r"worker-(?P<worker>[0-9a-f]{56})(?:-[0-9a-f]{8})?-(?P<pid>\d{1,9})\.err")
_MARKER = lazy_regex(rb"^:(actor_name|task_name|job_id):(.{1,200})$", re.MULTILINE)


class Roster:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._workers = {worker.worker_id: worker for worker in optional(tables.workers, facts)}
        self._workers_by_pid = defaultdict(list)
        for worker in self._workers.values():
            self._workers_by_pid[worker.pid].append(worker)
        self._actors = {actor.actor_id: actor for actor in optional(tables.actors, facts)}
        self._actors_by_process = {(a.node_id, a.pid): a for a in self._actors.values() if a.pid}
        tasks = sorted(optional(tables.tasks, facts), key=lambda task: task.start_time_ms)
        self._last_tasks = {task.worker_id: task for task in tasks if task.worker_id}
        self.job_labels = {job.job_id: job.label for job in optional(tables.jobs, facts) if job.job_id}
        self.stderr_files: dict[str, Member] = {
            named["worker"]: member
            for member in facts.bundle.members
            if (named := _STDERR_FILE.fullmatch(member.name))
        }

    def complete(self, who: ProcessIdentity) -> ProcessIdentity:
        if actor := self._actors.get(who.actor_id):
            who = who.completed_by(ProcessIdentity(node_id=actor.node_id, pid=actor.pid))
        if worker := self._workers.get(who.worker_id) or self._worker_by_pid(who):
            where = ProcessIdentity(
                worker_id=worker.worker_id, pid=worker.pid, node_id=worker.node_id, address=worker.ip
            )
            who = replace(
                who.completed_by(where), role="driver" if worker.worker_type == "DRIVER" else "worker"
            )
        who = self._with_work(self._with_markers(who))
        node = tables.nodes_by_id(self._facts).get(who.node_id)
        host = tables.host_of_node(self._facts, who.node_id)
        who = who.completed_by(ProcessIdentity(address=node.node_ip if node else "", host=host or ""))
        return replace(who, job=self.job_labels.get(who.job, who.job))

    def running(self, pid: int, address: str = "", host: str = "") -> ProcessIdentity:
        """Identify a process that was alive at the collection."""
        who = ProcessIdentity(pid=pid, address=address, host=host)
        for worker in self._workers_by_pid.get(pid, ()):
            is_there = not host or tables.host_of_node(self._facts, worker.node_id) in (None, host)
            if worker.is_alive and is_there and address in ("", worker.ip):
                # A driver's worker id starts with its job's id.
                job = worker.worker_id[:8] if worker.worker_type == "DRIVER" else ""
                return self.complete(replace(who, worker_id=worker.worker_id, job=job))
        return who

    def place(self, who: ProcessIdentity) -> str:
        """Return the address, host name or node id of the process's node."""
        return who.address or tables.host_label(self._facts, who.host) or tables.short_id(who.node_id)

    def _worker_by_pid(self, who: ProcessIdentity) -> tables.Worker | None:
        if who.worker_id or who.role not in ("worker", "driver", None):
            return None
        matching = [
            worker
            for worker in self._workers_by_pid.get(who.pid, ())
            if not worker.is_alive
            and who.node_id in ("", worker.node_id)
            and who.address in ("", worker.ip)
            and (not who.host or tables.host_of_node(self._facts, worker.node_id) in (None, who.host))
        ]
        return matching[0] if len(matching) == 1 else None

    def _with_work(self, who: ProcessIdentity) -> ProcessIdentity:
        task = self._last_tasks.get(who.worker_id)
        actor = self._actors.get(who.actor_id or (task.actor_id if task else ""))
        if actor := actor or (None if task else self._actors_by_process.get((who.node_id, who.pid))):
            job = actor.supervised_job or actor.job_id
            name = SUPERVISOR_CLASS if actor.supervised_job else actor.class_name
            return replace(who, name=name, runs="actor", actor_id=actor.actor_id, job=job)
        if task:
            return replace(who, name=task.name, runs="actor" if task.actor_id else "task", job=task.job_id)
        return who

    def _with_markers(self, who: ProcessIdentity) -> ProcessIdentity:
        member = self.stderr_files.get(who.worker_id)
        if member is None:
            return who
        markers: dict[bytes, bytes] = {}
        with suppress(OSError):
            for chunk in member.chunks():
                markers.update(_MARKER.findall(chunk))
        actor, task, job = (
            markers.get(kind, b"").decode(errors="replace").strip()
            for kind in (b"actor_name", b"task_name", b"job_id")
        )
        runs = (
            ProcessIdentity(name=actor, runs="actor")
            if actor
            else ProcessIdentity(name=task, runs="task" if task else "")
        )
        # A supervisor's marker names the job of the agent that started it.
        found = ProcessIdentity(role="worker", job="" if runs.is_supervisor else job, host=member.host or "")
        return who.completed_by(runs).completed_by(found)


@view
def roster(facts: Facts) -> Roster:
    return Roster(facts)
