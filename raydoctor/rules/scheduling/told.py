"""Waiting requests as text tells of them: in warnings and in `ray status`, one entry for each request.

Where there is live state it speaks for the present, and a warning is only history.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from raydoctor.facts.autoscaler.collected import live_snapshot
from raydoctor.facts.autoscaler.debug import debug_snapshot
from raydoctor.facts.autoscaler.model import Snapshot
from raydoctor.facts.autoscaler.printed import is_autoscaler_log, last_printed, printed_snapshots
from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.scheduling.resources import Resources, plain
from raydoctor.facts.scheduling.warnings import Complaint, complaints
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, Pattern, scan_for
from raydoctor.rules.scheduling.requests import Request

# The autoscaler repeats a warning every 30 s for as long as it holds.
_REPEAT_SECONDS = 35

_GREW = scan_for("node(s) of type", "nodes of type", "new nodes for launch", regex=r"(?:Adding|Queue) \d+ n")

# vLLM loads a model only once its group is placed.
_ENGINE_STARTED = scan_for("Starting to load model", "Loading model weights took", "Model loading took")


@dataclass
class Told:
    request: Request
    is_group: bool
    complaints: list[Complaint] = field(default_factory=list)
    # Its line in the last `ray status`, if it is there, and how many are waiting.
    listed: Evidence | None = None
    count: int = 1
    in_group: bool = False

    def complained(self, *kinds: str) -> list[Complaint]:
        return [complaint for complaint in self.complaints if complaint.kind in kinds]

    @property
    def evidence(self) -> list[Evidence]:
        ends = [complaint.hit.cite() for complaint in self.complaints[:1] + self.complaints[-1:]]
        return ends + ([self.listed] if self.listed else [])

    @property
    def first_seen(self) -> float | None:
        return min((c.hit.time for c in self.complaints if c.hit.time), default=None)

    @property
    def last_seen(self) -> float | None:
        return max((c.hit.last_time for c in self.complaints if c.hit.last_time), default=None)


@view
def live(facts: Facts) -> Snapshot | None:
    with suppress(Missing):
        return live_snapshot(facts)
    return None


def logged(facts: Facts, pattern: Pattern) -> list[Hit]:
    """The current session's hits. Cluster state alone is enough for a rule to count as checked."""
    try:
        return [hit for hit in facts.hits(pattern) if hit.member.area != "previous-logs"]
    except Missing:
        if live(facts) or facts.bundle.get("cluster/ray-status.txt"):
            return []
        raise


@view
def last_told(facts: Facts) -> Snapshot:
    """The last status in the text, or an empty one."""
    return last_printed(facts) or debug_snapshot(facts) or Snapshot()


@view
def told(facts: Facts) -> list[Told]:
    entries: dict[tuple[bool, str], Told] = {}

    def entry(request: Request, is_group: bool) -> Told:
        key = is_group, str(sorted((sorted(shape.items()), count) for shape, count in request.bundles))
        found = entries.setdefault(key, Told(request, is_group))
        found.request = request if request.strategy else found.request
        return found

    # Raises `Missing` where there is neither text nor state.
    logged(facts, _GREW)
    for complaint in optional(complaints, facts):
        if complaint.is_group or not complaint.bundles:
            found = entry(
                Request(complaint.bundles, complaint.hit.groups.get("strategy", "")), complaint.is_group
            )
        else:
            ((shape, count),) = complaint.bundles
            found = entry(Request([(shape, 1)]), False)
            found.count = max(found.count, count)
        found.complaints.append(complaint)
    snapshot = Snapshot() if live(facts) or not _is_settled(facts) else last_told(facts)
    for demand in snapshot.demands:
        found = entry(Request([(demand.shape, 1)]), False)
        found.listed, found.count, found.in_group = demand.evidence, demand.count, demand.in_group
    for group in snapshot.groups:
        found = entry(Request(group.bundles, group.strategy), True)
        found.listed, found.count = group.evidence, group.count
    return list(entries.values())


def _is_settled(facts: Facts) -> bool:
    """A person pastes a status because it stays so. A log's last one may have caught a passing moment."""
    last = last_told(facts)
    if last.pasted or not last.time:
        return True
    earlier = [s for s in printed_snapshots(facts) if s.time and s.time <= last.time - _REPEAT_SECONDS]
    return bool(earlier) and bool(earlier[-1].demands or earlier[-1].groups)


def warnings_about(facts: Facts, request: Request) -> list[Evidence]:
    """The logged lines that a finding from live state on this request explains."""
    alike = (entry for entry in told(facts) if not entry.request.subjects.isdisjoint(request.subjects))
    return [complaint.hit.cite() for entry in alike for complaint in entry.complaints]


def is_waiting_in(snapshot: Snapshot, entry: Told) -> bool:
    """Autoscaler v1 complains of a group's bundles, or of their sum, as if they were tasks."""
    waiting = list(_shapes(snapshot))
    asked = [plain(shape) for shape, _ in entry.request.bundles] + [plain(entry.request.total)]
    return any(shape in waiting for shape in asked) if entry.request.bundles else bool(waiting)


def _shapes(snapshot: Snapshot) -> Iterator[Resources]:
    yield from (plain(demand.shape) for demand in snapshot.demands + snapshot.requests)
    for group in snapshot.groups:
        yield from (plain(shape) for shape, _ in group.bundles)
        yield plain(group.total)


def is_over(facts: Facts, entry: Told) -> bool:
    """Whether something later than the warnings shows that the wait has ended, or is about to."""
    if entry.complained("gave-up"):
        return False
    if entry.listed:
        # The autoscaler logs its status before it acts on it.
        later = [
            hit.cite() for hit in logged(facts, _GREW)[-1:] if not entry.complained("no-type", "no-more")
        ]
        return any(c.file == entry.listed.file and c.position > entry.listed.position for c in later)
    if snapshot := live(facts):
        return not is_waiting_in(snapshot, entry)
    latest = entry.complaints[-1].hit
    if "placement group of specs" in latest.anchor and any(
        hit.member is latest.member and hit.follows(latest) for hit in logged(facts, _ENGINE_STARTED)
    ):
        return True
    if all(complaint.hit.member.area == "previous-logs" for complaint in entry.complaints):
        return True
    # The raylet says this of any work that comes before its node. If it lasts, the autoscaler says so too.
    by_raylet = all(
        c.hit.member.area == "logs" and c.hit.member.name.startswith("raylet") for c in entry.complaints
    )
    if by_raylet and any(map(is_autoscaler_log, facts.bundle.members)):
        return True
    status, last = last_told(facts), entry.last_seen
    if status.has_demand_section and status.time and last and status.time > last + _REPEAT_SECONDS:
        return not is_waiting_in(status, entry)
    if entry.complained("no-type", "no-more") or any((c.waited or 0) > 120 for c in entry.complaints):
        return False
    return any(hit.follows(latest) for hit in logged(facts, _GREW)[-20:])
