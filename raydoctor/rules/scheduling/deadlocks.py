"""actor-deadlock: actors or tasks that wait for each other in a cycle."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.stack_groups import owner_of, position_of, stacks_of
from raydoctor.facts.processes.stacks import Stack
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.scheduling.wait_graph import Caller, callee_id, callers, holds_result
from raydoctor.facts.state import tables
from raydoctor.facts.state.tables import Task
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import duration, listing, plural
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.scheduling.pending_requests import SETTLED_SECONDS

# Without references or stacks, a call that nobody waits for looks the same; time makes that less likely.
_UNCONFIRMED_SECONDS = 60
_BUSY_PERCENT = 50
_STEPS_DESCRIBED = 6

Cycle = list[tuple[Caller, Task]]


@check("actor-deadlock")
def deadlocks(facts: Facts) -> Iterator[Observation]:
    blocked = _permanently_blocked({key: c for key, c in callers(facts).items() if _is_waiting(facts, c)})
    for cycle in _cycles(blocked):
        began = max(call.since or 0 for _, call in cycle)
        waited = facts.clock.now - began if facts.clock.now and began else None
        seen = all(_waiting_thread(facts, caller) for caller, _ in cycle)
        # With several methods running, the tables do not say which of them made which call.
        confirmed = seen or all(holds_result(facts, c, call) and len(c.running) == 1 for c, call in cycle)
        if waited is None or waited >= (SETTLED_SECONDS if confirmed else _UNCONFIRMED_SECONDS):
            yield _observation(facts, cycle, waited, seen, confirmed)


def _is_waiting(facts: Facts, caller: Caller) -> bool:
    """Return True if each running method has a call to wait for, and nothing shows other activity."""
    if len(caller.calls) < len(caller.running):
        return False
    if threads := _threads(facts, caller):
        return all(map(_is_in_get, threads))
    if caller.actor is None:
        return True
    return (tables.host_of_node(facts, caller.actor.node_id), caller.actor.pid) not in _computing(facts)


@view
def _computing(facts: Facts) -> set[tuple[str | None, int]]:
    return {(p.host, p.pid) for p in optional(processes, facts) if p.demand_percent >= _BUSY_PERCENT}


def _threads(facts: Facts, caller: Caller) -> list[Stack]:
    """Return the threads that run the caller's methods. A coroutine that awaits has no thread."""
    methods = {task.func_or_class_name.rpartition(".")[2] for task in caller.running}
    return [
        stack
        for stack in (stacks_of(facts, caller.actor) if caller.actor else ())
        if any(
            f.name.rpartition(".")[2] in methods and owner_of(f) in ("user", "library") for f in stack.frames
        )
    ]


def _is_in_get(stack: Stack) -> bool:
    return any(
        frame.name.rpartition(".")[2] in ("get", "wait", "result")
        and frame.filename.endswith(("worker.py", "_base.py"))
        for frame in stack.frames
    )


def _waiting_thread(facts: Facts, caller: Caller) -> Stack | None:
    threads = _threads(facts, caller)
    return threads[0] if len(threads) == len(caller.running) else None


def _permanently_blocked(waiting: dict[str, Caller]) -> dict[str, Caller]:
    """Remove the callers with a call that can still end, and then the callers that wait for those."""
    waiters = defaultdict(list)
    for caller in waiting.values():
        for call in caller.calls:
            waiters[callee_id(call)].append(caller.id)
    freed = [key for key in waiters if key not in waiting]
    freed += [c.id for c in waiting.values() if any(call.state == "PENDING_ARGS_AVAIL" for call in c.calls)]
    blocked = dict(waiting)
    while freed:
        key = freed.pop()
        blocked.pop(key, None)
        freed += waiters.pop(key, ())
    return blocked


def _cycles(blocked: dict[str, Caller]) -> Iterator[Cycle]:
    """Find the cycles. Every call leads to a blocked caller, so each path ends in a cycle."""
    visited: set[str] = set()
    for key in sorted(blocked):
        path: dict[str, Task] = {}
        while key not in visited:
            visited.add(key)
            path[key] = min(blocked[key].calls, key=lambda call: (call.running, call.creation_time_ms))
            key = callee_id(path[key])
        if key in path:
            cycle = [(blocked[step], call) for step, call in path.items()][list(path).index(key) :]
            if not all(call.running for _, call in cycle):
                yield cycle


def _observation(
    facts: Facts, cycle: Cycle, waited: float | None, seen: bool, confirmed: bool
) -> Observation:
    actors = [caller.actor for caller, _ in cycle if caller.actor]
    methods = [caller.running[0].name for caller, _ in cycle]
    if len(cycle) == 1:
        title = f"`{methods[0]}` waits for `{cycle[0][1].name}` on its own actor, which cannot start it"
    else:
        title = f"{listing(f'`{name}`' for name in methods)} wait for each other"
        if len(set(methods)) == 1:
            title = f"{plural(len(cycle), 'actor')} wait for each other in `{methods[0]}`"
    steps = [_step(facts, caller, call) for caller, call in cycle[:_STEPS_DESCRIBED]]
    if seen:
        basis = "The stacks show each of them in that wait."
    elif confirmed:
        basis = (
            "The waits are inferred, since each caller still holds its call's result; no stack shows them."
        )
    else:
        basis = "The waits are inferred from the task table alone: a caller may not be waiting for its call."
    return Observation(
        severity="error" if confirmed else "warning",
        title=f"{'Deadlock' if confirmed else 'Likely deadlock'}: {title}",
        summary=" ".join([*steps, *([f"This has lasted {duration(waited)}."] if waited else []), basis]),
        evidence=[evidence for caller, call in cycle for evidence in _evidence(facts, caller, call)],
        key=" ".join(
            sorted(f"{method}>{call.name}" for method, (_, call) in zip(methods, cycle, strict=True))
        ),
        subjects=subjects(
            *(("actor", actor.actor_id) for actor in actors),
            *(("job", actor.job_id) for actor in actors),
            *(("node", actor.node_id) for actor in actors),
        ),
        times=[facts.clock.now - waited if facts.clock.now and waited else None, facts.clock.now],
        ongoing=True,
        details={
            "cycle": [
                {"actor_id": caller.actor and caller.actor.actor_id, "in": method, "waits_for": call.name}
                for method, (caller, call) in zip(methods, cycle, strict=True)
            ]
        },
    )


def _step(facts: Facts, caller: Caller, call: Task) -> str:
    running = listing(f"`{task.name}`" for task in caller.running)
    thread = _waiting_thread(facts, caller)
    position = position_of(thread) if thread else None
    line = f" at {position.frame.filename.rpartition('/')[2]}:{position.frame.line}" if position else ""
    who = f"Actor {caller.actor.label}, in {running}{line}," if caller.actor else f"Task {running}"
    callee = callers(facts)[callee_id(call)]
    if call.running:
        return f"{who} waits for `{call.name}`."
    where = "the same actor" if callee is caller or not callee.actor else callee.actor.label
    return f"{who} waits for `{call.name}`, which is queued on {where}."


def _evidence(facts: Facts, caller: Caller, call: Task) -> Iterator[Evidence]:
    task = caller.running[0]
    yield task.cite(task.description)
    yield call.cite(f"{call.description}, called from {task.name}")
    if (thread := _waiting_thread(facts, caller)) and (position := position_of(thread)):
        yield thread.cite(f"pid {thread.pid} is in {position.inside}, called from {position.frame}")
