"""CPUs and GPUs that are reserved but not used, and containers that are throttled."""

import math
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.hosts.figures import Host, hosts
from raydoctor.facts.performance.reservations import Reservation, gpus_in_use, reservations
from raydoctor.facts.performance.tasks import functions, seconds_since
from raydoctor.facts.state import tables
from raydoctor.phrases import duration, listing, plural
from raydoctor.resources import plain
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance.common import LASTING_SECONDS, free_resources, total_resources

# Downloading a model can take minutes before the GPU is first used.
_GPU_NOTE_SECONDS, _GPU_WARNING_SECONDS = 60, 600
# Linux's default, which Kubernetes and Docker keep.
_PERIOD_SECONDS = 0.1
# Where each library takes the resources of its actors.
_SETTINGS = {
    "RayTrainWorker": "resources_per_worker",
    "ImplicitFunc": "tune.with_resources",
    "ServeReplica": "ray_actor_options",
}


@check("resources-unused")
def unused_cpus(facts: Facts) -> Iterator[Observation]:
    waiting = [
        t for t in optional(tables.tasks, facts) if t.awaits_node and "CPU" in plain(t.required_resources)
    ]
    for held in reservations(facts):
        each, unused = held.cpus / len(held.workers), held.cpus - held.cores
        # One CPU is the default, and work that waits for the network uses little of it.
        if each < 2 or held.gpus or held.cores > held.cpus / 4:
            continue
        seconds = _seconds_held(facts, held)
        if seconds < LASTING_SECONDS or unused < total_resources(facts).get("CPU", 0) / 2:
            continue
        free = free_resources(facts).get("CPU", 0)
        blocked = [task for task in waiting if free < plain(task.required_resources)["CPU"] <= held.cpus]
        needed = max(math.ceil(held.cores / len(held.workers)), 1)
        setting = next((text for name, text in _SETTINGS.items() if name in held.name), "num_cpus")
        # A trial that waits for its own tasks is idle for that reason, which `demand-starved` reports.
        blocked = [task for task in blocked if held.name != "ImplicitFunc" or task.job_id != held.job_id]
        yield Observation(
            severity="warning" if blocked else "info",
            title=f"`{held.name}` {held.kind}s reserve {held.cpus:g} CPUs and use {held.cores:.1f}",
            summary=f"Each reserves {each:g} CPUs. The use was low in the sample, and on average over the "
            f"{duration(seconds)} that they have run. "
            + (f"Meanwhile {plural(len(blocked), 'task waits', 'tasks wait')} for CPUs." if blocked else "")
            + ("" if blocked else "Nothing waits for these CPUs."),
            remedy=f"Ask for {plural(needed, 'CPU')} in `{setting}`, so that more work runs at once. If the "
            "CPUs stand in for memory, ask for that with `memory=`.",
            evidence=[worker.evidence for worker in held.workers[:3]],
            table=[
                ("Process", "CPUs reserved", "Used now", "Used on average"),
                *(
                    (str(w.process.pid), f"{w.cpus:g}", f"{w.cores_now:.2f}", f"{w.cores_overall:.2f}")
                    for w in held.workers[:5]
                ),
            ],
            key=f"CPU {held.job_id} {held.name}",
            subjects=subjects(("job", held.job_id)),
            ongoing=True,
            details={"resource": "CPU", "reserved": held.cpus, "used": round(held.cores, 2)},
        )


def _seconds_held(facts: Facts, held: Reservation) -> float:
    """Return how long the workers have done this work. A worker can be older than a function's tasks."""
    age = max(worker.age for worker in held.workers)
    if held.kind == "actor":
        return age
    named = (f for f in functions(facts) if (f.job_id, f.name) == (held.job_id, held.name))
    starts = (task.creation_time_ms for f in named for task in f.finished + f.running + f.waiting)
    return min(age, seconds_since(facts, min(starts, default=0)))


