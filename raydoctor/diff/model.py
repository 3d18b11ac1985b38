"""The comparison, schema 1. Its JSON form is public."""

from typing import Literal

from msgspec import Struct

from raydoctor.diagnosis.model import ClusterSummary, Finding

SCHEMA = 1

Value = str | int | float | None
FindingTrend = Literal["new", "grown", "shrunk", "gone", "same"]


class FindingChange(Struct, kw_only=True):
    """One finding in either input or both."""

    change: FindingTrend
    before: Finding | None = None
    after: Finding | None = None
    # False where the other input lacks what the rule needs: the fault may be there as well.
    checked_in_both: bool = True


class Change(Struct, kw_only=True):
    """A value that differs. Null is absent. Where hosts disagree, a text lists all of their values."""

    name: str
    # Null for the cluster as a whole.
    host: str | None = None
    before: Value = None
    after: Value = None
    unit: Literal["bytes"] | None = None


class NotCompared(Struct):
    what: str
    missing_from: Literal["A", "B", "both"]
    reason: str


class Diff(Struct, kw_only=True):
    """`before` is A, and `after` is B."""

    schema: int = SCHEMA
    before: ClusterSummary
    after: ClusterSummary
    findings: list[FindingChange] = []
    # What the two jobs were started with. An entrypoint is given by the arguments that differ.
    job: list[Change] = []
    nodes: list[Change] = []
    versions: list[Change] = []
    packages: list[Change] = []
    configuration: list[Change] = []
    counts: list[Change] = []
    not_compared: list[NotCompared] = []
