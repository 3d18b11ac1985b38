"""demand-infeasible, demand-starved and placement-group-stale-demand, from live state."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from raydoctor.facts.autoscaler.collected import live_snapshot
from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.model import Demand
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.scheduling.resources import group_of, plain, wanted
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import duration, listing, plural
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.scheduling.blockers import find_blockers
from raydoctor.rules.scheduling.requests import Request, how_to_fit
from raydoctor.rules.scheduling.supply import NODES_LATE_REMEDY, SETTLED_SECONDS, Supply
from raydoctor.rules.scheduling.told import warnings_about

# Actor pools keep some actors pending for a while as a matter of course.
_BEHIND_BUSY_SECONDS = 60


@dataclass
class _Waiting:
    demand: Demand
    supply: Supply
    tasks: list[tables.Task]
    since: float | None
    now: float | None
    warnings: list[Evidence]

    @property
    def waited(self) -> float | None:
        return max(0, self.now - self.since) if self.now and self.since else None

    @property
    def who(self) -> str:
        """`3 `train` tasks and 1 `Worker` actor`."""
        counts: dict[str, int] = defaultdict(int)
        for task in self.tasks:
            is_actor = task.type == "ACTOR_CREATION_TASK"
            counts[f"`{task.name.removesuffix('.__init__')}` {'actor' if is_actor else 'task'}"] += 1
        names = [plural(count, name) for name, count in sorted(counts.items(), key=lambda item: -item[1])]
        return listing(names, 3) or plural(self.demand.count, "task or actor", "tasks or actors")

    def observation(
        self, severity: Severity, title: str, reason: str, remedy: str, evidence: list[Evidence]
    ) -> Observation:
        request = self.supply.request
        group = group_of(self.demand.shape)
        place = f" in placement group {group[:8]}" if group else ""
        lasted = f", for {duration(self.waited)} so far" if self.waited else ""
        return Observation(
            severity=severity,
            title=title,
            summary=f"Waiting for {request}{place}{lasted}: {self.who}. {reason}".strip(),
            remedy=remedy,
            evidence=[
                self.demand.evidence,
                *(task.cite(task.description) for task in self.tasks[:2]),
                *evidence,
            ],
            repeats=self.warnings,
            key=f"{request}{place}",
            subjects=request.subjects
            | subjects(("group", group), *(("job", task.job_id) for task in self.tasks)),
            count=max(self.demand.count, len(self.tasks)),
            first_seen=self.since,
            last_seen=self.now,
            ongoing=True,
            details={
                "resources": plain(self.demand.shape),
                "waited_seconds": self.waited and round(self.waited),
            },
        )


@view
def _waiting(facts: Facts) -> list[_Waiting]:
    tasks = defaultdict(list)
    for task in optional(tables.tasks, facts):
        if task.awaits_node:
            # An actor that states no resources still needs a CPU to be placed.
            tasks[frozenset((wanted(task.required_resources) or {"CPU": 1.0}).items())].append(task)
    snapshot, config = live_snapshot(facts), autoscaler_config(facts)
    found = []
    for demand in snapshot.demands:
        supply = Supply(Request([(demand.shape, 1)], constraints=demand.constraints), snapshot, config)
        alike = tasks[frozenset(demand.shape.items())]
        since = min((task.since for task in alike if task.since), default=None)
        found.append(
            _Waiting(demand, supply, alike, since, facts.clock.now, warnings_about(facts, supply.request))
        )
    return found


def _unserved(facts: Facts) -> Iterator[_Waiting]:
    """Work for a group that is not placed waits for the group, and is reported with it."""
    placed = {group_of([name]) for node in live_snapshot(facts).nodes for name in node.total}
    for waiting in _waiting(facts):
        supply, group = waiting.supply, group_of(waiting.demand.shape)
        if (not group or group in placed) and not supply.is_free and not supply.is_on_its_way(waiting.waited):
            yield waiting


@check("demand-infeasible")
def infeasible_work(facts: Facts) -> Iterator[Observation]:
    for waiting in _unserved(facts):
        supply = waiting.supply
        if not supply.is_possible and not supply.failed_launches:
            title = f"{waiting.who} can never run: no node fits {supply.request}"
            reason = supply.why_impossible()
            jobs = [tables.jobs_by_id(facts).get(task.job_id) for task in waiting.tasks]
            if jobs and all(job and job.finished for job in jobs):
                reason += " The job that asked has ended, so Ray should have dropped the request."
            yield waiting.observation("error", title, reason, how_to_fit(supply.request), [])


@check("demand-starved")
def starved_work(facts: Facts) -> Iterator[Observation]:
    for waiting in _unserved(facts):
        supply, waited = waiting.supply, waiting.waited
        failures = [launch.evidence for launch in supply.failed_launches]
        if not (supply.is_possible or failures) or (waited is not None and waited < SETTLED_SECONDS):
            continue
        if not supply.fits_present_nodes:
            title = f"{waiting.who} cannot start: no node with {supply.request} has joined"
            yield waiting.observation("error", title, supply.why_no_new_nodes(), NODES_LATE_REMEDY, failures)
        elif blockers := find_blockers(facts, supply, waiting.tasks, waited):
            severity: Severity = "error" if waited else "warning"
            if blockers.busy:
                severity = "warning" if (waited or 0) >= _BEHIND_BUSY_SECONDS else "info"
            title = f"{waiting.who} cannot get {supply.request}: {blockers.kinds} hold it all"
            reason = f"{blockers.summary} {supply.why_no_new_nodes()}"
            found = waiting.observation(
                severity, title, reason, blockers.remedy, blockers.evidence + failures
            )
            yield replace(found, subjects=found.subjects | blockers.subjects)


@check("placement-group-stale-demand")
def work_for_removed_groups(facts: Facts) -> Iterator[Observation]:
    snapshot = live_snapshot(facts)
    states = {group.placement_group_id: group.state for group in tables.placement_groups(facts)}
    known = {demand.group_id for demand in snapshot.groups}
    known |= {group_of([name]) or "" for node in snapshot.nodes for name in node.total}
    unlisted = "REMOVED" if tables.is_whole(facts, "placement-groups") else ""
    for waiting in _waiting(facts):
        group = group_of(waiting.demand.shape)
        if not group or group in known or states.get(group, unlisted) != "REMOVED":
            continue
        if plain(waiting.demand.shape):
            title = f"{waiting.who} cannot start: placement group {group[:8]} is gone"
            remedy = "Cancel that work before removing a group, or submit it again in a new group."
            yield waiting.observation("warning", title, "The group has been removed.", remedy, [])
        else:
            yield stale_readiness([group], [waiting.demand.evidence])


def stale_readiness(groups: list[str], evidence: list[Evidence], gone: bool = True) -> Observation:
    fate = (
        "The groups no longer exist." if gone else "It does not mean that the groups themselves cannot fit."
    )
    return Observation(
        severity="info",
        title="Requests for `bundle_group_` resources are placement groups' bookkeeping, not real demand",
        summary=(
            "`pg.ready()` is a task that asks for 0.001 of a resource that exists only while its group is "
            f"placed. Such a request starts no node and keeps none from scaling down. {fate}"
        ),
        remedy="",
        evidence=evidence,
        key="readiness",
        count=len(groups),
        details={"groups": groups[:20]},
    )
