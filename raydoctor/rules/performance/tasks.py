"""Ray Core: stragglers, tiny tasks, tasks that run one at a time, and an actor that everything waits for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.performance.metrics import select, total
from raydoctor.facts.performance.tasks import Function, running_jobs, seconds_since
from raydoctor.facts.processes.stack_groups import find_position
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.state import tables
from raydoctor.facts.state.rows import Task
from raydoctor.facts.state.tables import node_label
from raydoctor.phrases import duration, plural, short_duration
from raydoctor.resources import fits, plain, times
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance.common import (
    LASTING_SECONDS,
    NO_STACKS,
    describe_free,
    free_resources,
)

# Fewer tasks than this show no pattern.
_MANY = 10
# Ray spends about a millisecond on each task, and a loaded node adds a few more.
_TINY_SECONDS = 0.005
_FLOOD, _FLOOD_PER_SECOND = 5000, 100
_LONG_QUEUE = 20


@check("task-straggler")
def stragglers(facts: Facts) -> Iterator[Observation]:
    parents = {task.parent_task_id for task in tables.tasks(facts) if not task.end_time_ms}
    for functions in running_jobs(facts).values():
        for function in functions:
            # An actor's method can block on purpose, as a queue's `get` does. Only a pool has peers.
            workers = {task.actor_id for task in function.finished}
            if len(function.finished) < _MANY or function.waiting or (any(workers) and len(workers) < 4):
                continue
            limit = max(LASTING_SECONDS, 10 * function.percentile(50), 2 * function.percentile(95))
            late = [
                task
                for task in function.running
                if seconds_since(facts, task.start_time_ms) >= limit and task.task_id not in parents
                if not _has_moved_on(facts, task)
            ]
            if late and len(late) <= max(len(function.finished) // _MANY, 1):
                yield _straggler(facts, function, late, functions)


def _has_moved_on(facts: Facts, task: Task) -> bool:
    """Return True if a task's worker is idle or runs a later task. Ray can lose the event of its end."""
    host = tables.host_of_node(facts, task.node_id)
    idle = ((p.host, p.pid) for p in optional(processes, facts) if p.is_idle_worker)
    own = (t for t in tables.tasks(facts) if task.worker_id and t.worker_id == task.worker_id)
    later = any(other.start_time_ms > task.start_time_ms for other in own)
    return not task.actor_id and (later or (host, task.worker_pid) in idle)


def _straggler(facts: Facts, function: Function, late: list[Task], job: list[Function]) -> Observation:
    late.sort(key=lambda task: task.start_time_ms)
    task, median = late[0], short_duration(function.percentile(50))
    age, node = seconds_since(facts, task.start_time_ms), node_label(facts, task.node_id)
    quiet = seconds_since(facts, max(done.end_time_ms for each in job for done in each.finished))
    holds_job = quiet >= LASTING_SECONDS / 2
    found = find_position(facts, task.node_id, task.worker_pid)
    sentences = [
        f"{plural(len(function.finished), 'other task')} of the function ended, with a median of {median}.",
        f"This one runs in process {task.worker_pid} on node {node}.",
        f"It is in {found[0].describe()}." if found else NO_STACKS,
        f"The job has finished no task for {duration(quiet)}, with {describe_free(facts)}."
        if holds_job
        else "The job's other tasks still make progress.",
    ]
    return Observation(
        severity="warning" if holds_job else "info",
        title=f"One `{function.name}` task has run for {duration(age)}, and its peers took {median}",
        summary=" ".join(sentences),
        evidence=[task.cite(task.description), *(found[1:] if found else ())],
        table=[
            ("Task", "Time", "Node"),
            *(
                (t.task_id[:8], duration(seconds_since(facts, t.start_time_ms)), node_label(facts, t.node_id))
                for t in late[:5]
            ),
            (f"median of {len(function.finished):,} finished", median, ""),
            ("longest finished", short_duration(function.durations[-1]), ""),
        ],
        key=f"{function.job_id} {function.name}",
        subjects=subjects(("job", function.job_id), ("task", task.task_id), ("node", task.node_id)),
        nodes=[node_label(facts, each.node_id) for each in late],
        count=len(late),
        times=[task.start_time_ms / 1000, facts.clock.now],
        ongoing=True,
        details={"function": function.name, "seconds": round(age), "median_seconds": function.percentile(50)},
    )


