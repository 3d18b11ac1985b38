"""Identify the process that a log line or record is about, by joining what each source knows."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import fields, replace

from raydoctor.logs.lines.origins import NO_JOB
from raydoctor.logs.model import Hit
from raydoctor.text.lazy_regex import lazy_regex

T = TypeVar("T")
Role = Literal["worker", "driver", "raylet", "gcs", "agent", "dashboard"]

# The namespace of raydoctor's own driver, and the prefix of its tasks' names.
OWN_NAME = "raydoctor"
SUPERVISOR_CLASS = "JobSupervisor"

_ROLES: tuple[tuple[Role, str], ...] = (
    ("gcs", r"gcs_server"),
    ("raylet", r"raylet(?:\.|$)|plasma_store"),
    ("agent", r"(?:dashboard_|runtime_env_)?agent\b|ray::(?:Dashboard|RuntimeEnv)"),
    ("dashboard", r"dashboard|ray-dashboard"),
    ("driver", r"python-core-driver|job-driver"),
    ("worker", r"(?:python-core-|io_)?worker-|ray::"),
)
_HEADER = lazy_regex(r"\[[\d-]+ [\d:,]+ [A-Z] (?P<pid>\d{1,9}) \d+\](?: \((?P<component>\w+)\))?")
# Many pods have the same pids; this bounds the search among them.
_MAX_NAMESAKES = 16


class ProcessIdentity(Struct, frozen=True, kw_only=True):
    role: Role | None = None
    # The actor's class or the task's name.
    name: str = ""
    runs: Literal["actor", "task", ""] = ""
    worker_id: str = ""
    actor_id: str = ""
    # The submission id if there is one. For a job supervisor, the job that it supervises.
    job: str = ""
    pid: int = 0
    node_id: str = ""
    address: str = ""
    host: str = ""
    # The log area of its session. A restarted container gives its daemons the same pids again.
    session: str = ""

    @property
    def is_known(self) -> bool:
        return bool(self.worker_id or self.actor_id or self.pid)

    @property
    def is_supervisor(self) -> bool:
        return self.name.partition(".")[0] == SUPERVISOR_CLASS

    def completed_by(self, other: "ProcessIdentity") -> "ProcessIdentity":
        missing = {f.name: getattr(other, f.name) for f in fields(self) if not getattr(self, f.name)}
        return replace(self, **missing)

    def differs_from(self, other: "ProcessIdentity") -> bool:
        names = ("worker_id", "session", "pid", "actor_id", "node_id", "address", "host")
        for name in names:
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine and theirs and (mine != theirs or name == "worker_id"):
                return bool(mine != theirs)
        return False


class ProcessesByPid:
    """Completes a process's identity from another report, if exactly one has the same pid."""

    def __init__(self, known: Iterable[ProcessIdentity]) -> None:
        self._by_pid = defaultdict(list)
        for who in known:
            self._by_pid[who.pid].append(who)

    def complete(self, who: ProcessIdentity) -> ProcessIdentity:
        others = self._by_pid.get(who.pid, []) if who.pid else []
        return who.completed_by(others[0]) if len(others) == 1 and not who.differs_from(others[0]) else who


def role_named(name: str) -> Role | None:
    """Return the role that the name of a log file or process shows."""
    return next((role for role, regex in _ROLES if re.match(regex, name)), None)


def writer_of(hit: Hit) -> ProcessIdentity:
    origin, header = hit.line.origin, _HEADER.search(hit.line.text)
    relayed_from = role_named(origin.name or "") if origin.name in ("raylet", "gcs_server") else None
    role = role_named(header["component"]) if header and header["component"] else None
    file_role = role_named(hit.member.name)
    if not role and (origin.worker_id or origin.pid) and not relayed_from:
        # Workers' lines are relayed to drivers.
        relayed = file_role == "driver" and not origin.worker_id and f"pid={origin.pid}" in hit.line.raw
        role = "worker" if relayed or file_role is None else file_role
    # A supervisor's marker names the job of the agent that started it.
    no_job = origin.job_id == NO_JOB or origin.name == SUPERVISOR_CLASS
    return ProcessIdentity(
        role=role or relayed_from or file_role,
        name="" if relayed_from else origin.name or "",
        worker_id=origin.worker_id or "",
        job="" if no_job else origin.job_id or "",
        pid=int(header["pid"]) if header else origin.pid or 0,
        address=origin.ip or "",
        host="" if origin.ip else hit.member.host or "",
        session=hit.member.area if hit.member.area in ("logs", "previous-logs") else "",
    )


def by_process(
    items: Iterable[T], who_of: Callable[[T], ProcessIdentity]
) -> list[tuple[ProcessIdentity, list[T]]]:
    """Group items that are about one process. Those that name no process stay alone."""
    whos: list[ProcessIdentity] = []
    groups: list[list[T]] = []
    index: dict[object, list[int]] = defaultdict(list)
    # Items that hold several ids come first, since they join the others.
    for item in sorted(items, key=lambda item: -len(_keys(who_of(item)))):
        who = who_of(item)
        candidates = (n for key in _keys(who) for n in reversed(index[key][-_MAX_NAMESAKES:]))
        number = next((n for n in candidates if not whos[n].differs_from(who)), len(whos))
        if number == len(whos):
            whos.append(ProcessIdentity())
            groups.append([])
        known = _keys(whos[number])
        whos[number] = whos[number].completed_by(who)
        groups[number].append(item)
        for key in _keys(whos[number]):
            if key not in known:
                index[key].append(number)
    return list(zip(whos, groups, strict=True))


def _keys(who: ProcessIdentity) -> list[object]:
    placed = [(who.pid, place) for place in (who.address, who.host) if who.pid and place]
    return [key for key in (who.worker_id, who.actor_id, *placed, who.pid) if key]
