"""Decide why each pending request waits. The cause and the kind of request select the rule."""

from collections.abc import Callable, Iterator

from raydoctor.facts.autoscaler.snapshots import SCALE_UP_SECONDS
from raydoctor.facts.base import Facts, view
from raydoctor.facts.scheduling.pending_requests import (
    PendingRequest,
    enclosing_group_state,
    pending_requests,
)
from raydoctor.facts.state.tables import jobs_by_id
from raydoctor.parsers.scheduling_warnings import Reason
from raydoctor.phrases import listing
from raydoctor.resources import fits
from raydoctor.rules.base import Observation, Severity, check
from raydoctor.rules.scheduling.blockers import describe_usage, find_blockers
from raydoctor.rules.scheduling.observations import Cause, observe
from raydoctor.rules.scheduling.shortfalls import find_shortfall, how_to_fit

# Ray hands out free resources at once, so a request that has waited this long is not about to get them.
SETTLED_SECONDS = 5
# Actor pools and training libraries keep requests pending for a while in normal use.
_LONG_SECONDS = 60

_REFUSALS = (Reason.NO_NODE_TYPE, Reason.NO_NODE_FITS)
_GROUP_WARNINGS = (Reason.GROUP_PENDING, Reason.GROUP_TIMED_OUT)


@check("demand-infeasible")
def infeasible_requests(facts: Facts) -> Iterator[Observation]:
    yield from _report(facts, _is_infeasible)
    for pending in pending_requests(facts):
        refused = pending.warned(Reason.NO_NODE_TYPE) and pending.request.shapes
        if refused and pending.ended and not pending.in_group:
            summary = "It no longer waits: it was placed or withdrawn, or its job has ended."
            remedy = f"If it returns: {how_to_fit(pending.request)}"
            yield observe(facts, pending, Cause("info", "no node was large enough", summary, remedy))


@check("demand-starved")
def starved_requests(facts: Facts) -> Iterator[Observation]:
    return _report(facts, lambda pending, cause: not pending.is_group and not cause.never_fits)


@check("placement-group-pending")
def pending_groups(facts: Facts) -> Iterator[Observation]:
    explained = any(_is_infeasible(*pair) for pair in _causes(facts))
    return _report(
        facts, lambda pending, _: pending.is_group and bool(pending.request.bundles or not explained)
    )


def _is_infeasible(pending: PendingRequest, cause: Cause) -> bool:
    # Whoever pastes the autoscaler's refusal of a group is asking about that line, so it is a finding too.
    pasted = any(warning.hit.member.is_pasted for warning in pending.warned(Reason.NO_NODE_TYPE))
    return cause.never_fits and (pasted or not pending.is_group)


def _report(facts: Facts, applies: Callable[[PendingRequest, Cause], bool]) -> Iterator[Observation]:
    found = [pair for pair in _causes(facts) if applies(*pair)]
    # A warning without figures adds nothing to one that has them.
    for pending, cause in [pair for pair in found if pair[0].request.bundles] or found:
        yield observe(facts, pending, cause)


@view
def _causes(facts: Facts) -> list[tuple[PendingRequest, Cause]]:
    # Work for a placement group that is not placed is reported with that group.
    waiting = (
        p for p in pending_requests(facts) if not p.ended and enclosing_group_state(facts, p) == "placed"
    )
    return [(pending, cause) for pending in waiting if (cause := _find_cause(facts, pending))]


def _find_cause(facts: Facts, pending: PendingRequest) -> Cause | None:
    """Return None for normal waiting."""
    capacity, waited = pending.capacity, pending.waited
    timed_out = pending.warned(Reason.GROUP_TIMED_OUT)
    if capacity.snapshot.live and not pending.live and not timed_out:
        return None
    if pending.live and capacity.is_free:
        return _FREE_YET_PENDING if pending.is_group and (waited or 0) >= _LONG_SECONDS else None
    if _nodes_are_coming(pending):
        return None
    if shortfall := find_shortfall(pending):
        job = jobs_by_id(facts).get(pending.job_id)
        note = "Ray does not fail such a request: it waits until a node that fits joins."
        if job and job.finished and pending.tasks:
            note = "The job has ended, so Ray should have dropped the request."
        summary = f"{shortfall.sentence} {'' if timed_out else note}"
        return Cause("error", shortfall.limit, summary, how_to_fit(pending.request), never_fits=True)
    if pending.live and waited is not None and waited < SETTLED_SECONDS:
        return None
    if pending.live and not capacity.fits_present_nodes:
        remedy = (
            "See why the nodes do not join: `ray status -v`, `monitor.log`, and on KubeRay the pods' events."
        )
        return Cause("error", "no node that fits has joined", _why_no_new_nodes(pending), remedy)
    return _resources_in_use(facts, pending) or _unexplained_group(pending)


