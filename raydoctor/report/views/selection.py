"""Apply `--job`, `--node`, `--actor`, `--rank` and `--pid` to the writers of log lines."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from raydoctor.bundle.model import Member
from raydoctor.diagnosis.scope import Scope
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.identity import ProcessIdentity
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state import tables
from raydoctor.logs.lines.origins import of_file
from raydoctor.logs.model import Line
from raydoctor.report.views.writers import Writer, Writers, relays

if TYPE_CHECKING:
    from raydoctor.facts.runs.model import Run

# Ray's own logs about a worker or a job, as opposed to what the program printed.
_RAYS_OWN = ("python-core-", "ray-train-sys-", "supervisor-", "ray-data")


class Wanted(Struct, frozen=True):
    scope: Scope = Scope()
    actor: str | None = None
    rank: int | None = None
    pid: int | None = None
    grep: str | None = None
    errors: bool = False


class Selection:
    def __init__(self, facts: Facts, wanted: Wanted) -> None:
        self._facts, self._wanted = facts, wanted
        self._jobs = _job_names(facts, wanted.scope) if wanted.scope.jobs else set()
        self.writers = Writers(facts)

    def of_file(self, member: Member) -> bool | bytes:
        """Return whether the file's lines are wanted. If that varies, return what a wanted line must hold."""
        wanted = self._wanted
        is_by_program = bool(self._jobs or wanted.actor or wanted.rank is not None)
        is_search = bool(wanted.grep or wanted.errors or wanted.pid)
        if not is_search and member.name.startswith(_RAYS_OWN if is_by_program else "debug_state"):
            return False
        if not (is_by_program or wanted.pid or wanted.scope.nodes):
            return True
        writer = self.writers.of(member, of_file(member.name))
        if self._jobs and writer.job and writer.job not in self._jobs:
            return False
        if relays(member):
            return (bool(writer.job) and wanted == Wanted(Scope(jobs=wanted.scope.jobs))) or b""
        if member.name.startswith("worker-") and wanted.actor and not writer.is_actor:
            # It may have run many tasks.
            return b""
        if self.holds(writer):
            return True
        if member.name.startswith("worker-") and wanted.rank is not None:
            return b"%d]:" % wanted.rank
        return b"job_id" if self._jobs and is_search and not writer.job else False

    def may_print_at(self, member: Member, time: float) -> bool:
        """Return whether the file is a program's output, and its job is not known to have ended by then."""
        job = self.writers.of(member, of_file(member.name)).job
        is_over = any(
            j.label == job and 0 < j.end_time < 1000 * time for j in optional(tables.jobs, self._facts)
        )
        return (relays(member) or member.name.startswith("worker-")) and not is_over

    def holds_line(self, member: Member, line: Line) -> bool:
        writer = self.writers.of(member, line.origin)
        return self.holds(writer if writer.job else replace(writer, job=line.job), member.is_pasted)

    def holds_process(self, who: ProcessIdentity) -> bool:
        return self.holds_job(who.job) and self.holds_node(who.node_id, who.host, who.address)

    def holds(self, writer: Writer, is_pasted: bool = False) -> bool:
        wanted = self._wanted
        return (
            (not self._jobs or writer.job in self._jobs or (is_pasted and not writer.job))
            and self.holds_node(writer.node_id, writer.host, writer.node)
            and (wanted.actor or "").lower() in f"{writer.name} {writer.actor_name or ''}".lower()
            and wanted.rank in (None, writer.rank)
            and wanted.pid in (None, writer.pid)
        )

    def holds_job(self, *names: str) -> bool:
        return not self._jobs or not self._jobs.isdisjoint(names)

    def holds_node(self, node_id: str | None, host: str | None = None, address: str | None = None) -> bool:
        if not self._wanted.scope.nodes:
            return True
        host = host or tables.host_of_node(self._facts, node_id or "")
        entry = next((each for each in self._facts.bundle.manifest.hosts if each.name == host), None)
        node = tables.nodes_by_id(self._facts).get(node_id or "")
        ids = {
            "node": _known([node_id] if node_id or not entry else entry.node_ids),
            "address": _known([address, node and node.node_ip, *(entry.addresses if entry else ())]),
            "host": _known([host]),
        }
        return self._wanted.scope.admits(ids)


@view
def all_runs(facts: Facts) -> "list[Run]":
    """Find the runs as `analyze` does. That needs the rules loaded, which most views do without."""
    from raydoctor.facts.runs.merged import runs
    from raydoctor.rules.catalogue import Catalogue

    return runs(Facts(facts.bundle, Catalogue().patterns)).all


def _known(values: Iterable[object]) -> set[str]:
    return {str(value) for value in values if value}


def _job_names(facts: Facts, scope: Scope) -> set[str]:
    """Return the job ids and submission ids of the wanted jobs."""
    if optional(tables.jobs, facts):
        jobs = [{job_id, label} for job_id, label in roster(facts).job_labels.items()]
    else:
        jobs = [{run.name, *run.ids} for run in all_runs(facts)]
    return set(scope.jobs).union(*(names for names in jobs if scope.admits({"job": names})))
