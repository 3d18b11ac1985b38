"""Idle workers: the warm pool that Ray keeps, or workers that should have gone and cannot."""

from collections import Counter
from collections.abc import Iterator

from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.processes.tables import Process
from raydoctor.facts.processes.worker_pools import Pool, pools
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import duration, listing, plural, size
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.processes.idle_cpu import looks_busy, runs_short_tasks

# Workers normally exit within seconds of their job's end.
_EXIT_GRACE_SECONDS = 60
_COMMON_CPU_COUNT = 16

_PASS_AS_ARGUMENTS = (
    "Pass actor handles and object references to tasks as arguments. One that a remote function captures, or "
    "that a task stores in a global, stays in the worker after the task has ended."
)
_REPORT_THE_LEAK = (
    "They run nothing and can be ended with `kill`, unless a detached actor still uses their objects. "
    "Ray should have ended them itself: upgrade, and report it if it goes on."
)


@check("idle-worker-pool")
def warm_pool(facts: Facts) -> Iterator[Observation]:
    """Report the warm workers of the whole cluster in one note."""
    normal = [pool for pool in pools(facts) if not pool.is_held and not _outlived(facts, pool)]
    workers = [worker for pool in normal for worker in pool.workers if not _is_working(worker)]
    if not workers:
        return
    limits = [pool.limit for pool in normal if pool.limit is not None]
    allowance = f", which makes {sum(limits):,} here" if len(limits) == len(normal) else ""
    summary = f"Ray keeps up to one warm worker per CPU on each node{allowance}."
    if allowance and len(workers) > sum(limits):
        summary += " The surplus should exit within seconds; collect again to see that it has."
    elif not allowance and len(workers) > _COMMON_CPU_COUNT:
        summary += " If there are fewer CPUs than this, `raydoctor collect` shows what holds the rest."
    yield Observation(
        severity="info",
        title=(
            f"{plural(len(workers), 'ray::IDLE process is', 'ray::IDLE processes are')} Ray's warm worker"
            " pool"
        ),
        summary=summary + _cost(workers),
        evidence=[worker.cite_row() for worker in workers[:2]],
        subjects=frozenset().union(
            *(subjects(("host", pool.host), ("node", pool.node_id)) for pool in normal)
        ),
        nodes=[pool.label for pool in normal if pool.label],
        count=len(workers),
        ongoing=True,
    )


def _is_working(worker: Process) -> bool:
    return looks_busy(worker) or runs_short_tasks(worker)


@check("idle-workers-leaked")
def leaked_workers(facts: Facts) -> Iterator[Observation]:
    found = pools(facts)
    if found and not any(pool.stats for pool in found):
        raise Missing("the input does not say what idle workers own")
    for pool in found:
        if outlived := _outlived(facts, pool):
            yield _outlived_their_job(facts, pool, outlived)
        elif pool.is_held_by_objects:
            yield _held_by_objects(facts, pool)
        elif pool.is_held:
            yield _held_by_references(pool)


def _held_by_objects(facts: Facts, pool: Pool) -> Observation:
    owned = [pool.stats[worker.pid] for worker in pool.owners]
    holders = _reference_holders(facts, {row.job_id for row in owned})
    summary = (
        f"The node keeps at most {plural(pool.limit or 0, 'idle worker')}, but has {len(pool.workers):,}."
        f" Pids {listing(row.pid for row in owned)} own"
        f" {plural(sum(row.owned_objects for row in owned), 'object')} that are still referred to, and a"
        f" worker cannot exit before its objects.{holders}{_cost(pool.owners)}"
    )
    evidence = [
        row.cite(f"pid {row.pid} ray::IDLE owns {plural(row.owned_objects, 'object')}") for row in owned
    ]
    title = f"{plural(len(owned), 'idle worker')} cannot exit, because they own objects that are still in use"
    observation = _observe(pool, "warning", title, summary, evidence, len(owned))
    observation.subjects |= subjects(*(("job", row.job_id) for row in owned))
    return observation


