"""Process tables: one for each collected host, and one for each paste of `ps` or `top`."""

from functools import cached_property

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, optional, view
from raydoctor.facts.json_files import read_rows_per_host
from raydoctor.facts.processes.pasted import pasted_processes
from raydoctor.facts.processes.rows import IDLE_TITLE, Process, Thread

__all__ = ["IDLE_TITLE", "Process", "ProcessTable", "Thread", "process_tables", "processes"]


class ProcessTable(Struct, dict=True):
    host: str | None
    rows: list[Process]
    # A pasted table may list only some of the processes.
    pasted: bool = False

    @cached_property
    def by_pid(self) -> dict[int, Process]:
        return {process.pid: process for process in self.rows}

    @property
    def has_threads(self) -> bool:
        """False for a table from the dashboard, which lists no threads."""
        return any(process.threads for process in self.rows)

    def ancestors(self, process: Process) -> list[Process]:
        """Return a process's ancestors, starting with its parent."""
        found: dict[int, Process] = {}
        while (parent := self.by_pid.get(process.ppid or 0)) and parent.pid not in found and len(found) < 100:
            process = found[parent.pid] = parent
        return list(found.values())

    def ancestors_of_ray(self) -> set[int]:
        """Return the pids that can inherit Ray's orphaned processes."""
        daemons = (process for process in self.rows if process.role in ("raylet", "gcs_server"))
        return {ancestor.pid for daemon in daemons for ancestor in self.ancestors(daemon)}

    def raylet_of(self, process: Process) -> Process | None:
        """Find a process's raylet by its ancestors, or by its node id if the table has no parents."""
        candidates = (
            self.ancestors(process)
            if process.ppid or not process.node_id
            else [row for row in self.rows if row.node_id == process.node_id]
        )
        return next((candidate for candidate in candidates if candidate.role == "raylet"), None)


@view
def process_tables(facts: Facts) -> list[ProcessTable]:
    tables = [ProcessTable(*pair) for pair in read_rows_per_host(facts, "processes.json", Process).items()]
    for table in tables:
        for process in table.rows:
            process.host = table.host
    tables += [ProcessTable(None, rows, pasted=True) for rows in optional(pasted_processes, facts)]
    if not tables:
        raise Absent("process table")
    return tables


@view
def processes(facts: Facts) -> list[Process]:
    return [process for table in process_tables(facts) for process in table.rows]
