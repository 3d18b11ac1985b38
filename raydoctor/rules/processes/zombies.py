"""zombie-processes: how many, who should reap them, and where they come from."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.history.samples import host_history, series
from raydoctor.facts.history.trends import trend
from raydoctor.facts.hosts.figures import Host, host_named
from raydoctor.facts.processes.pasted import zombies_counted_by_top
from raydoctor.facts.processes.tables import Process, ProcessTable, process_tables
from raydoctor.facts.state.tables import Job, jobs
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import duration, listing, plural, shorten
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.text.lazy_regex import lazy_regex

# Fewer than this, from no job, are more likely waiting to be reaped than piling up.
_PILE = 5
_NEARLY_FULL = 0.9
# The shell starts a moment after Ray marks the job's start, and a short job may be marked over by then.
_START_SLACK = 1
# Names that Ray or a job can leave, and no name at all.
_LEFT_BY_RAY = lazy_regex(r"ray|gcs_server|python|(?:sh|bash|sleep)$|$")

_FIND_THE_PARENT = (
    "Count them by parent and name with `ps -eo stat,ppid,comm | grep ^Z | sort | uniq -c`. If the parent is"
    " a container's PID 1, give the container an init (`docker run --init`, `tini`)."
)
_WAIT_FOR_CHILDREN = (
    "The code in that process starts children and never waits for them. Call `wait()` on each"
    " `subprocess.Popen` and `join()` on each `multiprocessing.Process`. The zombies go when their parent"
    " exits."
)


@check("zombie-processes")
def zombie_processes(facts: Facts) -> Iterator[Observation]:
    tables = [t for t in process_tables(facts) if t.pasted or any(process.state for process in t.rows)]
    if not tables:
        raise Missing("the input has no process states")
    for table in tables:
        by_parent = defaultdict(list)
        for process in table.rows:
            if process.is_zombie and process.lasting is not False:
                by_parent[process.ppid].append(process)
        reapers = table.ancestors_of_ray() | {1}
        for ppid, zombies in by_parent.items():
            parent = table.by_pid.get(ppid or 0)
            if table.pasted or ppid in reapers or (parent and parent.concerns_ray):
                yield _observe(facts, table, zombies, parent)


@check("zombie-processes")
def counted_by_top(facts: Facts) -> Iterator[Observation]:
    """`top` lists the busiest processes, so its zombies often show only in its summary."""
    tables = [table for table in optional(process_tables, facts) if table.pasted]
    if not tables:
        raise Missing("the input has no process states")
    rows = [process for table in tables for process in table.rows]
    if any(process.is_zombie for process in rows) or not any(process.concerns_ray for process in rows):
        return
    for count, line in zombies_counted_by_top(facts)[-1:]:
        yield Observation(
            severity="warning",
            title=plural(count, "zombie process", "zombie processes"),
            summary="`top` counts them on a machine that runs Ray, but does not show whose they are.",
            remedy=_FIND_THE_PARENT,
            evidence=[line],
            count=count,
            ongoing=True,
        )


def _observe(
    facts: Facts, table: ProcessTable, zombies: list[Process], parent: Process | None
) -> Observation:
    host = host_named(facts, table.host)
    own_children = bool(parent and parent.concerns_ray and parent.pid != 1)
    matched = [] if own_children else _jobs_behind(facts, zombies)
    used, limit = _pid_usage(table, host)
    # A paste may show one row of a pile.
    is_sample = table.pasted and (own_children or any(_LEFT_BY_RAY.match(zombie.name) for zombie in zombies))
    severity: Severity = "warning" if matched or is_sample or len(zombies) >= _PILE else "info"
    if limit and used > _NEARLY_FULL * limit and len(zombies) > used / 2:
        severity = "error"

    names = Counter(zombie.name for zombie in zombies)
    reaper = _name_parent(zombies, parent)
    kinds = listing(f"{count:,} `{name}`" for name, count in names.most_common())
    sentences = [f"{kinds} exited, and {reaper} has not waited for {'it' if len(zombies) == 1 else 'them'}."]
    if matched:
        sentences.append(
            f"They match {plural(len(matched), 'finished job')}"
            f" ({listing((job.label for job in matched), 3)}): each submitted job leaves a `sh` and a"
            " `sleep`."
        )
    elif set(names) == {"sh", "sleep"}:
        sentences.append("Each job submitted to Ray leaves such a `sh` and `sleep`.")
    if limit:
        sentences.append(f"{max(limit - used, 0):,} of {limit:,} pids are left.")
    growth, samples = _growth(facts, table.host)
    sentences += growth
    starts = [facts.clock.from_epoch(table.host, zombie.started) for zombie in zombies if zombie.started]
    examples = {zombie.name: zombie for zombie in reversed(zombies)}
    return Observation(
        severity=severity,
        title=f"{plural(len(zombies), 'zombie process', 'zombie processes')}: {reaper} does not reap",
        summary=" ".join(sentences),
        remedy=_WAIT_FOR_CHILDREN if own_children or _look_like_workers_children(zombies) else "",
        evidence=[process.cite_row() for process in [*list(examples.values())[:3], *filter(None, [parent])]]
        + samples,
        key=f"{table.host} {zombies[0].ppid}",
        subjects=subjects(("host", table.host)),
        count=len(zombies),
        times=starts,
        ongoing=True,
        details={"parent_pid": zombies[0].ppid, "jobs": len(matched), "pids_used": used, "pid_limit": limit},
    )


def _growth(facts: Facts, host: str | None) -> tuple[list[str], list[Evidence]]:
    """What `watch` saw, if it saw them grow."""
    try:
        samples = host_history(facts).get(host or "", [])
    except Missing:
        return [], []
    growth = trend(series(samples, lambda sample: sample.zombies))
    if not growth or growth.per_hour <= 0:
        return [], []
    sentences = [
        f"In {duration(growth.seconds)} they grew from {growth.first:,.0f} to {growth.last:,.0f}, "
        f"which is {growth.per_hour:,.0f} an hour."
    ]
    last = samples[-1]
    if last.pids_limit and last.pids_used:
        hours = max(last.pids_limit - last.pids_used, 0) / growth.per_hour
        sentences.append(f"At that rate the pid limit is reached in {duration(hours * 3600)}.")
    return sentences, [sample.cite(plural(sample.zombies, "zombie")) for sample in (samples[0], last)]


def _name_parent(zombies: list[Process], parent: Process | None) -> str:
    ppid = zombies[0].ppid
    if ppid is None:
        return "its parent" if len(zombies) == 1 else "their parent"
    return f"PID {ppid} (`{shorten(parent.title, 60)}`)" if parent else f"PID {ppid}"


def _look_like_workers_children(zombies: list[Process]) -> bool:
    """A child that a task forks inherits the task's title."""
    return all(z.ppid != 1 and z.name.startswith("ray::") and z.name != "ray::IDLE" for z in zombies)


def _jobs_behind(facts: Facts, zombies: list[Process]) -> list[Job]:
    """A job's watcher shell starts just after its driver. Each shell is matched to one job at most."""
    shells = {
        z.pid: facts.clock.from_epoch(z.host, z.started) for z in zombies if z.name == "sh" and z.started
    }
    matched = []
    for job in sorted(optional(jobs, facts), key=lambda job: job.end_time):
        if not (job.submission_id and job.finished):
            continue
        start, end = job.start_time / 1000 - _START_SLACK, job.end_time / 1000 + _START_SLACK
        shell = next((pid for pid, started in shells.items() if start <= started <= end), None)
        if shell:
            del shells[shell]
            matched.append(job)
    return sorted(matched, key=lambda job: job.start_time)


def _pid_usage(table: ProcessTable, host: Host | None) -> tuple[int, int | None]:
    """Threads take pids too."""
    used = sum(process.thread_count or 1 for process in table.rows)
    if host and host.cgroup.pids_limit and host.cgroup.pids_limit < (host.pid_max or float("inf")):
        return host.cgroup.pids_used or used, host.cgroup.pids_limit
    return used, host.pid_max if host else None
