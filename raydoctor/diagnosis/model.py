"""The report, schema 1. Its JSON form is public."""

from typing import Any

from msgspec import Struct, field

from raydoctor.facts.exceptions.reported import ReportedException
from raydoctor.facts.processes.stack_groups import StackGroup
from raydoctor.facts.runs.timeline import Outcome
from raydoctor.logs.evidence import Evidence
from raydoctor.rules.base import Severity

SCHEMA = 1
SEVERITY_RANK: dict[Severity, int] = {"error": 0, "warning": 1, "info": 2}


class KnownIssue(Struct):
    url: str
    fixed_in: str | None = None
    note: str = ""


class Finding(Struct, kw_only=True):
    id: str
    rule: str
    severity: Severity
    title: str
    summary: str
    remedy: str
    # With the rule, it identifies the same finding in another report of the cluster.
    key: str = ""
    nodes: list[str] = []
    # What `--node` matches: its nodes' ids, else their addresses and hosts. Empty if it cannot be placed.
    located_on: list[str] = []
    count: int = 1
    # The evidence comes from a file that was cut, so there may have been more.
    count_is_lower_bound: bool = False
    first_seen: str | None = None
    last_seen: str | None = None
    # Still the case when the input was collected.
    ongoing: bool = False
    # From the logs of an earlier Ray session.
    previous_session: bool = False
    caused_by: str | None = None
    # The name of the run that it belongs to; null if it concerns the cluster.
    run: str | None = None
    # Figures that support it. The first row is the header.
    table: list[tuple[str, ...]] = []
    evidence: list[Evidence] = []
    exception: ReportedException | None = None
    known_issues: list[KnownIssue] = []
    # Free-form and unstable.
    details: dict[str, Any] = {}


class RunSummary(Struct, kw_only=True):
    name: str
    outcome: Outcome
    # The id of the finding that ended the run, or that holds it back.
    cause: str | None = None
    started: str | None = None
    ended: str | None = None
    progress: str | None = None
    evidence: list[Evidence] = []


class Unexplained(Struct):
    template: str
    count: int
    evidence: list[Evidence] = []


class NotChecked(Struct):
    rule: str
    reason: str
    # What the input lacks, if that is the reason.
    lacking: str | None = None
    # The rule ran, but it crashed or saw only part of a table.
    attempted: bool = False


class Gap(Struct):
    source: str
    reason: str


class ClusterSummary(Struct, kw_only=True):
    """What is known of the cluster. A field is null if the input does not give it."""

    # False when nothing in the input looks like Ray's output: no findings then says nothing of health.
    recognized: bool = True
    live: bool = False
    collected_at: str | None = None
    ray_version: str | None = None
    python_version: str | None = None
    system: str | None = None
    session: str | None = None
    nodes_alive: int | None = None
    nodes_dead: int | None = None
    hosts: list[str] = []
    resources: dict[str, float] = {}


class Report(Struct, kw_only=True):
    schema: int = SCHEMA
    verdict: str = ""
    runs: list[RunSummary] = []
    cluster: ClusterSummary = field(default_factory=ClusterSummary)
    findings: list[Finding] = []
    unexplained: list[Unexplained] = []
    # The rules that ran on all that they need.
    checked: list[str] = []
    not_checked: list[NotChecked] = []
    gaps: list[Gap] = []
    stack_groups: list[StackGroup] = []
    # The rules that `--rule` asked for.
    only_rules: list[str] = []
    # The flags that left findings out, such as {"--job": ["nightly"]}.
    narrowed_by: dict[str, list[str]] = {}
