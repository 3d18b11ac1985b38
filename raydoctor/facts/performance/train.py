"""Groups of ranks, in Ray Train or any other actors of one class: where each is, and which of them wait."""

from collections import defaultdict
from itertools import pairwise
from statistics import median

from msgspec import Struct

from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.performance.jobs import of_this_session
from raydoctor.facts.processes.ranks import is_train_worker, output_of, printed_ranks, ranks
from raydoctor.facts.processes.stack_groups import ThreadPosition, find_position, position_of, stacks_of
from raydoctor.facts.processes.tables import process_tables
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import scan_for

_REPORT = scan_for("Reporting training result ", files=("ray-train-app-worker-*",))
# `ray.train.report`, `barrier` and `broadcast_from_rank_zero` all wait in this call.
_SYNCHRONIZE = "SynchronizationActor.broadcast_from_rank_zero"


class Rank(Struct):
    actor: tables.Actor
    # None if the input does not give it.
    number: int | None
    position: ThreadPosition | None
    stack: Evidence | None
    # True if it waits for the other ranks. None if the input cannot tell.
    waits: bool | None
    # Its thread did not run once between the two samples of the process table.
    is_still: bool = False
    # None of its threads is in the user's code, and none of its calls is running.
    has_returned: bool = False

    @property
    def name(self) -> str:
        return f"pid {self.actor.pid}" if self.number is None else str(self.number)


class WorkerGroup(Struct):
    job_id: str
    ranks: list[Rank]
    # The unfinished calls in which ranks wait for each other. Collectives of PyTorch are not among them.
    calls: list[tables.Task]
    # When one of its ranks called `ray.train.report`, oldest first. Empty if no rank waits.
    reports: list[float]

    @property
    def seconds_between_reports(self) -> float:
        gaps = [later - earlier for earlier, later in pairwise(self.reports[-16:])]
        return median(gaps) if gaps else 0


@view
def train_jobs(facts: Facts) -> set[str]:
    return {actor.job_id for actor in optional(tables.actors, facts) if is_train_worker(actor)}


@view
def worker_groups(facts: Facts) -> list[WorkerGroup]:
    """Return Ray Train's groups, and the actors of any class of which one is in a collective."""
    members, alike = defaultdict(list), defaultdict(list)
    for actor in tables.actors(facts):
        if actor.alive and is_train_worker(actor):
            members[actor.job_id, actor.placement_group_id].append(actor)
        elif actor.alive and stacks_of(facts, actor):
            alike[actor.job_id, actor.class_name].append(actor)
    if members and not any(actor.class_name == "SynchronizationActor" for actor in tables.actors(facts)):
        facts.note_partial("only Ray Train V2 shows which ranks wait in `report` or a barrier")
    running = [task for task in optional(tables.tasks, facts) if task.running and task.name == _SYNCHRONIZE]
    # A caller holds the reference to its call's result.
    ids, callers = {task.task_id for task in running}, defaultdict(set)
    for reference in optional(tables.object_references, facts) if running else ():
        if reference.task_id in ids:
            callers[reference.ip, reference.pid].add(reference.task_id)
    groups = []
    for (job_id, _), actors in members.items():
        own = {a.actor_id: callers[_address(facts, a), a.pid] for a in actors}
        own_ids = set().union(*own.values())
        # One job can run several groups, as Tune does.
        is_alone = sum(job == job_id for job, _ in members) == 1
        calls = [task for task in running if task.task_id in own_ids or (is_alone and task.job_id == job_id)]
        complete = bool(calls) and len(own_ids) == len(calls)
        found = [_rank(facts, actor, bool(own[actor.actor_id]) if complete else None) for actor in actors]
        found.sort(key=lambda rank: (rank.number or 0, rank.actor.pid))
        reports = _reports(facts, found[0].actor) if any(rank.waits for rank in found) else []
        groups.append(WorkerGroup(job_id, found, calls, reports))
    for (job_id, _), actors in alike.items():
        # An actor with a stack but no position has left the user's code, so it does not wait.
        found = [_rank(facts, actor, False) for actor in actors]
        if len(found) > 1 and any(rank.position and rank.position.in_collective for rank in found):
            groups.append(WorkerGroup(job_id, _numbered(facts, found), [], []))
    return groups


def last_activity(facts: Facts, group: WorkerGroup) -> float | None:
    """Return when one of the ranks last printed something, reported, or began or ended a call."""
    files = {member.path: member.host for rank in group.ranks for member in output_of(facts, rank.actor)}
    printed = (
        facts.clock.from_epoch(files[entry.path], entry.modified)
        for entry in facts.bundle.manifest.files
        if entry.path in files and entry.modified
    )
    calls = (task for rank in group.ranks for task in _calls(facts).get(rank.actor.actor_id, ()))
    called = (max(task.start_time_ms, task.end_time_ms) / 1000 for task in calls)
    return max((*printed, *called, *group.reports[-1:]), default=None)


@view
def _calls(facts: Facts) -> dict[str, list[tables.Task]]:
    found = defaultdict(list)
    for task in optional(tables.tasks, facts):
        # Train's controller polls its workers, also while they hang.
        if "poll_status" not in task.name:
            found[task.actor_id].append(task)
    return dict(found)


def _numbered(facts: Facts, found: list[Rank]) -> list[Rank]:
    if any(rank.number is None for rank in found):
        for rank in found:
            rank.number = printed_ranks(facts, rank.actor).get(rank.actor.actor_id)
    return sorted(found, key=lambda rank: (rank.number or 0, rank.actor.pid))


def _address(facts: Facts, actor: tables.Actor) -> str:
    node = tables.nodes_by_id(facts).get(actor.node_id)
    return node.node_ip if node else ""


def _rank(facts: Facts, actor: tables.Actor, has_call: bool | None) -> Rank:
    position, stack = find_position(facts, actor.node_id, actor.pid) or (None, None)
    is_still = bool(position) and _is_still(facts, actor, position)
    # DDP reduces its gradients inside the backward pass.
    in_collective = position and (position.in_collective or (position.call == "backward" and is_still))
    # A coroutine that awaits is on no thread's stack.
    is_busy = position or has_call or any(task.running for task in _calls(facts).get(actor.actor_id, ()))
    has_returned = not is_busy and bool(stacks_of(facts, actor))
    waits = bool(has_call or in_collective) if position or has_returned else has_call
    return Rank(actor, ranks(facts).get(actor.actor_id), position, stack, waits, is_still, has_returned)


def _is_still(facts: Facts, actor: tables.Actor, position: ThreadPosition | None) -> bool:
    stack = next(stack for stack in stacks_of(facts, actor) if position_of(stack) == position)
    rows = (
        table.by_pid.get(actor.pid) for table in optional(process_tables, facts) if table.host == stack.host
    )
    threads = (thread for row in rows if row for thread in row.threads if thread.tid == stack.os_thread_id)
    return any(not (thread.cpu_percent or thread.woke) for thread in threads)


def _reports(facts: Facts, actor: tables.Actor) -> list[float]:
    workers = [
        w.worker_id
        for w in optional(tables.workers, facts)
        if (w.node_id, w.pid) == (actor.node_id, actor.pid)
    ]
    try:
        hits = of_this_session(facts.hits(_REPORT))
    except Missing:
        return []
    own = (hit for hit in hits if any(worker in hit.member.name for worker in workers))
    return sorted({time for hit in own for time in (hit.time, hit.last_time) if time})
