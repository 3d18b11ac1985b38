"""What `show` prints for each topic: tables of the facts, narrowed to a job or a node."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.failures.oom_kills import monitor_kills
from raydoctor.facts.history.samples import process_lives
from raydoctor.facts.hosts.packages import common_environment, environments
from raydoctor.facts.processes.hot_lines import hot_lines
from raydoctor.facts.processes.profiles import profiles
from raydoctor.facts.processes.ranks import ranks
from raydoctor.facts.processes.stack_groups import stack_groups
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state import tables
from raydoctor.facts.state.object_holders import holdings
from raydoctor.logs.model import BUILT_IN_PATTERNS
from raydoctor.phrases import listing
from raydoctor.report.html.names import job_name, node_name
from raydoctor.report.views.selection import Selection, all_runs
from raydoctor.resources import describe

_LARGEST = 15

Row = dict[str, object]


class Table(Struct):
    # Its key in JSON.
    name: str
    title: str
    rows: list[Row]


def show_jobs(facts: Facts, wanted: Selection) -> Iterable[Table]:
    recorded = {job.label: job for job in optional(tables.jobs, facts)}
    rows: list[Row] = [
        {
            "job": run.name,
            "ids": sorted(name for name in run.ids - {run.name} if "/" not in name),
            "outcome": run.ending.outcome,
            "exit_code": run.exit_code,
            "started": facts.clock.iso(run.started),
            "ended": facts.clock.iso(run.ended),
            "entrypoint": job.entrypoint if job else None,
        }
        for run in all_runs(facts)
        for job in [recorded.get(run.name)]
        if wanted.holds_job(run.name, *run.ids) and wanted.holds_node(job.driver_node_id if job else None)
    ]
    yield Table("jobs", "Jobs", rows)


def show_nodes(facts: Facts, wanted: Selection) -> Iterable[Table]:
    rows: list[Row] = [
        {
            "node_id": node.node_id,
            "address": node.node_ip,
            "host": tables.host_of_node(facts, node.node_id),
            "state": node.state,
            "is_head": node.is_head_node,
            "resources": _resources(node.resources_total),
            "message": node.state_message,
        }
        for node in sorted(optional(tables.nodes, facts), key=lambda node: node.alive)
        if wanted.holds_node(node.node_id)
    ]
    yield Table("nodes", "Nodes, dead ones first", rows)


def show_actors(facts: Facts, wanted: Selection) -> Iterable[Table]:
    rows: list[Row] = [
        {
            "actor_id": actor.actor_id,
            "class": actor.class_name,
            "state": actor.state,
            "job": job_name(facts, actor.supervised_job or actor.job_id),
            "node": node_name(facts, actor.node_id),
            "pid": actor.pid or None,
            "rank": ranks(facts).get(actor.actor_id),
            "name": actor.name,
            "restarts": actor.num_restarts or None,
            "death": _message(actor.death_cause),
        }
        for actor in sorted(optional(tables.actors, facts), key=lambda a: (a.state == "DEAD", a.alive))
        if wanted.holds_job(actor.job_id, actor.supervised_job or "") and wanted.holds_node(actor.node_id)
    ]
    yield Table("actors", "Actors: waiting, then alive, then dead", rows)


def show_tasks(facts: Facts, wanted: Selection) -> Iterable[Table]:
    tasks = [
        t
        for t in optional(tables.tasks, facts)
        if wanted.holds_job(t.job_id) and wanted.holds_node(t.node_id)
    ]
    tasks.sort(key=lambda task: (task.state == "FINISHED", task.state != "FAILED", task.start_time_ms))
    kinds = Counter((task.name, task.state, task.job_id, task.node_id) for task in tasks)
    counts: list[Row] = [
        {
            "name": name,
            "state": state,
            "job": job_name(facts, job),
            "node": node_name(facts, node),
            "tasks": count,
        }
        for (name, state, job, node), count in kinds.items()
    ]
    yield Table("counts", "Tasks by name, state and node", counts)
    rows: list[Row] = [
        {
            "task_id": task.task_id,
            "name": task.name,
            "state": task.state,
            "attempt": task.attempt_number,
            "node": node_name(facts, task.node_id),
            "pid": task.worker_pid or None,
            "since": facts.clock.iso(task.since),
            "error": " ".join(filter(None, [task.error_type, *task.error_message.strip().split("\n")[-1:]])),
        }
        for task in tasks
        if task.state != "FINISHED"
    ]
    yield Table("tasks", "Tasks that failed or have not finished", rows)


def show_packages(facts: Facts, wanted: Selection) -> Iterable[Table]:
    by_host = {
        host: found.packages | ({"python": found.python} if found.python else {})
        for host, found in (environments(facts) or {"": common_environment(facts)}).items()
        if wanted.holds_node(None, host)
    }
    differing: list[Row] = []
    alike: list[Row] = []
    for name in sorted({name for found in by_host.values() for name in found}):
        versions = {host: found.get(name) for host, found in by_host.items()}
        for version in (distinct := dict.fromkeys(versions.values())):
            hosts = [host for host in versions if versions[host] == version] if len(distinct) > 1 else []
            (differing if hosts else alike).append({"package": name, "version": version, "only_on": hosts})
    hosts_read = f" on {listing(by_host)}" if all(by_host) else ""
    order = ", those that differ first" if differing else ", alike on each" * (len(by_host) > 1)
    others = ". No other host's were read" * bool(hosts_read)
    yield Table("packages", f"Packages{hosts_read}{order}{others}", differing + alike)


def show_stacks(facts: Facts, wanted: Selection) -> Iterable[Table]:
    rows: list[Row] = [
        {
            "processes": group.who,
            "count": group.count,
            "odd_one_out": group.odd_one_out,
            "inside": group.inside,
            "frames": group.frames,
            "file": group.evidence and group.evidence.file,
        }
        for group in stack_groups(_of_wanted_processes(facts, wanted))
    ]
    yield Table(
        "stacks", "Processes in the user's code, grouped by their line. Frames are innermost first", rows
    )


def show_profile(facts: Facts, wanted: Selection) -> Iterable[Table]:
    facts = _of_wanted_processes(facts, wanted)
    rows: list[Row] = [
        {
            "job": job,
            "samples": line.samples,
            "share": line.samples / total,
            "line": str(line.frame),
            "mostly_calling": line.callees.most_common(1)[0][0],
            "pids": sorted(who.pid for who in line.processes),
        }
        for job, lines in hot_lines(facts).items()
        for total in [sum(line.samples for line in lines)]
        for line in lines
    ]
    yield Table("lines", "The busiest lines of the user's code, with their share of the job's samples", rows)
    innermost: Counter[tuple[str, ...]] = Counter()
    for profile in profiles(facts):
        for path, count in profile.samples.items():
            innermost[profile.tool, path[0], path[-1]] += count
    rows = [
        {"samples": n, "tool": key[0], "process": key[1], "frame": key[2]}
        for key, n in innermost.most_common()
    ]
    yield Table("innermost", "The innermost frames, in any code", rows)


def show_memory(facts: Facts, wanted: Selection) -> Iterable[Table]:
    kills = [kill for kill in optional(monitor_kills, facts) if wanted.holds_process(kill.who)]
    rows: list[Row] = [
        {"size": each.gb, "pid": each.pid, "process": each.command}
        for kill in sorted(kills, key=lambda kill: kill.time or 0)[:1]
        for each in kill.report.consumers
    ]
    yield Table("at_kill", "The node's largest processes at Ray's first kill for memory, in Ray's GB", rows)
    rows = [
        {
            "first_bytes": life[0].memory,
            "peak_bytes": max(sample.memory for sample in life),
            "last_seen": facts.clock.iso(life[-1].time),
            "host": life[-1].host,
            "pid": life[-1].pid,
            "process": life[-1].title,
        }
        for life in sorted(
            optional(process_lives, facts), key=lambda s: s[0].memory - max(e.memory for e in s)
        )
        if wanted.holds_node(None, life[-1].host)
    ]
    yield Table("growth", "Processes of all jobs by their growth under `watch`", rows[:_LARGEST])
    rows = [
        {
            "size_bytes": held.bytes,
            "objects": len(held.references),
            "holder": held.holder.name or held.holder.role,
            "pid": held.holder.pid,
            "node": held.holder.address,
            "job": held.holder.job,
            "made_by": held.maker,
            "made_at": str(held.call_site or "not recorded"),
        }
        for held in holdings(facts)
        if wanted.holds_process(held.holder)
    ]
    yield Table(
        "objects", "Who keeps objects in the store. Lines need `RAY_record_ref_creation_sites=1`", rows
    )
    rows = [
        {"size_bytes": (p.rss or 0) - (p.shared or 0), "host": p.host, "pid": p.pid, "process": p.title}
        for p in sorted(optional(processes, facts), key=lambda p: (p.shared or 0) - (p.rss or 0))
        if p.rss and wanted.holds_process(roster(facts).running(p.pid, host=p.host or ""))
    ]
    yield Table("processes", "The largest processes at collection, without shared memory", rows[:_LARGEST])


def _of_wanted_processes(facts: Facts, wanted: Selection) -> Facts:
    """Leave out the stacks and profiles of other processes. Those files are named by pid."""

    def is_kept(member: Member) -> bool:
        pid = member.name.partition(".")[0].removeprefix("py-spy-")
        if member.area not in ("stacks", "profiles"):
            return True
        return (
            wanted.holds_process(roster(facts).running(int(pid), host=member.host or ""))
            if pid.isdecimal()
            else wanted.holds_node(None, member.host)
        )

    return Facts(
        replace(facts.bundle, members=list(filter(is_kept, facts.bundle.members))), BUILT_IN_PATTERNS
    )


def _resources(amounts: dict[str, float]) -> str:
    return describe({name: n for name, n in amounts.items() if ":" not in name and "_group_" not in name})


def _message(death_cause: dict[str, object]) -> str:
    contexts = (context for context in death_cause.values() if isinstance(context, dict))
    return next(
        (str(text) for c in contexts for key, text in c.items() if key.lower().endswith("message")), ""
    )


# Each topic's tables, and what its input must have.
TOPICS: dict[str, tuple[Callable[[Facts, Selection], Iterable[Table]], str]] = {
    "stacks": (show_stacks, "`raydoctor collect` takes stacks with py-spy while the job is running."),
    "profile": (show_profile, "`raydoctor collect --profile 10` takes one while the job is running."),
    "memory": (show_memory, "`raydoctor collect` and `raydoctor watch` record it."),
    "packages": (show_packages, "`raydoctor collect` lists each host's packages."),
    "jobs": (show_jobs, "It needs a driver's output, or a bundle."),
    **{
        name: (show, "`raydoctor collect` reads the state tables while the cluster is up.")
        for name, show in (("actors", show_actors), ("tasks", show_tasks), ("nodes", show_nodes))
    },
}
