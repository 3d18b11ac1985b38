"""orphaned-ray-processes"""

from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.processes.tables import Process, processes
from raydoctor.facts.state.tables import host_label, host_of_node, worker_stats
from raydoctor.phrases import listing, plural, size
from raydoctor.rules.base import Observation, check, subjects

_RAYLET_CHILDREN = ("worker", "agent", "runtime_env_agent")
# `ray start` leaves these to PID 1, so only the end of their whole node makes them orphans.
_SERVICES = ("dashboard", "monitor", "log_monitor", "client_server")
_MAX_DEPTH = 64


@check("orphaned-ray-processes")
def orphans(facts: Facts) -> Iterator[Observation]:
    tables: dict[str | None, dict[int, Process]] = {}
    for process in processes(facts):
        if not process.is_zombie:
            tables.setdefault(process.host, {})[process.pid] = process
    # A worker in a container of its own is no child of the raylet that it works for.
    registered = {(host_of_node(facts, w.node_id), w.pid) for w in optional(worker_stats, facts)}
    for host, table in tables.items():
        node_runs = any(process.name in ("raylet", "gcs_server") for process in table.values())
        found = [
            p for p in table.values() if _is_orphan(p, table, node_runs) and (host, p.pid) not in registered
        ]
        if found:
            yield _observation(facts, host, found)


def _is_orphan(process: Process, table: dict[int, Process], node_runs: bool) -> bool:
    if process.host is None:
        # A pasted listing may be filtered, so the raylet's absence from it shows nothing.
        return process.title.startswith("ray::") and process.ppid == 1
    if process.role in _SERVICES:
        return not node_runs
    if process.role not in _RAYLET_CHILDREN or not process.ppid:
        return False
    for _ in range(_MAX_DEPTH):
        if process.ppid not in table:
            break
        process = table[process.ppid]
        if process.name == "raylet":
            return False
    return True


def _observation(facts: Facts, host: str | None, found: list[Process]) -> Observation:
    pids = [process.pid for process in found]
    gpus = [gpu for entry in optional(hosts, facts) if entry.name == host for gpu in entry.gpus]
    held = {
        "memory": sum((process.rss or 0) - (process.shared or 0) for process in found),
        "GPU memory": sum(user.memory or 0 for gpu in gpus for user in gpu.processes if user.pid in pids),
    }
    costs = listing(f"{size(amount)} of {kind}" for kind, amount in held.items() if amount > 0)
    names = listing(f"`{p.title.split()[0] if p.title.startswith('ray') else p.role}`" for p in found)
    label = host_label(facts, host)
    where = f"On {label}, run" if label else "Run"
    return Observation(
        severity="warning",
        title=f"{plural(len(found), 'Ray process has', 'Ray processes have')} outlived the raylet",
        summary=f"No raylet is left to use or stop {names}." + (f" That ties up {costs}." if costs else ""),
        remedy=f"{where} `kill -9 {' '.join(map(str, pids))}`." if len(pids) <= 20 else "",
        evidence=[p.cite(f"pid {p.pid}, parent {p.ppid}: {p.title[:200]}") for p in found[:8]],
        key=host or "",
        subjects=subjects(("host", host)),
        count=len(found),
        times=[facts.clock.now],
        ongoing=True,
    )