@check("resources-unused")
def unused_gpus(facts: Facts) -> Iterator[Observation]:
    by_host = defaultdict(list)
    for held in reservations(facts):
        for worker in held.workers:
            if worker.gpus and (seconds := min(worker.age, _seconds_held(facts, held))) >= _GPU_NOTE_SECONDS:
                by_host[worker.host].append((held, worker, seconds))
    for host, used in gpus_in_use(facts).items():
        holders = by_host[host]
        reserved = sum(worker.gpus for _, worker, _ in holders)
        if reserved - used < max(1, reserved / 2):
            continue
        seconds, names = min(age for *_, age in holders), listing(f"`{held.name}`" for held, *_ in holders)
        label = tables.host_label(facts, host)
        yield Observation(
            severity="warning" if seconds >= _GPU_WARNING_SECONDS else "info",
            title=f"{reserved:g} of the GPUs on {label} are reserved by {names}, and {used} in use",
            summary=f"They have been reserved for {duration(seconds)}. `nvidia-smi` shows no process, no "
            "work and no program's memory on the others, so the code has not opened them.",
            remedy="Check that the model and the data are moved to the GPU, and that the library was built "
            "with CUDA. If the code uses fewer GPUs than it asks for, lower `num_gpus`.",
            evidence=[worker.evidence for _, worker, _ in holders[:3]],
            key=f"GPU {names}",
            subjects=subjects(("host", host), *(("job", held.job_id) for held, *_ in holders)),
            ongoing=True,
            details={"resource": "GPU", "reserved": reserved, "used": used},
        )


@check("cpu-throttled")
def throttled_containers(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        group = host.cgroup
        if not (group.cpu_limit and group.cpu_periods and group.cpu_throttled_periods):
            continue
        overall = 100 * group.cpu_throttled_periods / group.cpu_periods
        percent = overall if group.cpu_throttled_percent is None else group.cpu_throttled_percent
        seconds = group.cpu_throttled_periods * _PERIOD_SECONDS
        if percent >= 50 and seconds >= LASTING_SECONDS:
            yield _throttled(facts, host, group.cpu_limit, percent, seconds)


def _throttled(facts: Facts, host: Host, limit: float, percent: float, seconds: float) -> Observation:
    nodes = [
        n
        for n in optional(tables.nodes, facts)
        if n.alive and tables.host_of_node(facts, n.node_id) == host.name
    ]
    cpus, ids = sum(node.resources_total.get("CPU", 0) for node in nodes), {node.node_id for node in nodes}
    # The kernel adds up the time that each core was held back.
    cores = (host.cgroup.cpu_throttled_seconds or 0) / seconds
    jobs = {f.job_id for f in optional(functions, facts) if any(task.node_id in ids for task in f.running)}
    label = tables.host_label(facts, host.name)
    oversold = cpus >= 1.5 * limit
    cause = f"Ray schedules {cpus:g} CPUs here. " if oversold else ""
    return Observation(
        # A container that is merely full is throttled a little in every period.
        severity="warning" if oversold or cores >= limit / 2 else "info",
        title=f"The container on {label} is throttled at its limit of {limit:g} CPUs",
        summary=f"{cause}The kernel paused the container in {percent:.0f}% of its recent scheduling periods, "
        f"and in periods that add up to {duration(seconds)} since it started. In those periods it wanted "
        f"about {cores:.1f} more cores.",
        remedy=f"Raise the CPU limit to {cpus:g}, or start Ray with `--num-cpus={max(int(limit), 1)}`."
        if oversold
        else "",
        evidence=[
            host.cite(f"cpu_limit {limit:g}, cpu_throttled_periods {host.cgroup.cpu_throttled_periods}")
        ],
        subjects=subjects(("host", host.name), *(("job", job) for job in jobs)),
        ongoing=True,
        details={"cpu_limit": limit, "ray_cpus": cpus, "throttled_percent": round(percent)},
    )
