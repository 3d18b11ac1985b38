"""The resource requests that are waiting, from the cluster's state, from `ray status` and from warnings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.log_hits import is_autoscaler_log, optional_hits, session_hits
from raydoctor.facts.autoscaler.snapshots import latest_snapshot, printed_snapshots
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.scheduling.capacity import Capacity
from raydoctor.facts.scheduling.requests import Request
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.autoscaler.snapshot import Snapshot
from raydoctor.parsers.scheduling_warnings import SCALE_UP, WARNINGS, Reason, SchedulingWarning, parse_warning
from raydoctor.resources import counted, group_of, plain, wanted

# The autoscaler repeats a warning every 30 s for as long as it applies.
_REPEAT_SECONDS = 35


@dataclass
class PendingRequest:
    """Tasks and actors, or placement groups, that wait for the same resources in one job."""

    request: Request
    is_group: bool
    # Its records in the latest snapshot. Empty if only warnings mention it.
    listed: list[Evidence] = field(default_factory=list)
    count: int = 1
    job_id: str = ""
    since: float | None = None
    tasks: list[tables.Task] = field(default_factory=list)
    # The names of the waiting placement groups, by id.
    groups: dict[str, str] = field(default_factory=dict)
    # True for tasks and actors that must run inside a placement group.
    in_group: bool = False
    warnings: list[SchedulingWarning] = field(default_factory=list)
    # True if later state or later log lines show that it no longer waits.
    ended: bool = False
    capacity: Capacity = field(init=False)

    @property
    def live(self) -> bool:
        """True if the running cluster reported it. Otherwise it is known from text only."""
        return bool(self.listed) and self.capacity.snapshot.live

    @property
    def waited(self) -> float | None:
        """The seconds that it has waited, if known. From warnings, this is a lower bound."""
        if self.since and (now := self.capacity.snapshot.time):
            return max(0, now - self.since)
        return None if self.live else max((w.waited for w in self.warnings), default=0) or None

    def warned(self, *reasons: Reason) -> list[SchedulingWarning]:
        return [warning for warning in self.warnings if warning.reason in reasons]


@view
def pending_requests(facts: Facts) -> list[PendingRequest]:
    snapshot = latest_snapshot(facts)
    warnings = [w for p in WARNINGS for hit in session_hits(facts, p) for w in parse_warning(p, hit)]
    found = [*_work(facts, snapshot), *_groups(facts, snapshot)]
    _add_warnings(found, warnings, snapshot)
    if not _is_settled(facts, snapshot):
        found = [pending for pending in found if pending.warnings]
    for pending in found:
        pending.capacity = Capacity(pending.request, snapshot, autoscaler_config(facts))
        pending.ended = _has_ended(facts, pending, snapshot)
    return found


def _is_settled(facts: Facts, snapshot: Snapshot) -> bool:
    """Return False for a log's last status if its demands are new: they may have lasted only a moment."""
    if snapshot.live or snapshot.pasted or not snapshot.time:
        return True
    earlier = [s for s in printed_snapshots(facts) if s.time and s.time <= snapshot.time - _REPEAT_SECONDS]
    return bool(earlier and (earlier[-1].demands or earlier[-1].groups))


def _work(facts: Facts, snapshot: Snapshot) -> Iterator[PendingRequest]:
    waiting: dict[object, dict[str, list[tables.Task]]] = defaultdict(lambda: defaultdict(list))
    for task in optional(tables.tasks, facts):
        if task.awaits_node:
            # An actor that states no resources still needs a CPU to be placed.
            shape = wanted(task.required_resources) or {"CPU": 1.0}
            waiting[frozenset(shape.items())][task.job_id].append(task)
    for demand in snapshot.demands:
        by_job = waiting.get(frozenset(demand.shape.items())) or {"": []}
        for job_id, tasks in by_job.items():
            yield PendingRequest(
                Request([(demand.shape, 1)], constraints=demand.constraints),
                is_group=False,
                listed=[demand.evidence, *(task.cite(task.description) for task in tasks[:2])],
                count=len(tasks) if len(by_job) > 1 else max(demand.count, len(tasks)),
                job_id=job_id,
                since=min((task.since for task in tasks if task.since), default=None),
                tasks=tasks,
                in_group=demand.in_group or bool(group_of(demand.shape)),
            )


def _groups(facts: Facts, snapshot: Snapshot) -> list[PendingRequest]:
    """Read the placement group table, and the autoscaler's demand for groups that the table lacks."""
    rows = {row.placement_group_id: row for row in optional(tables.placement_groups, facts)}
    strategies = {demand.group_id: demand.strategy for demand in snapshot.groups}
    alike: dict[tuple[str, str], PendingRequest] = {}

    def add(request: Request, evidence: Evidence, job_id: str, count: int) -> PendingRequest:
        pending = alike.setdefault((str(request), job_id), PendingRequest(request, True, [], 0, job_id))
        pending.listed.append(evidence)
        pending.count += count
        return pending

    for key, row in rows.items():
        if row.state in ("PENDING", "RESCHEDULING"):
            # After a node is lost, only the bundles that were on it need a place.
            bundles = counted(bundle.unit_resources for bundle in row.bundles if not bundle.node_id)
            request = Request(bundles, row.strategy or strategies.get(key, ""))
            pending = add(
                request, row.cite(f"placement group {key} is {row.state}: {request}"), row.creator_job_id, 1
            )
            pending.groups[key] = row.label
            if row.state == "PENDING" and (created := row.created_ms / 1000):
                pending.since = min(pending.since or created, created)
    for demand in snapshot.groups:
        # Autoscaler v1 lists the same groups as the table, but without their ids.
        if (key := demand.group_id) not in rows and (key or not snapshot.live):
            pending = add(
                Request(demand.bundles, demand.strategy), demand.evidence, _job_of(key), demand.count
            )
            pending.groups |= {key: key[:8]} if key else {}
    return list(alike.values())


