"""placement-group-pending, from live state.

Ray's own `scheduling_state` does not tell a group that can never fit from one that waits, so its bundles
are compared with the nodes.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from raydoctor.facts.autoscaler.collected import live_snapshot
from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.scheduling.resources import counted
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import duration, listing, plural
from raydoctor.rules.base import Observation, Severity, Subject, check, subjects
from raydoctor.rules.scheduling.blockers import find_blockers
from raydoctor.rules.scheduling.requests import Request, how_to_fit
from raydoctor.rules.scheduling.supply import NODES_LATE_REMEDY, SETTLED_SECONDS, Supply
from raydoctor.rules.scheduling.told import warnings_about

# Ray retries a pending group at least once a second.
_RETRIED_SECONDS = 60


@dataclass
class _Pending:
    group_id: str
    label: str
    request: Request
    evidence: Evidence
    job_id: str = ""
    created: float | None = None


@dataclass
class _Verdict:
    severity: Severity
    predicate: str
    reason: str
    remedy: str
    evidence: list[Evidence]
    subjects: frozenset[Subject] = frozenset()


@check("placement-group-pending")
def pending_groups(facts: Facts) -> Iterator[Observation]:
    alike = defaultdict(list)
    for group in _pending(facts):
        alike[str(group.request)].append(group)
    for key, groups in alike.items():
        request = groups[0].request
        since = min((group.created for group in groups if group.created), default=None)
        waited = max(0, facts.clock.now - since) if since and facts.clock.now else None
        verdict = _judge(facts, Supply(request, live_snapshot(facts), autoscaler_config(facts)), waited)
        if verdict is None:
            continue
        names = listing(f"`{group.label}`" for group in groups)
        who = (
            f"Placement group {names}"
            if len(groups) == 1
            else f"Each of {plural(len(groups), 'placement group')}"
        )
        jobs = [job.label for group in groups if (job := tables.jobs_by_id(facts).get(group.job_id))]
        yield Observation(
            severity=verdict.severity,
            title=f"{who} {verdict.predicate}: it asks for {request}",
            summary=(
                f"{names}{f' of job {listing(jobs)}' if jobs else ''} {'is' if len(groups) == 1 else 'are'} "
                f"pending{f', for {duration(waited)} so far' if waited else ''}. {verdict.reason}"
            ),
            remedy=verdict.remedy,
            evidence=[*(group.evidence for group in groups[:3]), *verdict.evidence],
            repeats=warnings_about(facts, request),
            key=key,
            subjects=request.subjects
            | verdict.subjects
            | subjects(*(("group", g.group_id) for g in groups), *(("job", g.job_id) for g in groups)),
            count=len(groups),
            first_seen=since,
            last_seen=facts.clock.now,
            ongoing=True,
            details={
                "groups": [group.group_id for group in groups],
                "bundles": [{"resources": shape, "count": count} for shape, count in request.bundles],
                "strategy": request.strategy,
                "waited_seconds": waited and round(waited),
            },
        )


def _pending(facts: Facts) -> list[_Pending]:
    """From the table; from the autoscaler's demand where the table is missing or was cut."""
    found = {
        demand.group_id: _Pending(
            demand.group_id, demand.group_id[:8], Request(demand.bundles, demand.strategy), demand.evidence
        )
        for demand in live_snapshot(facts).groups
        if demand.group_id
    }
    for row in optional(tables.placement_groups, facts):
        demand = found.pop(row.placement_group_id, None)
        if row.state in ("PENDING", "RESCHEDULING"):
            # After the loss of a node, only the bundles that were on it need a place.
            bundles = counted(bundle.unit_resources for bundle in row.bundles if not bundle.node_id)
            request = Request(bundles, row.strategy or (demand.request.strategy if demand else ""))
            evidence = row.cite(f"placement group {row.placement_group_id} is {row.state}: {request}")
            created = row.created_ms / 1000 if row.state == "PENDING" else None
            found[row.placement_group_id] = _Pending(
                row.placement_group_id, row.label, request, evidence, row.creator_job_id, created
            )
    return list(found.values())


def _judge(facts: Facts, supply: Supply, waited: float | None) -> _Verdict | None:
    if supply.is_free:
        if (waited or 0) < _RETRIED_SECONDS:
            return None
        reason = "Enough resources are free, so something else keeps Ray from placing it."
        remedy = (
            "Check its label selectors and whether the free nodes are draining. Otherwise remove the group "
            "and create it again, and look for its id in `gcs_server.out`."
        )
        return _Verdict("warning", "stays pending although it fits", reason, remedy, [])
    if supply.is_on_its_way(waited):
        return None
    failures = [launch.evidence for launch in supply.failed_launches]
    if not supply.is_possible and not failures:
        return _Verdict(
            "error", "can never be placed", supply.why_impossible(), how_to_fit(supply.request), []
        )
    if waited is not None and waited < SETTLED_SECONDS:
        return None
    if blockers := find_blockers(facts, supply, [], waited):
        # Tune and Serve queue groups behind working ones as a matter of course.
        severity: Severity = "info" if blockers.busy else "error"
        reason = f"{blockers.summary} {supply.why_no_new_nodes()}".strip()
        evidence = blockers.evidence + failures
        return _Verdict(severity, "waits for resources", reason, blockers.remedy, evidence, blockers.subjects)
    if not supply.fits_present_nodes:
        return _Verdict(
            "error", "waits for new nodes", supply.why_no_new_nodes(), NODES_LATE_REMEDY, failures
        )
    return None