def _held_by_references(pool: Pool) -> Observation:
    workers = [worker for worker in pool.workers if worker.pid in pool.borrowed]
    references = pool.borrowed.values()
    kind = "an actor" if all(row.reference_type == "ACTOR_HANDLE" for row in references) else "an object"
    summary = (
        f"The node keeps at most {plural(pool.limit or 0, 'idle worker')}, but has {len(pool.workers):,}. "
        f"Pids {listing(pool.borrowed)} still refer to {kind} although their tasks have ended, and Ray does "
        f"not end a worker that holds a reference.{_cost(workers)}"
    )
    evidence = [row.cite(f"pid {row.pid} holds {row.reference_type} {row.object_id}") for row in references]
    title = f"{plural(len(workers), 'idle worker')} cannot exit, because they still hold references"
    return _observe(pool, "warning", title, summary, evidence, len(workers), _PASS_AS_ARGUMENTS)


def _reference_holders(facts: Facts, job_ids: set[str]) -> str:
    """Name the process that holds most references to these jobs' objects. An object id has the job id."""
    holders = Counter(
        f"{reference.type.lower() or 'process'} {reference.pid} on {reference.ip}"
        for reference in optional(tables.object_references, facts)
        if reference.reference_type == "LOCAL_REFERENCE" and reference.object_id[-16:-8] in job_ids
    )
    return f" Most of their job's references are held by {holders.most_common(1)[0][0]}." if holders else ""


def _outlived(facts: Facts, pool: Pool) -> dict[int, tables.Job]:
    """Return the ended job that each worker should have exited with, by pid."""
    in_use = {actor.job_id for actor in optional(tables.actors, facts) if actor.state == "ALIVE"}
    over = {
        job.job_id: job
        for job in optional(tables.jobs, facts)
        if job.finished
        and job.job_id not in in_use
        and 0 < job.end_time / 1000 < (facts.clock.now or 0) - _EXIT_GRACE_SECONDS
    }
    stats = (pool.stats[worker.pid] for worker in pool.workers if worker.pid in pool.stats)
    return {row.pid: over[row.job_id] for row in stats if row.job_id in over}


def _outlived_their_job(facts: Facts, pool: Pool, outlived: dict[int, tables.Job]) -> Observation:
    workers = [worker for worker in pool.workers if worker.pid in outlived]
    ended = (facts.clock.now or 0) - max(job.end_time for job in outlived.values()) / 1000
    summary = (
        f"Job {listing(job.label for job in outlived.values())} ended {duration(ended)} ago or more, "
        f"but pid {listing(outlived)} stayed.{_cost(workers)}"
    )
    title = f"{plural(len(workers), 'idle worker')} outlived their job"
    evidence = [worker.cite_row() for worker in workers]
    observation = _observe(pool, "warning", title, summary, evidence, len(workers), _REPORT_THE_LEAK)
    observation.subjects |= subjects(*(("job", job.job_id) for job in outlived.values()))
    return observation


def _observe(
    pool: Pool,
    severity: Severity,
    title: str,
    summary: str,
    evidence: list[Evidence],
    count: int,
    remedy: str = "",
) -> Observation:
    return Observation(
        severity=severity,
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=evidence[:3],
        key=f"{pool.host} {pool.node_id} {remedy}",
        subjects=subjects(("host", pool.host), ("node", pool.node_id)),
        nodes=[pool.label] if pool.label else [],
        count=count,
        ongoing=True,
        details={"idle_workers": len(pool.workers), "pool_limit": pool.limit},
    )


def _cost(workers: list[Process]) -> str:
    """Say how much memory the workers use, without the object store that they share."""
    private = sum(max((worker.rss or 0) - (worker.shared or 0), 0) for worker in workers)
    if private and all(worker.shared is None for worker in workers):
        return f" Resident memory adds up to {size(private)}, which counts the object store once per worker."
    return f" That costs {size(private)} of memory." if private else ""
