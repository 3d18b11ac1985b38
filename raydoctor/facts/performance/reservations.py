"""What tasks and actors reserve, against what their processes use."""

from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, optional, view
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.processes.rows import Process
from raydoctor.facts.processes.tables import process_tables
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.resources import plain


class ReservingWorker(Struct):
    """A worker process that holds resources, with the processes that it started."""

    host: str
    process: Process
    evidence: Evidence
    cpus: float
    gpus: float
    # Cores that it used in the sample, or would have used if the host had had one free.
    cores_now: float
    # Cores that it used on average since the process started.
    cores_overall: float
    age: float


class Reservation(Struct):
    """The running tasks of one function, or the live actors of one class, in one job."""

    job_id: str
    name: str
    kind: str
    workers: list[ReservingWorker] = []

    @property
    def cpus(self) -> float:
        return sum(worker.cpus for worker in self.workers)

    @property
    def gpus(self) -> float:
        return sum(worker.gpus for worker in self.workers)

    @property
    def cores(self) -> float:
        """The cores in use. Of the two measurements, the higher one counts."""
        return sum(max(worker.cores_now, worker.cores_overall) for worker in self.workers)


@view
def reservations(facts: Facts) -> list[Reservation]:
    families = _families(facts)
    holders: list[tuple[tables.Actor | tables.Task, str, str, int, str]] = [
        (actor, actor.class_name, "actor", actor.pid, f"actor {actor.label} is ALIVE")
        for actor in tables.actors(facts)
        if actor.alive
    ]
    holders += [
        (task, task.name, "task", task.worker_pid, task.description)
        for task in optional(tables.tasks, facts)
        if task.running and task.type == "NORMAL_TASK"
    ]
    found: dict[tuple[str, str], Reservation] = {}
    for row, name, kind, pid, description in holders:
        host, shape = tables.host_of_node(facts, row.node_id), plain(row.required_resources)
        cpus, gpus = shape.get("CPU", 0), shape.get("GPU", 0)
        # A worker's finished task can still be listed as running beside its next one.
        if host and (cpus or gpus) and (family := families.pop((host, pid), None)):
            age = max((facts.clock.now or 0) - facts.clock.from_epoch(host, family[0].started or 0), 1)
            cores = sum(process.demand_percent for process in family) / 100
            seconds = sum(process.cpu_seconds for process in family)
            worker = ReservingWorker(
                host, family[0], row.cite(description), cpus, gpus, cores, seconds / age, age
            )
            reservation = found.setdefault((row.job_id, name), Reservation(row.job_id, name, kind))
            reservation.workers.append(worker)
    return list(found.values())


def gpus_in_use(facts: Facts) -> dict[str, int]:
    """Count the GPUs that compute or hold a program's memory, on each host whose GPUs were read."""
    # The driver itself takes a few hundred megabytes of an unused GPU.
    return {
        host.name: sum(
            bool(gpu.processes or gpu.utilization_percent or gpu.memory_used is None or gpu.memory_used > 1e9)
            for gpu in host.gpus
        )
        for host in hosts(facts)
        if host.gpus
    }


def _families(facts: Facts) -> dict[tuple[str | None, int], list[Process]]:
    """Return each worker, followed by its descendants, by host and pid."""
    sampled = [table for table in process_tables(facts) if table.has_threads]
    if not sampled:
        raise Absent("CPU time per thread")
    found: dict[tuple[str | None, int], list[Process]] = defaultdict(list)
    for table in sampled:
        for process in sorted(table.rows, key=lambda process: process.role != "worker"):
            workers = (each for each in (process, *table.ancestors(process)) if each.role == "worker")
            if (worker := next(workers, None)) and worker.started:
                found[table.host, worker.pid].append(process)
    return found