@check("tasks-too-small")
def tiny_tasks(facts: Facts) -> Iterator[Observation]:
    for job_id, functions in running_jobs(facts).items():
        job = tables.jobs_by_id(facts).get(job_id)
        age = seconds_since(facts, job.start_time) if job else 0
        for function in functions:
            if age < LASTING_SECONDS or len(function.finished) < _MANY:
                continue
            # Actors answer many short calls by design.
            if function.finished[0].actor_id or function.percentile(50) > _TINY_SECONDS:
                continue
            counters = select(facts, "ray_tasks", Name=function.name, State="FINISHED")
            counters = [series for series in counters if series.labels.get("JobId") in (job_id, "", None)]
            count = max(round(total(counters)), len(function.finished))
            start = min(task.start_time_ms for task in function.finished)
            end = max(task.end_time_ms for task in function.finished)
            rate = max(count / age, 1000 * len(function.finished) / max(end - start, 1000))
            # A short burst, or one that is over, costs little.
            lasted = count >= max(_FLOOD, rate * LASTING_SECONDS / 2)
            current = function.waiting or seconds_since(facts, end) < LASTING_SECONDS
            if lasted and current and rate >= _FLOOD_PER_SECOND:
                observation = _tiny(function, count, age)
                observation.evidence += [series.evidence for series in counters[:1]]
                yield observation


def _tiny(function: Function, count: int, age: float) -> Observation:
    median, task = short_duration(function.percentile(50)), function.finished[-1]
    waits = sorted(max(each.start_time_ms - each.creation_time_ms, 0) / 1000 for each in function.finished)
    return Observation(
        severity="warning",
        title=f"`{function.name}` tasks take only {median} each, too little for Ray's overhead",
        summary=f"At least {count:,} of them finished in the job's {duration(age)}. The median task ran for "
        f"{median} after waiting {short_duration(waits[len(waits) // 2])}. The driver, the raylet and the "
        "workers spend most of their time on scheduling, and workers show as `ray::IDLE` between tasks.",
        evidence=[task.cite(task.description)],
        key=f"{function.job_id} {function.name}",
        subjects=subjects(("job", function.job_id)),
        ongoing=True,
        details={"function": function.name, "finished": count, "median_seconds": function.percentile(50)},
    )


@check("tasks-run-serially")
def serial_tasks(facts: Facts) -> Iterator[Observation]:
    for functions in running_jobs(facts).values():
        for function in functions:
            chain = _serial_chain(function)
            if len(chain) < _MANY or seconds_since(facts, chain[-1].end_time_ms) > _patience(function):
                continue
            shape = plain(chain[-1].required_resources) or {"CPU": 1}
            # A table that was cut may hold only the last seconds of a long chain.
            is_cut = len(chain) == len(function.finished) >= 500 and not tables.is_whole(facts, "tasks")
            lasted = is_cut or chain[-1].end_time_ms - chain[0].start_time_ms >= 1000 * LASTING_SECONDS
            others = [t for each in functions if each is not function for t in each.finished + each.running]
            if lasted and _dominates(chain, others) and fits(times(shape, 2), free_resources(facts)):
                yield _serial(facts, function, chain, "GPU" if "GPU" in shape else "CPU")


def _dominates(chain: list[Task], others: list[Task]) -> bool:
    """Return False for a periodic task in a job whose time goes elsewhere."""
    start, end = chain[0].start_time_ms, chain[-1].end_time_ms
    overlaps = (min(task.end_time_ms or end, end) - max(task.start_time_ms, start) for task in others)
    in_chain = sum(task.end_time_ms - task.creation_time_ms for task in chain)
    return in_chain >= max(0.7 * (end - start), sum(overlap for overlap in overlaps if overlap > 0))


def _patience(function: Function) -> float:
    return LASTING_SECONDS + 2 * function.percentile(95)


def _serial_chain(function: Function) -> list[Task]:
    """Return the latest finished tasks of which each was submitted only after the one before had ended."""
    if len(function.waiting) + len(function.running) > 2 or any(t.actor_id for t in function.finished[:1]):
        return []
    chain = function.finished[-1:]
    for later, earlier in pairwise(reversed(function.finished)):
        # The caller stamps both times, but on different threads.
        slack = min(50, (earlier.end_time_ms - earlier.start_time_ms) / 2)
        if (
            later.creation_time_ms < earlier.end_time_ms - slack
            or later.parent_task_id != earlier.parent_task_id
        ):
            break
        chain.append(earlier)
    return chain[::-1]