def _nodes_are_coming(pending: PendingRequest) -> bool:
    capacity, waited = pending.capacity, pending.waited
    if capacity.failed_launches or (waited or 0) > SCALE_UP_SECONDS:
        return False
    if not pending.live:
        return bool(capacity.snapshot.pending) and not pending.warned(*_REFUSALS, *_GROUP_WARNINGS)
    # Without the node types, allow the autoscaler a few rounds to react.
    return capacity.scaling_helps or (not capacity.types_known and waited is not None and waited < 30)


def _resources_in_use(facts: Facts, pending: PendingRequest) -> Cause | None:
    free = next((warning.node_free for warning in pending.warned(Reason.IN_USE)[::-1]), None)
    if free and not pending.live and pending.request.bundles and fits(pending.request.total, free):
        summary = "The work was probably waiting for a worker to start or a runtime environment to install."
        return Cause("info", "the warning itself shows them as free", summary, "None is needed.")
    if not (blockers := find_blockers(facts, pending)):
        return None
    severity: Severity = "warning"
    if not blockers.busy and (pending.waited or pending.is_group or not pending.live):
        severity = "error"
    # Tune and Serve queue placement groups behind working ones in normal use.
    elif blockers.busy and pending.live and (pending.is_group or (pending.waited or 0) < _LONG_SECONDS):
        severity = "info"
    summary = f"{blockers.summary} {_why_no_new_nodes(pending) if pending.live else ''}"
    otherwise = "give the group more bundles" if pending.in_group else "add nodes, or raise `max_workers`"
    headline = f"{blockers.who} {'hold' if blockers.holders or not blockers.busy else 'seem to hold'} it all"
    return Cause(
        severity, headline, summary, f"{blockers.remedy} Otherwise {otherwise}.", holders=blockers.holders
    )


def _unexplained_group(pending: PendingRequest) -> Cause | None:
    """Report a group that text shows as pending, where the figures do not show why."""
    if not pending.is_group or pending.live:
        return None
    usage = pending.capacity.snapshot.usage
    working = any(usage[name].reserved_used for name in pending.request.total if name in usage)
    # Tune queues several groups behind the trials that are running.
    if not pending.warned(*_GROUP_WARNINGS) and working and pending.count > 1:
        return None
    timed_out, remedy = pending.warned(Reason.GROUP_TIMED_OUT), ""
    if pending.request.bundles and not any(entry.reserved for entry in usage.values()):
        remedy = how_to_fit(pending.request)
    lasting = timed_out or (pending.request.bundles and (pending.waited or 0) >= _LONG_SECONDS)
    headline = "the job gave up waiting" if timed_out else "Ray has not placed it"
    summary = f"Ray places all of a group's bundles or none. {describe_usage(pending)}"
    return Cause("error" if lasting else "warning", headline, summary, remedy)


_FREE_YET_PENDING = Cause(
    "warning",
    "it stays pending although the resources are free",
    "Something other than resources keeps Ray from placing it.",
    "Check its label selectors and whether the free nodes are draining. Otherwise remove the group, create "
    "it again, and look for its id in `gcs_server.out`.",
)


def _why_no_new_nodes(pending: PendingRequest) -> str:
    capacity, types = pending.capacity, listing(pending.capacity.fitting_types)
    if pending.in_group:
        return "New nodes would not help: it must run in the group's bundles."
    if failed := capacity.failed_launches:
        return f"The autoscaler has failed to launch {listing(launch.node_type for launch in failed)}."
    if capacity.scaling_helps:
        if launches := listing(
            f"{launch.node_type} ({launch.state})" for launch in capacity.snapshot.pending
        ):
            return f"The nodes that the autoscaler asked for have not joined: {launches}."
        return f"The autoscaler could add {types}, but is not doing so."
    if types:
        return f"The autoscaler cannot add enough of {types} within `max_workers`."
    return "No node type that the autoscaler may add fits it." if capacity.worker_types else ""
