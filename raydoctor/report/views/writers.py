"""Name the process that wrote a log line, from the file's name, the line's prefix and the state tables."""

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.processes.identity import ProcessIdentity, role_named
from raydoctor.facts.processes.ranks import ranks_by_process
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state import tables
from raydoctor.logs.lines.origins import of_file
from raydoctor.logs.model import Origin
from raydoctor.text.lazy_regex import lazy_regex

_LIBRARY_FILE = lazy_regex(
    r"ray-train-\w+-\w+-(?P<worker>[0-9a-f]{56})\.|replica_.*[_#](?P<replica>\w+)\.log"
)
_SUFFIX = lazy_regex(r"(?:[-_.][\d.]+)?\.(?:out|err|log|txt)(?:\.\d+)?$")


class Writer(Struct, frozen=True):
    # An actor's class, a task's name, "driver", or a daemon such as "raylet".
    name: str
    rank: int | None
    pid: int | None
    # The submission id if there is one.
    job: str | None
    # Its address, else its host's name.
    node: str | None
    node_id: str | None
    host: str | None
    # The name that the program gave the actor.
    actor_name: str | None
    is_actor: bool

    def __str__(self) -> str:
        name = self.name if self.rank is None else f"rank {self.rank}"
        return f"{name} pid={self.pid}" if self.pid else name


class Writers:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._roster = facts, roster(facts)
        self._known: dict[tuple[Member, Origin], Writer] = {}
        self._actors = {actor.actor_id: actor for actor in optional(tables.actors, facts)}
        self._replicas = {actor.name.rpartition("#")[2]: actor.actor_id for actor in self._actors.values()}
        self._hosts = {
            address: host.name for host in facts.bundle.manifest.hosts for address in host.addresses
        }
        hosts = facts.bundle.manifest.hosts
        self._only_host = hosts[0].name if len(hosts) == 1 else None
        self._workers = {
            (member.host, origin.pid): origin
            for member in sorted(facts.bundle.members, key=lambda m: (m.area == "logs", m.name))
            if (origin := of_file(member.name)).worker_id
        }
        self._drivers = {
            job.label: job.driver_info.pid for job in optional(tables.jobs, facts) if job.driver_info
        }
        self._pids = {origin.worker_id: origin.pid for origin in self._workers.values()}

    def of(self, member: Member, origin: Origin) -> Writer:
        """Return the writer of one of the member's lines."""
        if (member, origin) not in self._known:
            self._known[member, origin] = self._identify(member, origin)
        return self._known[member, origin]

    def _identify(self, member: Member, origin: Origin) -> Writer:
        host = self._hosts.get(origin.ip) if origin.ip else member.host or self._only_host
        named = library.groupdict("") if (library := _LIBRARY_FILE.match(member.name)) else {}
        own = self._workers.get((host, origin.pid), origin)
        worker = origin.worker_id or named.get("worker") or own.worker_id
        job = origin.job_id or own.job_id or ""
        who = ProcessIdentity(
            worker_id=worker or "",
            actor_id=self._replicas.get(named["replica"], "") if named.get("replica") else "",
            pid=origin.pid or self._pids.get(worker) or 0,
            job=self._roster.job_labels.get(job, job),
            address=origin.ip or "",
            host=host or "",
        )
        who = self._roster.complete(who) if who.is_known else who
        is_driver = who.role == "driver" or role_named(member.name) == "driver"
        by_file = "driver" if is_driver else "worker" if worker else _SUFFIX.sub("", member.name)
        name = origin.name or who.name or ("" if member.is_pasted else by_file)
        node, rank = self._roster.place(who), origin.rank
        if rank is None and name.partition(".")[0].endswith("RayTrainWorker"):
            ranks = ranks_by_process(self._facts)
            # Ray leaves out the address of the driver's own node.
            alike = [number for (_, pid), number in ranks.items() if pid == who.pid]
            rank = ranks.get((node, who.pid), alike[0] if len(alike) == 1 else None)
        actor = self._actors.get(who.actor_id)
        return Writer(
            name=name,
            rank=rank,
            pid=who.pid or (self._drivers.get(who.job) if name == "driver" else None),
            job=who.job or None,
            node=node or None,
            node_id=who.node_id or None,
            host=who.host or None,
            actor_name=actor.name or None if actor else None,
            is_actor=who.runs == "actor",
        )


def relays(member: Member) -> bool:
    """Return whether the log can have other processes' lines, as a driver's does."""
    return member.is_pasted or member.area == "kubernetes" or member.name.startswith("job-driver-")
