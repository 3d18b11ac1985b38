"""The `Observation` that a check yields, and the decorator that registers a check for its rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.processes.identity import OWN_NAME, ProcessIdentity, Role
from raydoctor.facts.runs.model import Run
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit

Severity = Literal["error", "warning", "info"]
# "runs" is an actor's class or a task's name, and "request" a shape of resources.
SubjectKind = Literal[
    "worker", "actor", "task", "job", "group", "pid", "node", "address", "host", "runs", "request"
]
Subject = tuple[SubjectKind, str]


class Observation(Struct, kw_only=True):
    """One occurrence of a fault. Diagnosis merges those of one rule that share a `key` into one finding.

    Texts are plain sentences; `backticks` mark a command or a name, and nothing else is markup.
    """

    severity: Severity
    title: str
    summary: str
    evidence: list[Evidence]
    # If empty, the rule's.
    remedy: str = ""
    key: str = ""
    # Who it happened to. Causes are linked, and --job and --node applied, through these.
    subjects: frozenset[Subject] = frozenset()
    # Its run, if the check knows. Otherwise that is found from the "job" subject and the cited file.
    run: Run | None = None
    # Addresses or names that a user recognises. By default, its subjects' addresses, else hosts, else nodes.
    nodes: list[str] | None = None
    count: int = 1
    # When it was seen, in any order. The finding gives the first and the last that are known.
    times: Sequence[float | None] = ()
    # Still the case when the input was collected.
    ongoing: bool = False
    # Figures that support the finding, as a small table. The first row is its header.
    table: list[tuple[str, ...]] = []
    # "signature", where a rule has one, is the same for the same fault anywhere: it is what to search for.
    details: dict[str, object] = {}
    # The kind of process that it struck, where `subjects` name that very process and not a witness.
    struck: Role | None = None
    # Other lines that report the same occurrence: they are explained, but not worth showing.
    repeats: list[Evidence] = []
    # A general reading of its first line, dropped where another rule cites that line.
    fallback: bool = False
    # A symptom that many faults share, dropped where its file shows any other error.
    weak: bool = False
    # Ends the summary where no cause is found, and replaces the remedy where one is.
    if_uncaused: str = ""
    remedy_if_caused: str = ""
    # The exception that it reports. Its advice is looked up in `advice/`, unless the check knows the fix.
    exception: LoggedException | None = None
    knows_fix: bool = False

    @property
    def first_seen(self) -> float | None:
        return min(filter(None, self.times), default=None)

    @property
    def last_seen(self) -> float | None:
        return max(filter(None, self.times), default=None)


Check = Callable[[Facts], Iterable[Observation]]
CHECKS: dict[str, list[Check]] = defaultdict(list)


def check(rule_id: str) -> Callable[[Check], Check]:
    """Add a check to a rule. If all of a rule's checks raise `Missing`, it is reported as not checked."""

    def register(function: Check) -> Check:
        CHECKS[rule_id].append(function)
        return function

    return register


def subjects(*pairs: tuple[SubjectKind, object]) -> frozenset[Subject]:
    """Return the subjects whose value is known."""
    return frozenset((kind, str(value)) for kind, value in pairs if value)


def subjects_of(hit: Hit) -> frozenset[Subject]:
    """Return the subjects that name the process which wrote a line."""
    origin = hit.line.origin
    return subjects(
        ("worker", origin.worker_id),
        ("job", OWN_NAME if (origin.name or "").startswith(OWN_NAME) else hit.line.job),
        ("pid", origin.pid),
        ("runs", origin.pid and (origin.name or "").partition(".")[0]),
        ("address", origin.ip),
        # A driver prints other nodes' lines, with their address.
        ("host", None if origin.ip else hit.member.host),
    )


def subjects_of_process(who: ProcessIdentity) -> frozenset[Subject]:
    return subjects(
        ("worker", who.worker_id),
        ("actor", who.actor_id),
        ("job", OWN_NAME if who.name.startswith(OWN_NAME) else who.job),
        ("pid", who.pid),
        ("runs", who.name.partition(".")[0]),
        ("node", who.node_id),
        ("address", who.address),
        ("host", who.host),
    )