def _job_of(group_id: str) -> str:
    """A placement group's id ends with the id of the job that created it."""
    return group_id[-8:] if len(group_id) == 36 else ""


def _add_warnings(found: list[PendingRequest], warnings: list[SchedulingWarning], snapshot: Snapshot) -> None:
    """Attach each warning to the requests that it is about, and add a request where there is none."""

    def key(request: Request, is_group: bool) -> object:
        return is_group, frozenset((frozenset(shape.items()), n) for shape, n in request.bundles)

    by_key: dict[object, list[PendingRequest]] = defaultdict(list)
    for pending in found:
        by_key[key(pending.request, pending.is_group)].append(pending)
    # Autoscaler v1 and Tune name a group by one bundle or by their sum. A paste may mix several moments.
    groups = [(p, p.request.shapes) for p in found if p.is_group and not snapshot.pasted]
    for warning in warnings:
        bundles = warning.bundles if warning.is_group else [(shape, 1) for shape, _ in warning.bundles]
        request = Request(bundles, warning.hit.groups.get("strategy", ""))
        matches = by_key[key(request, warning.is_group)]
        if not matches and warning.reason is not Reason.IN_USE:
            matches = [pending for pending, shapes in groups if request.total in shapes]
        if not matches:
            matches = by_key[key(request, warning.is_group)] = [PendingRequest(request, warning.is_group)]
            found += matches
        for pending in matches:
            pending.warnings.append(warning)
            if not pending.listed:
                pending.request = replace(request, strategy=request.strategy or pending.request.strategy)
                pending.count = max([pending.count, *(n for _, n in warning.bundles if not warning.is_group)])
                pending.in_group = bool(group_of(request.total))
                pending.job_id = pending.job_id or _job_of_warning(warning)


def _job_of_warning(warning: SchedulingWarning) -> str:
    # The autoscaler's warnings are printed by every driver, so only a library's identify the job.
    from_library = warning.resolved_by or warning.reason is Reason.GROUP_TIMED_OUT
    return (from_library and warning.hit.line.origin.job_id) or _job_of(warning.hit.groups.get("group", ""))


def _has_ended(facts: Facts, pending: PendingRequest, snapshot: Snapshot) -> bool:
    if pending.live or pending.warned(Reason.GROUP_TIMED_OUT):
        return False
    refused = pending.warned(Reason.NO_NODE_TYPE, Reason.NO_SCALE_UP)
    scale_ups = [] if refused else optional_hits(facts, SCALE_UP)[-20:]
    if pending.listed:
        # The autoscaler logs its status before it acts on it.
        listed = pending.listed[0]
        return any(
            c.file == listed.file and c.position > listed.position for c in (h.cite() for h in scale_ups[-1:])
        )
    if snapshot.live:
        return not _is_waiting_in(snapshot, pending.request)
    latest, members = pending.warnings[-1], [warning.hit.member for warning in pending.warnings]
    placed = optional_hits(facts, latest.resolved_by) if latest.resolved_by else []
    if any(hit.member is latest.hit.member and hit.follows(latest.hit) for hit in placed):
        return True
    # The raylet warns of all work that arrives before its node. If the wait lasts, the autoscaler warns too.
    raylet_only = all(member.area == "logs" and member.name.startswith("raylet") for member in members)
    if raylet_only and any(map(is_autoscaler_log, facts.bundle.members)):
        return True
    last = max(warning.hit.last_time or 0 for warning in pending.warnings)
    if snapshot.has_demand_section and last and (snapshot.time or 0) > last + _REPEAT_SECONDS:
        return not _is_waiting_in(snapshot, pending.request)
    return (pending.waited or 0) <= 120 and any(hit.follows(latest.hit) for hit in scale_ups)


def _is_waiting_in(snapshot: Snapshot, request: Request) -> bool:
    waiting = [plain(demand.shape) for demand in snapshot.demands + snapshot.requests]
    waiting += [shape for group in snapshot.groups for shape in Request(group.bundles).shapes]
    return any(shape in waiting for shape in request.shapes) if request.bundles else bool(waiting)


def enclosing_group_state(
    facts: Facts, pending: PendingRequest
) -> Literal["placed", "pending", "removed", "unknown"]:
    """Return the state of the placement group whose resources are requested, or "placed" if there is none."""
    snapshot, asked = pending.capacity.snapshot, pending.request.total
    if not (group_id := group_of(asked)) or (
        plain(asked) and not snapshot.live and pending.warned(Reason.IN_USE)
    ):
        return "placed"
    if snapshot.live:
        return _group_states(facts).get(
            group_id, "removed" if tables.is_whole(facts, "placement-groups") else "unknown"
        )
    if snapshot.groups and not pending.warnings:
        return "pending"
    reserved = any(usage.reserved is not None for usage in snapshot.usage.values())
    return "removed" if snapshot.has_demand_section and not snapshot.groups and not reserved else "unknown"


@view
def _group_states(facts: Facts) -> dict[str, Literal["placed", "pending", "removed"]]:
    snapshot, rows = latest_snapshot(facts), optional(tables.placement_groups, facts)
    return {
        **{row.placement_group_id: "removed" if row.state == "REMOVED" else "pending" for row in rows},
        **{demand.group_id: "pending" for demand in snapshot.groups},
        **{group_of([name]) or "": "placed" for node in snapshot.nodes for name in node.total},
    }
