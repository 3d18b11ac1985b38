"""An occurrence is a rule's observation, with its place, its time and its run."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.processes.identity import OWN_NAME
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Run, RunKind
from raydoctor.facts.runs.timeline import RunTimeline
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Position
from raydoctor.rules.base import Observation, Severity, Subject
from raydoctor.rules.catalogue import Rule
from raydoctor.rules.families import Layer, layer_of
from raydoctor.text.short_ids import is_short_for

_TIME_OF_DAY = re.compile(r"\d\d:\d\d:\d\d")
_DATED_ERROR = re.compile(r"\d\d:\d\d:\d\d.{0,40}\b(?:ERROR|WARNING)\b|\b(?:ERROR|WARNING) .{0,20}\d\d:\d\d")
# Some faults are logged this long after their effects: a node is marked dead a minute after it went.
NOTICED_LATE_SECONDS = 90


class Link(IntEnum):
    """The kinds of link between an effect and its cause, the most certain first."""

    IDENTITY = 0
    PROCESS = 1
    PLACE = 2
    TIME = 3
    PASTE = 4
    # It reports that another process of the same run failed.
    RUN = 5


@dataclass(eq=False)
class Occurrence:
    rule: Rule
    observation: Observation
    # The observation's subjects and those that follow from them, such as a node's address, by kind.
    ids: dict[str, set[str]]
    file: str = ""
    position: Position = field(default_factory=Position)
    pasted: bool = False
    previous_session: bool = False
    # When it began and ended; for a line without a time of its own, the nearest time above it.
    span: tuple[float, float] | None = None
    exact_time: bool = False
    run: Run | None = field(default=None, repr=False)
    # The events of the output that holds it, if any does.
    timeline: RunTimeline = field(default_factory=RunTimeline, repr=False)
    # The tracebacks whose messages it cites.
    exceptions: list[LoggedException] = field(default_factory=list, repr=False)
    # The sentence that says why it cost no work, and whether that makes it a mere note.
    harmless: str = ""
    is_expected: bool = False
    cause: "Occurrence | None" = field(default=None, repr=False)
    # The kind of `Link` to `cause`, then what breaks ties; lower is surer.
    link_rank: tuple[float, ...] = ()

    @property
    def severity(self) -> Severity:
        return "info" if self.is_expected else "warning" if self.harmless else self.observation.severity

    @property
    def has_stale_time(self) -> bool:
        """Whether its time is only that of some line above it in a program's output, however long before."""
        files = (cited.file.rpartition("/")[2] for cited in self.observation.evidence)
        is_printed = self.pasted or all(name.startswith(("job-driver-", "worker-")) for name in files)
        is_logged = any(_DATED_ERROR.search(e.chain.introduction) for e in self.exceptions[:1])
        return not self.exact_time and is_printed and not is_logged

    @property
    def layer(self) -> Layer:
        return layer_of(self.rule.family)

    @property
    def is_of_one_worker(self) -> bool:
        """Whether it happened to one worker or driver, rather than to its node."""
        return self.observation.struck in ("worker", "driver") or self.layer is Layer.PROGRAM


