"""fd-exhaustion, thread-exhaustion and too-many-workers, from the process table."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.processes.tables import Process, processes
from raydoctor.facts.state.tables import actors, host_of_node, nodes
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural, size
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.signatures import Match

_NEAR, _REACHED = 0.8, 0.98
# Ray warns at four workers per CPU, which a small node passes with a handful of actors and at no cost.
_WORKERS_PER_CPU, _MANY_WORKERS = 4, 50


@check("fd-exhaustion")
def descriptors(facts: Facts) -> Iterator[Observation]:
    counted = [p for p in _ray_processes(facts) if p.descriptors is not None and p.limits.get("open_files")]
    if not counted:
        raise Missing("the input has no descriptor counts")
    for process in sorted(counted, key=lambda p: -(p.descriptors or 0) / p.limits["open_files"]):
        used, limit = process.descriptors or 0, process.limits["open_files"]
        if used >= _NEAR * limit:
            name = process.title.split()[0] if process.role == "worker" else process.role or process.name
            yield _observation(
                facts,
                process.host,
                _severity(used, limit),
                f"`{name}` has used {used:,} of its {limit:,} file descriptors",
                f"At the limit, process {process.pid} can open no more files or connections.",
                process.cite(f"{name}, pid {process.pid}: {used} descriptors, limit {limit}"),
                process.pid,
            )


@check("thread-exhaustion")
def control_group_threads(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        used, limit = host.cgroup.pids_used, host.cgroup.pids_limit
        if used and limit and used >= _NEAR * limit:
            yield _observation(
                facts,
                host.name,
                _severity(used, limit),
                f"A container has used {used:,} of its {limit:,} threads and processes",
                "At its control group's limit, no thread or worker can start. "
                + _largest([p for p in optional(processes, facts) if p.host == host.name]),
                host.cite(f"cgroup: pids_used {used}, pids_limit {limit}"),
            )


@check("thread-exhaustion")
def user_threads(facts: Facts) -> Iterator[Observation]:
    for host, group in _by_host([p for p in _ray_processes(facts) if p.limits.get("processes")]).items():
        tightest = min(group, key=lambda process: process.limits["processes"])
        used, limit = sum(p.thread_count or 1 for p in group), tightest.limits["processes"]
        # A count above the limit shows that it does not apply, as for root.
        if _NEAR * limit <= used <= limit:
            yield _observation(
                facts,
                host,
                _severity(used, limit),
                f"Ray's processes have {used:,} threads, and `ulimit -u` allows {limit:,}",
                "The user's other processes count too. At the limit no thread or worker can start. "
                + _largest(group),
                tightest.cite(f"{tightest.name}, pid {tightest.pid}: limit of {limit} processes"),
            )


@check("too-many-workers")
def busy_task_workers(facts: Facts) -> Iterator[Observation]:
    """Report hosts with far more running task workers than CPUs. Actors and idle workers do not count."""
    placed = {(host_of_node(facts, actor.node_id), actor.pid) for actor in actors(facts) if actor.alive}
    cpus: dict[str | None, float] = defaultdict(float)
    for node in nodes(facts):
        cpus[host_of_node(facts, node.node_id)] += node.resources_total.get("CPU", 0) if node.alive else 0
    workers = [p for p in processes(facts) if p.role == "worker" and not p.is_idle_worker and not p.is_zombie]
    # A worker's forked children carry its title.
    pids = {(p.host, p.pid) for p in workers}
    running = [p for p in workers if (p.host, p.pid) not in placed and (p.host, p.ppid) not in pids]
    for host, group in _by_host(running).items():
        if cpus[host] and len(group) >= max(_MANY_WORKERS, _WORKERS_PER_CPU * cpus[host]):
            title, count = Counter(process.title for process in group).most_common(1)[0]
            example = next(process for process in group if process.title == title)
            memory = size(sum((p.rss or 0) - (p.shared or 0) for p in group))
            yield _observation(
                facts,
                host,
                "warning",
                f"{len(group):,} task workers share {cpus[host]:g} CPUs",
                f"{count:,} of them run `{title}`, and together they take {memory}. Tasks that block in "
                "`ray.get` or ask for a fraction of a CPU each get a process of their own.",
                example.cite(f"{title}, pid {example.pid}"),
            )


@ignore_match_if("too-many-workers")
def few_workers(facts: Facts, match: Match) -> bool:
    return not match.hit.member.is_pasted and int(match.captures["workers"]) < _MANY_WORKERS


def _ray_processes(facts: Facts) -> list[Process]:
    """Return Ray's processes. The table also has other programs that use a GPU."""
    return [process for process in processes(facts) if process.concerns_ray]


def _severity(used: int, limit: int) -> Severity:
    return "error" if used >= _REACHED * limit else "warning"


def _by_host(table: list[Process]) -> dict[str | None, list[Process]]:
    groups = defaultdict(list)
    for process in table:
        groups[process.host].append(process)
    return groups


def _largest(table: list[Process]) -> str:
    threads: Counter[str] = Counter()
    for process in table:
        threads["zombies" if process.is_zombie else f"`{process.name}`"] += process.thread_count or 1
    shares = [f"{name} ({plural(count, 'thread')})" for name, count in threads.most_common(3)]
    return f"Most belong to {listing(shares)}." if shares else ""


def _observation(
    facts: Facts,
    host: str | None,
    severity: Severity,
    title: str,
    summary: str,
    evidence: Evidence,
    pid: int | None = None,
) -> Observation:
    return Observation(
        severity=severity,
        title=title,
        summary=summary.strip(),
        evidence=[evidence],
        subjects=subjects(("host", host), ("pid", pid)),
        times=[facts.clock.now],
        ongoing=True,
    )
