"""Each node's idle workers, with what could keep them from exiting."""

from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.tables import Process, process_tables
from raydoctor.facts.state import tables
from raydoctor.facts.state.tables import WorkerStats


class Pool(Struct):
    """One node's idle workers."""

    host: str | None
    node_id: str
    label: str | None
    workers: list[Process]
    # How many idle workers Ray keeps, or None if unknown.
    limit: int | None
    stats: dict[int, WorkerStats]
    # By pid, a reference that the worker itself still holds.
    borrowed: dict[int, tables.ObjectReference]

    @property
    def owners(self) -> list[Process]:
        return [w for w in self.workers if w.pid in self.stats and self.stats[w.pid].owned_objects]

    @property
    def is_held_by_objects(self) -> bool:
        return self.limit is not None and len(self.owners) > self.limit

    @property
    def is_held(self) -> bool:
        held = {worker.pid for worker in self.owners} | set(self.borrowed)
        return self.limit is not None and len(held) > self.limit


@view
def pools(facts: Facts) -> list[Pool]:
    found = []
    for table in process_tables(facts):
        by_raylet = defaultdict(list)
        for worker in (process for process in table.rows if process.is_idle_worker):
            raylet = table.raylet_of(worker)
            # Without a raylet, a collected worker is an orphan or another cluster's.
            if raylet or (table.pasted and worker.ppid != 1):
                by_raylet[raylet.pid if raylet else 0].append(worker)
        found += [_pool(facts, table.by_pid.get(pid), workers) for pid, workers in by_raylet.items()]
    return [pool for pool in found if pool.workers]


def _pool(facts: Facts, raylet: Process | None, workers: list[Process]) -> Pool:
    host, stats = workers[0].host, _stats_by_node(facts)
    # An old raylet's arguments do not name its node, but its workers' own figures do.
    by_figures = (n for n in stats if workers[0].pid in stats[n] and tables.host_of_node(facts, n) == host)
    node_id = workers[0].node_id or next(by_figures, "")
    node = tables.nodes_by_id(facts).get(node_id)
    actors = {a.pid for a in optional(tables.actors, facts) if a.node_id == node_id and a.state == "ALIVE"}
    idle = [worker for worker in workers if worker.pid not in actors]
    held = _references_by_holder(facts)
    borrowed = {w.pid: held[node.node_ip, w.pid] for w in idle if node and (node.node_ip, w.pid) in held}
    label = node.label if node else tables.host_label(facts, host)
    return Pool(host, node_id, label, idle, _pool_limit(raylet, node), stats.get(node_id, {}), borrowed)


@view
def _stats_by_node(facts: Facts) -> dict[str, dict[int, WorkerStats]]:
    stats: dict[str, dict[int, WorkerStats]] = defaultdict(dict)
    for row in optional(tables.worker_stats, facts):
        stats[row.node_id][row.pid] = row
    return stats


@view
def _references_by_holder(facts: Facts) -> dict[tuple[str, int], tables.ObjectReference]:
    return {(row.ip, row.pid): row for row in optional(tables.object_references, facts)}


def _pool_limit(raylet: Process | None, node: tables.Node | None) -> int | None:
    configured = raylet.environment.get("RAY_num_workers_soft_limit", "") if raylet else ""
    if configured.isdecimal():
        return int(configured)
    return int(node.resources_total.get("CPU", 0)) if node else None
