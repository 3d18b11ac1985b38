"""Compare two diagnosed inputs. A value that one of them lacks is not reported as a change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, TypeVar, get_args

from msgspec.structs import replace

from raydoctor.diagnosis.model import SEVERITY_RANK, ClusterSummary, Finding, Report
from raydoctor.diagnosis.same_finding import identities
from raydoctor.diagnosis.scope import Scope
from raydoctor.diff import configuration, counts
from raydoctor.diff.model import Change, Diff, FindingChange, FindingTrend, NotCompared, Value
from raydoctor.errors import RaydoctorError
from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.job_settings import job_differences, masked_alike, masked_job_settings
from raydoctor.facts.json_files import read_document
from raydoctor.facts.runs.command_record import RECORD, CommandRecord
from raydoctor.facts.state import tables
from raydoctor.phrases import plural
from raydoctor.resources import describe

T = TypeVar("T")

_SIDES: tuple[Literal["A", "B"], ...] = ("A", "B")
# Smaller changes in memory are noise.
_NOTICEABLE_SHARE, _NOTICEABLE_BYTES = 0.01, 100_000


def compare(facts: tuple[Facts, Facts], reports: tuple[Report, Report], jobs: Sequence[str] = ()) -> Diff:
    """`jobs` names a job of A and one of B. Without it, jobs are compared if each input has only one."""
    sides, (before, after) = _Sides(facts), reports
    of_jobs = Diff(
        before=before.cluster,
        after=after.cluster,
        findings=_findings(before, after),
        job=_job_changes(sides, facts, jobs),
        not_compared=list(sides.not_compared.values()),
    )
    if facts[0] is facts[1]:
        return of_jobs
    return replace(
        of_jobs,
        nodes=[c for old, new in sides.read("nodes", tables.nodes) for c in _node_changes(old, new)],
        versions=list(_versions(before.cluster, after.cluster)),
        packages=sides.changes("packages", configuration.package_versions),
        configuration=[c for what, read in configuration.SOURCES.items() for c in sides.changes(what, read)],
        counts=list(_counts(sides)),
        not_compared=list(sides.not_compared.values()),
    )


class _Sides:
    def __init__(self, facts: tuple[Facts, Facts]) -> None:
        self._facts = facts
        self.not_compared: dict[str, NotCompared] = {}

    def read(self, what: str, view: Callable[[Facts], T]) -> list[tuple[T, T]]:
        """Return the view of A and of B as one pair, or no pair if either lacks it."""
        found: list[T] = []
        lacking: list[NotCompared] = []
        for name, facts in zip(_SIDES, self._facts, strict=True):
            try:
                found.append(view(facts))
            except Missing as missing:
                lacking.append(NotCompared(what, "both" if lacking else name, str(missing)))
        if lacking:
            self.not_compared[what] = lacking[-1]
        return [] if lacking else [(found[0], found[1])]

    def changes(self, what: str, view: Callable[[Facts], Mapping[str, Value]]) -> list[Change]:
        pairs = self.read(what, view)
        self.note_masked(name for pair in pairs for name in masked_alike(*pair))
        return [change for pair in pairs for change in _changes(*pair)]

    def note_masked(self, names: Iterable[str]) -> None:
        for name in names:
            self.not_compared[name] = NotCompared(f"the unmasked value of {name}", "both", "it is masked")


def _job_changes(sides: _Sides, facts: tuple[Facts, Facts], names: Sequence[str]) -> list[Change]:
    # `read` asks for A and then for B, which may be the same input.
    wanted = iter(names)
    pairs = sides.read("a single job (name two with --job)", lambda side: _job(side, next(wanted, None)))
    sides.note_masked(name for pair in pairs for name in masked_job_settings(*pair))
    found = (difference for pair in pairs for difference in job_differences(facts, *pair))
    return [Change(name=name, before=before, after=after) for name, before, after in found]


def _job(facts: Facts, name: str | None) -> tables.Job:
    """Return the named or the only job. The command that `raydoctor run` watched counts as one."""
    listed = [job for job in optional(tables.jobs, facts) if job.label]
    if name:
        scope = Scope(jobs=(name,))
        listed = [job for job in listed if scope.admits({"job": {job.job_id, job.submission_id}})]
        if len(listed) != 1:
            raise RaydoctorError(
                f"--job {name} must name one job in its input's table, and names {len(listed)}."
            )
    elif facts.bundle.get(RECORD):
        record = read_document(facts, RECORD, CommandRecord)
        started = next((job for job in listed if job.job_id in record.job_ids), tables.Job())
        return replace(started, entrypoint=" ".join(record.argv))
    if len(listed) != 1:
        raise Missing(f"the input has {plural(len(listed), 'job')}")
    return listed[0]


def _versions(before: ClusterSummary, after: ClusterSummary) -> Iterator[Change]:
    for name, field in (("Ray", "ray_version"), ("Python", "python_version"), ("System", "system")):
        old, new = getattr(before, field), getattr(after, field)
        # Logs may give only the minor version, such as 3.11.
        if old and new and not f"{old}.".startswith(f"{new}.") and not new.startswith(f"{old}."):
            yield Change(name=name, before=old, after=new)


def _counts(sides: _Sides) -> Iterator[Change]:
    for what, count_by_host in counts.OF_HOSTS.items():
        for by_host in sides.read(what, count_by_host):
            for host, old, new in counts.paired(*by_host):
                yield from _changes(old, new, host)
    for pair in sides.read("processes", counts.whole_process_tables):
        yield from counts.grown_processes(*pair)
    for what, count in counts.OF_THE_CLUSTER.items():
        for old, new in sides.read(what, count):
            none = dict.fromkeys({**old, **new}, 0)
            yield from _changes({**none, **old}, {**none, **new})


def _findings(before: Report, after: Report) -> list[FindingChange]:
    known = {name: finding for finding in before.findings for name in identities(finding)}
    unpaired = {finding.id: finding for finding in before.findings}
    changes = []
    for finding in after.findings:
        candidates = chain(
            (known[name] for name in identities(finding) if name in known),
            (
                old
                for old in unpaired.values()
                if _is_same_request(old, finding) or _is_same_request(finding, old)
            ),
        )
        if old := next((candidate for candidate in candidates if candidate.id in unpaired), None):
            changes.append(
                FindingChange(change=_trend(old, finding), before=unpaired.pop(old.id), after=finding)
            )
        else:
            changes.append(FindingChange(change="new", after=finding, checked_in_both=_ran(finding, before)))
    for finding in unpaired.values():
        changes.append(FindingChange(change="gone", before=finding, checked_in_both=_ran(finding, after)))
    return sorted(changes, key=lambda change: get_args(FindingTrend).index(change.change))


def _is_same_request(warned: Finding, listed: Finding) -> bool:
    """Pair a placement group with autoscaler v1's warning, which gives only one bundle or their sum."""
    shape, bundles = warned.details.get("resources"), listed.details.get("bundles")
    if not shape or not isinstance(bundles, list) or warned.ongoing or not listed.ongoing:
        return False
    return shape in (listed.details.get("resources"), *(bundle["resources"] for bundle in bundles))


