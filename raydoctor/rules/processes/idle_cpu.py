"""CPU time under the name ray::IDLE: an actor's mislabelled thread, or a thread that a task left behind."""

from collections.abc import Iterator

from raydoctor.facts.base import Absent, Facts, optional
from raydoctor.facts.processes.pasted import pasted_thread_usage
from raydoctor.facts.processes.stack_groups import stacks_by_process
from raydoctor.facts.processes.tables import IDLE_TITLE, Process, ProcessTable, Thread, process_tables
from raydoctor.facts.state.tables import Actor, actors, host_of_node
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural
from raydoctor.rules.base import Observation, Subject, check, subjects
from raydoctor.text.lazy_regex import lazy_regex

# Percent of one core. A measured thread is judged by its demand; a pasted figure may be a lifetime average.
_AWAKE, _BUSY, _BUSY_AT_A_GLANCE = 5, 15, 40
# These actors use some CPU even on a healthy cluster.
_SERVES_OWN_ACTOR = lazy_regex(r"ray::(?:ServeController|(?:HTTP)?ProxyActor)\b")
_QUIET_MAIN_THREAD = 5
# The percent of all CPU time in a pasted profile.
_NOTABLE_SHARE = 20
# Percent of the time that a thread waited for a core.
_NOTABLE_WAIT = 25
_RAYS_OWN_THREADS = ("worker.", "client.", "server.", "task_event", "event_engine", "grpc", "default-exec")


@check("idle-thread-mislabel")
def mislabelled_threads(facts: Facts) -> Iterator[Observation]:
    sampled = [table for table in process_tables(facts) if table.has_threads]
    if not sampled:
        raise Absent("CPU time per thread")
    if not any(thread.name for table in sampled for process in table.rows for thread in process.threads):
        raise Absent("thread names")
    for table in sampled:
        ray_cpu = sum(process.cpu_percent or 0 for process in table.rows if process.concerns_ray)
        cases = []
        for process in table.rows:
            named_idle = [
                thread for thread in _without_collector(facts, process) if thread.name == IDLE_TITLE
            ]
            floor = _BUSY_AT_A_GLANCE if _SERVES_OWN_ACTOR.match(process.title) else _AWAKE
            if process.role == "worker" and _demand(named_idle) >= floor:
                actor = _actor_in(facts, process)
                if actor or not process.is_idle_worker:
                    cases.append((process, actor, named_idle))
        # On a crowded node each of many replicas gets only a little of a core.
        if sum(_demand(threads) for _, _, threads in cases) >= _BUSY:
            cases.sort(key=lambda case: -_demand(case[2]))
            yield from (_mislabel(facts, *case, ray_cpu) for case in cases)


def _mislabel(
    facts: Facts, process: Process, actor: Actor | None, threads: list[Thread], ray_cpu: float
) -> Observation:
    owner = (
        (actor.repr_name or actor.class_name) if actor else process.title.removeprefix("ray::").split(".")[0]
    )
    busiest = max(threads, key=lambda thread: thread.demand_percent)
    running, frames = _running(facts, process, busiest)
    cpu = sum(thread.cpu_percent for thread in threads)
    return Observation(
        severity="warning",
        title=f"CPU time shown as ray::IDLE belongs to the actor {owner}",
        summary=(
            f"Thread {busiest.tid} of `{process.title}` (pid {process.pid}) still has the name that its"
            f" worker had when it began. Threads so named used {cpu:.0f}% of a core:"
            f" {min(cpu / (process.cpu_percent or cpu), 1):.0%} of the actor's CPU time, and"
            f" {min(cpu / (ray_cpu or cpu), 1):.0%} of Ray's on this host.{_held_back(busiest)}{running}"
        ),
        evidence=[_cite_thread(process, busiest), *frames],
        key=owner,
        subjects=_subjects(process)
        | subjects(("actor", actor and actor.actor_id), ("job", actor and actor.job_id)),
        ongoing=True,
        details={"actor": owner, "pid": process.pid, "tid": busiest.tid, "cpu_percent": round(cpu, 1)},
    )


@check("idle-thread-mislabel")
def mislabel_in_pasted_profile(facts: Facts) -> Iterator[Observation]:
    usage = pasted_thread_usage(facts)
    for tool in dict.fromkeys(row.tool for row in usage):
        rows = [row for row in usage if row.tool == tool and row.name == IDLE_TITLE]
        percent = sum(row.percent for row in rows)
        if rows and (percent if tool == "perf" else max(row.percent for row in rows)) >= _NOTABLE_SHARE:
            amount = (
                f"{min(percent, 100):.0f}% of the CPU time shown"
                if tool == "perf"
                else f"{percent:.0f}% of a core"
            )
            yield Observation(
                severity="warning",
                title="CPU time shown as ray::IDLE most likely belongs to an async actor",
                summary=(
                    f"{tool} attributes {amount} to threads named `ray::IDLE`. It shows thread names, and the"
                    " event loop of an async actor or Serve replica keeps the name that its worker had"
                    " before it became one. This output does not say which actor; `raydoctor collect` on the"
                    " node does."
                ),
                evidence=[row.evidence for row in sorted(rows, key=lambda row: -row.percent)[:3]],
                ongoing=True,
            )