def _serial(facts: Facts, function: Function, chain: list[Task], resource: str) -> Observation:
    seconds, last = (chain[-1].end_time_ms - chain[0].start_time_ms) / 1000, chain[-1]
    found = find_position(facts, *_caller(facts, last))
    waits = found if found and found[0].inside in ("ray.get", "ray.wait") else None
    where = f"The caller waits in `{waits[0].inside}` at `{waits[0].frame}`." if waits else ""
    return Observation(
        severity="warning",
        title=f"`{function.name}` tasks run one at a time, with {describe_free(facts, resource)}",
        summary=f"For {duration(seconds)}, each of {len(chain):,} tasks was submitted only after the one "
        f"before had ended. The median task took {short_duration(function.percentile(50))}. "
        + (where or "That is the pattern of `ray.get` inside a loop." + ("" if found else f" {NO_STACKS}")),
        evidence=[*(waits[1:] if waits else ()), *(task.cite(task.description) for task in chain[-2:])],
        key=f"{function.job_id} {function.name}",
        subjects=subjects(("job", function.job_id)),
        times=[chain[0].start_time_ms / 1000, last.end_time_ms / 1000],
        ongoing=True,
        details={"function": function.name, "tasks": len(chain), "seconds": round(seconds)},
    )


def _caller(facts: Facts, task: Task) -> tuple[str, int]:
    """Return the node id and pid of the process that submitted a task."""
    if parent := next((t for t in tables.tasks(facts) if t.task_id == task.parent_task_id), None):
        return parent.node_id, parent.worker_pid
    # A driver's worker id starts with its job's id.
    for worker in optional(tables.workers, facts):
        if worker.worker_type == "DRIVER" and worker.worker_id.startswith(task.job_id):
            return worker.node_id, worker.pid
    job = tables.jobs_by_id(facts).get(task.job_id)
    if not job or not job.driver_info:
        return "", 0
    address = job.driver_info.node_ip_address
    on_address = (node.node_id for node in optional(tables.nodes, facts) if node.node_ip == address)
    return job.driver_node_id or next(on_address, ""), job.driver_info.pid


@check("actor-bottleneck")
def overloaded_actors(facts: Facts) -> Iterator[Observation]:
    actors = {actor.actor_id: actor for actor in tables.actors(facts) if actor.alive}
    for functions in running_jobs(facts).values():
        queues = defaultdict(list)
        for task in (task for function in functions for task in function.waiting):
            # A call that waits for its arguments does not wait for the actor.
            queues[task.actor_id if task.state != "PENDING_ARGS_AVAIL" else ""].append(task)
        everything = sum(len(queue) for actor_id, queue in queues.items() if actor_id)
        for actor_id, queue in queues.items():
            if actor_id in actors and len(queue) >= max(_LONG_QUEUE, 0.8 * everything):
                served = [t for function in functions for t in function.finished if t.actor_id == actor_id]
                yield from _overloaded(facts, actors[actor_id], queue, served)


def _overloaded(
    facts: Facts, actor: tables.Actor, queue: list[Task], served: list[Task]
) -> Iterator[Observation]:
    served = sorted(served, key=lambda task: task.end_time_ms)[-200:]
    if len(served) < 3 or seconds_since(facts, served[-1].end_time_ms) > LASTING_SECONDS:
        return
    seconds = (served[-1].end_time_ms - served[0].start_time_ms) / 1000
    waited = seconds_since(facts, min(task.creation_time_ms for task in queue))
    # Callers that each wait for their answer keep the queue long, but no call in it old.
    crowded = all(
        t.start_time_ms - t.creation_time_ms >= 10 * (t.end_time_ms - t.start_time_ms) for t in served
    )
    lasted = max(waited, seconds if crowded else 0)
    shape = plain(actor.required_resources) or {"CPU": 1}
    if lasted < LASTING_SECONDS or seconds <= 0 or not fits(shape, free_resources(facts)):
        return
    rate, method = len(served) / seconds, Counter(task.name for task in queue).most_common(1)[0][0]
    found = find_position(facts, actor.node_id, actor.pid)
    yield Observation(
        severity="warning",
        title=f"{len(queue):,} calls are queued on one `{actor.class_name}` actor",
        summary=f"Actor {actor.label} finishes {rate:.2g} calls a second, so the queue takes "
        f"{duration(len(queue) / rate)} to clear. Most calls are to `{method}`. The queue has lasted at "
        f"least {duration(lasted)}, with {describe_free(facts, 'GPU' if 'GPU' in shape else 'CPU')}."
        + (f" The actor is in {found[0].describe()}." if found else ""),
        evidence=[queue[0].cite(queue[0].description), *(found[1:] if found else ())],
        key=f"{actor.job_id} {actor.class_name}",
        subjects=subjects(("job", queue[0].job_id), ("actor", actor.actor_id), ("node", actor.node_id)),
        ongoing=True,
        details={"actor": actor.class_name, "queued": len(queue), "calls_per_second": round(rate, 2)},
    )
