"""Which running tasks and actors wait for which calls, from the task and actor tables.

Ray's tables show a task in `ray.get` as RUNNING like any other, so a wait is inferred: a running task has
submitted a call that has not ended, and still holds the reference to its result.
"""

from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.state import tables
from raydoctor.facts.state.tables import Actor, Task

# The id of an actor's creation task is this prefix and the actor's id.
_CREATION = "f" * 16


class Caller(Struct):
    """An actor with the methods that it is running, or one running task."""

    id: str
    actor: Actor | None
    running: list[Task] = []
    # Its unfinished calls, except those whose result it no longer refers to.
    calls: list[Task] = []


def callee_id(call: Task) -> str:
    """Return the id of the `Caller` that runs this call, or will run it."""
    return call.actor_id or call.task_id


@view
def callers(facts: Facts) -> dict[str, Caller]:
    actors = {actor.actor_id: actor for actor in tables.actors(facts) if actor.state != "DEAD"}
    latest = {task.task_id: task for task in sorted(tables.tasks(facts), key=lambda t: t.attempt_number)}
    unfinished = [task for task in latest.values() if task.state not in ("FINISHED", "FAILED")]
    found: dict[str, Caller] = {}
    by_task = {}
    for task in unfinished:
        if task.running and (task.actor_id in actors or not task.actor_id):
            caller = found.setdefault(callee_id(task), Caller(callee_id(task), actors.get(task.actor_id)))
            caller.running.append(task)
            by_task[task.task_id] = caller
    for call in unfinished:
        origin = by_task.get(call.parent_task_id) or _concurrent_caller(call, found)
        if origin and call.type != "ACTOR_CREATION_TASK" and _may_await(facts, origin, call):
            origin.calls.append(call)
    return found


def _concurrent_caller(call: Task, found: dict[str, Caller]) -> Caller | None:
    """Async and threaded actors give their creation task as every call's parent."""
    caller = found.get(call.parent_task_id.removeprefix(_CREATION))
    if caller and call.creation_time_ms >= min(task.start_time_ms for task in caller.running):
        return caller
    return None


def _may_await(facts: Facts, caller: Caller, call: Task) -> bool:
    return holds_result(facts, caller, call) or not tables.is_whole(facts, "objects")


def holds_result(facts: Facts, caller: Caller, call: Task) -> bool:
    pid = (caller.actor.pid if caller.actor else 0) or caller.running[0].worker_pid
    return pid in _referring_pids(facts).get(call.task_id, ())


@view
def _referring_pids(facts: Facts) -> dict[str, set[int]]:
    found = defaultdict(set)
    for reference in optional(tables.object_references, facts):
        found[reference.task_id].add(reference.pid)
    return found