def _trend(before: Finding, after: Finding) -> FindingTrend:
    old, new = ((-SEVERITY_RANK[finding.severity], finding.count) for finding in (before, after))
    return "same" if new == old else "grown" if new > old else "shrunk"


def _ran(finding: Finding, other: Report) -> bool:
    return other.cluster.recognized and all(entry.rule != finding.rule for entry in other.not_checked)


def _node_changes(before: list[tables.Node], after: list[tables.Node]) -> list[Change]:
    """Compare nodes by id within one cluster, and by size between two clusters."""
    same_cluster = {node.node_id for node in before} & {node.node_id for node in after}

    def values(nodes: list[tables.Node]) -> Mapping[str, Value]:
        if same_cluster:
            return {node.label: node.state for node in nodes}
        sizes = Counter(_size(node) for node in nodes if node.alive)
        return {size: plural(count, "node") for size, count in sizes.items()}

    return _changes(values(before), values(after))


def _size(node: tables.Node) -> str:
    """Describe a node's size without its memory, which differs even between identical machines."""
    own = {name: n for name, n in node.resources_total.items() if not _is_incidental(name)}
    return f"{'head' if node.is_head_node else 'worker'} with {describe(own) or 'no resources'}"


def _is_incidental(resource: str) -> bool:
    return resource.startswith("node:") or resource.endswith("memory") or "_group_" in resource


def _changes(
    before: Mapping[str, Value], after: Mapping[str, Value], host: str | None = None
) -> list[Change]:
    changes = []
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        in_bytes = isinstance(old, counts.Bytes) or isinstance(new, counts.Bytes)
        if isinstance(old, counts.Bytes) and isinstance(new, counts.Bytes):
            differs = abs(new - old) >= max(_NOTICEABLE_SHARE * old, _NOTICEABLE_BYTES)
        else:
            differs = old != new
        if differs:
            old, new = (int(value) if isinstance(value, counts.Bytes) else value for value in (old, new))
            changes.append(
                Change(name=name, host=host, before=old, after=new, unit="bytes" if in_bytes else None)
            )
    return changes