class Locator:
    """Finds each observation's node, time and run, under all the names that they have."""

    def __init__(self, facts: Facts) -> None:
        self._now = facts.clock.now
        self._members = {member.cited_as: member for member in facts.bundle.members}
        self._implied: dict[Subject, list[Subject]] = defaultdict(list)
        for host in facts.bundle.manifest.hosts:
            for address in host.addresses:
                self._implied["host", host.name].append(("address", address))
                self._implied["address", address].append(("host", host.name))
            for node_id in host.node_ids:
                self._implied["node", node_id].append(("host", host.name))
        for node in optional(tables.nodes, facts):
            self._implied["node", node.node_id].append(("address", node.node_ip))
        for job_id, label in roster(facts).job_labels.items():
            self._implied["job", job_id].append(("job", label))
            self._implied["job", label].append(("job", job_id))
        for worker, job in {task.worker_id: task.job_id for task in optional(tables.tasks, facts)}.items():
            self._implied["worker", worker].append(("job", job))
        self._own = _own_subjects(facts)
        self._runs = runs(facts)
        self._raised_at: dict[tuple[str, Position], list[LoggedException]] = defaultdict(list)
        for logged in exception_chains(facts):
            for cited in (cited for cited in logged.message_lines if cited.line):
                self._raised_at[cited.file, cited.position].append(logged)

    def locate(self, observed: Iterable[tuple[Rule, Observation]]) -> list[Occurrence]:
        """Return an occurrence for each observation, except those about raydoctor's own job."""
        occurrences = [self._locate(rule, o) for rule, o in observed if not self.is_own(o.subjects)]
        _share_runs(occurrences)
        for occurrence in occurrences:
            if occurrence.run and occurrence.run.kind is not RunKind.PROGRAM:
                occurrence.ids.setdefault("job", set()).update(occurrence.run.ids)
        return occurrences

    def is_own(self, subjects: frozenset[Subject]) -> bool:
        """Return whether the subjects name only raydoctor's own driver, tasks or workers."""
        for kind in ("job", "worker", "task", "actor"):
            named = {subject for subject in subjects if subject[0] == kind}
            if named and named <= self._own:
                return True
        return False

    def ids(self, subjects: frozenset[Subject]) -> dict[str, set[str]]:
        ids: dict[str, set[str]] = {}
        for subject in subjects:
            for kind, value in (subject, *self._implied.get(subject, ())):
                ids.setdefault(kind, set()).add(value)
        return ids

    def places_of_nodes(self, prefixes: tuple[str, ...]) -> list[str]:
        """Return the addresses and hosts of the nodes whose ids start with one of the prefixes."""
        nodes = [s for s in self._implied if s[0] == "node" and any(is_short_for(p, s[1]) for p in prefixes)]
        return [value for node in nodes for _, value in self._implied[node]]

    def _locate(self, rule: Rule, observation: Observation) -> Occurrence:
        occurrence = Occurrence(rule, observation, self.ids(observation.subjects))
        places = ((cited.file, cited.position) for cited in (*observation.evidence, *observation.repeats))
        occurrence.exceptions = [logged for place in places for logged in self._raised_at.get(place, ())]
        inherited = False
        if observation.evidence:
            cited = observation.evidence[0]
            member = self._members.get(cited.file)
            occurrence.file, occurrence.position = cited.file, cited.position
            occurrence.timeline = self._runs.timeline_at(cited.file, cited.position)
            occurrence.pasted = bool(member and member.is_pasted)
            occurrence.previous_session = bool(member and member.area == "previous-logs")
            inherited = bool(member and member.is_log) and not _TIME_OF_DAY.search(cited.text)
        ongoing = observation.ongoing and not occurrence.previous_session
        times = [t for t in (*observation.times, ongoing and self._now) if t]
        if times:
            occurrence.span, occurrence.exact_time = (min(times), max(times)), not inherited
        if not occurrence.previous_session:
            # The ids of actors and tasks end with their job's.
            implied = [name[-8:] for kind in ("actor", "task") for name in occurrence.ids.get(kind, ())]
            jobs = occurrence.ids.get("job") or implied
            pids = [int(pid) for pid in occurrence.ids.get("pid", ()) if pid.isdecimal() and len(pid) < 10]
            occurrence.run = observation.run or self._runs.of(
                occurrence.file, occurrence.position, jobs, min(pids, default=None)
            )
        return occurrence


def _share_runs(occurrences: list[Occurrence]) -> None:
    """Assign a daemon's report of a fault to the one run whose own logs show the same fault."""
    by_fault: dict[tuple[str, str], list[Occurrence]] = defaultdict(list)
    for occurrence in occurrences:
        if not occurrence.previous_session:
            by_fault[occurrence.rule.id, occurrence.observation.key].append(occurrence)
    for alike in by_fault.values():
        owners = {occurrence.run for occurrence in alike if occurrence.run}
        if len(owners) == 1:
            (run,) = owners
            for o in (o for o in alike if not o.run and not o.ids.get("job")):
                if (
                    not o.span
                    or not run.started
                    or o.observation.ongoing
                    or run.was_running_at(o.span[0], NOTICED_LATE_SECONDS)
                ):
                    o.run = run


def _own_subjects(facts: Facts) -> set[Subject]:
    own: set[Subject] = {("job", OWN_NAME)}
    for task in optional(tables.tasks, facts):
        if task.name.startswith(OWN_NAME):
            own |= {("job", task.job_id), ("task", task.task_id), ("worker", task.worker_id)}
    for actor in optional(tables.actors, facts):
        if actor.ray_namespace == OWN_NAME:
            own |= {("job", actor.job_id), ("actor", actor.actor_id)}
    return own