@check("idle-worker-busy")
def busy_idle_workers(facts: Facts) -> Iterator[Observation]:
    tables = [table for table in process_tables(facts) if table.pasted or table.has_threads]
    if not tables:
        raise Absent("CPU time per thread")
    for table in tables:
        yield from (_busy_in_paste(table) if table.pasted else _busy_when_sampled(facts, table))


def _busy_when_sampled(facts: Facts, table: ProcessTable) -> Iterator[Observation]:
    for process in table.rows:
        if process.role != "worker" or not process.is_idle_worker:
            continue
        others = (thread for thread in _without_collector(facts, process) if thread.tid != process.pid)
        left = [thread for thread in others if not thread.name.startswith(_RAYS_OWN_THREADS)]
        if _demand(left) < _BUSY or runs_short_tasks(process) or _actor_in(facts, process):
            continue
        thread = max(left, key=lambda thread: thread.demand_percent)
        running, frames = _running(facts, process, thread)
        task = thread.name.removeprefix("ray::") if thread.name.startswith("ray::") else ""
        origin = f"a task whose name begins `{task}`" if task not in ("", "IDLE") else "an earlier task"
        yield Observation(
            severity="warning",
            title="An idle worker burns CPU in a thread that a finished task left behind",
            summary=(
                f"Worker {process.pid} runs no task, yet its thread {thread.tid}, started by {origin}, "
                f"used {thread.cpu_percent:.0f}% of a core.{_held_back(thread)}{running}"
            ),
            evidence=[_cite_thread(process, thread), *frames],
            key=running or thread.name,
            subjects=_subjects(process),
            ongoing=True,
            details={"pid": process.pid, "tid": thread.tid, "cpu_percent": thread.cpu_percent},
        )


def _busy_in_paste(table: ProcessTable) -> Iterator[Observation]:
    busy = [p for p in table.rows if p.is_idle_worker and looks_busy(p)]
    if busy:
        yield Observation(
            severity="warning",
            title=f"{plural(len(busy), 'idle worker uses', 'idle workers use')} the CPU",
            summary=(
                f"{'Pid' if len(busy) == 1 else 'Pids'} {listing(process.pid for process in busy)} had no"
                " task at that moment, yet used"
                f" {sum(process.cpu_percent or 0 for process in busy):.0f}% of a core in all. If that lasts,"
                " a task left a thread running. One sample cannot rule out a stream of very short tasks;"
                " `raydoctor collect` on the node can."
            ),
            evidence=[process.cite_row() for process in busy[:3]],
            count=len(busy),
            ongoing=True,
        )


def looks_busy(process: Process) -> bool:
    return (process.cpu_percent or 0) >= _BUSY_AT_A_GLANCE


def runs_short_tasks(process: Process) -> bool:
    """Return True for a worker that is titled `ray::IDLE` only because it was seen between two tasks."""
    return _demand([thread for thread in process.threads if thread.tid == process.pid]) > _QUIET_MAIN_THREAD


def _without_collector(facts: Facts, process: Process) -> list[Thread]:
    """Leave out the thread in which Ray runs Python's garbage collector when the object store is full."""
    dumped = stacks_by_process(facts).get((process.host, process.pid), [])
    collectors = {stack.os_thread_id for stack in dumped if stack.thread_name == "PythonGCThread"}
    return [thread for thread in process.threads if thread.tid not in collectors]


def _demand(threads: list[Thread]) -> float:
    return sum(thread.demand_percent for thread in threads)


def _held_back(thread: Thread) -> str:
    if thread.waiting_percent < _NOTABLE_WAIT:
        return ""
    return f" The thread would use more: {thread.waiting_percent:.0f}% of the time it waited for a free core."


def _subjects(process: Process) -> frozenset[Subject]:
    return subjects(("host", process.host), ("pid", process.pid), ("node", process.node_id))


def _actor_in(facts: Facts, process: Process) -> Actor | None:
    for actor in optional(actors, facts):
        if (
            actor.pid == process.pid
            and actor.state == "ALIVE"
            and host_of_node(facts, actor.node_id) == process.host
        ):
            return actor
    return None


def _running(facts: Facts, process: Process, thread: Thread) -> tuple[str, list[Evidence]]:
    """Return a sentence that names the thread's Python function, and the frames as evidence."""
    for stack in stacks_by_process(facts).get((process.host, process.pid), []):
        if stack.os_thread_id == thread.tid and stack.frames:
            return f" It is in `{stack.frames[0]}`.", [stack.cite_frames(stack.frames[0])]
    return "", []


def _cite_thread(process: Process, thread: Thread) -> Evidence:
    return process.cite(
        f"pid {process.pid} {process.title}: thread {thread.tid} {thread.name}, {thread.cpu_percent:.0f}% CPU"
    )
