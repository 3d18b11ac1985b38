"""placement-group-stale-demand: requests for the resources of a placement group that is not placed."""

from collections.abc import Iterator

from raydoctor.facts.autoscaler.snapshots import latest_snapshot
from raydoctor.facts.base import Facts
from raydoctor.facts.scheduling.pending_requests import enclosing_group_state, pending_requests
from raydoctor.resources import group_of
from raydoctor.rules.base import Observation, check
from raydoctor.rules.scheduling.observations import Cause, observe

_REMOVED = Cause(
    "warning",
    "the group has been removed",
    "The work can never start.",
    "Cancel the work before you remove its group, or submit it again in a new group.",
)


@check("placement-group-stale-demand")
def stale_demand(facts: Facts) -> Iterator[Observation]:
    states, evidence, live = {}, [], latest_snapshot(facts).live
    for pending in pending_requests(facts):
        state = enclosing_group_state(facts, pending)
        if pending.live and state == "removed" and pending.request.shapes:
            yield observe(facts, pending, _REMOVED)
        elif (pending.live and state == "removed") or (not live and state in ("removed", "unknown")):
            states[group_of(pending.request.total)] = state
            evidence += [warning.hit.cite() for warning in pending.warnings[-1:]] + pending.listed[:1]
    if states:
        fate = (
            "This does not mean that the groups cannot fit."
            if "unknown" in states.values()
            else "The groups no longer exist."
        )
        yield Observation(
            severity="info",
            title="Requests for `bundle_group_` resources come from `pg.ready()` and are not real demand",
            summary=(
                "`pg.ready()` is a task that asks for 0.001 of a resource that exists only while its group "
                "is "
                f"placed. Such a request starts no node and keeps none from scaling down. {fate}"
            ),
            evidence=evidence[:8],
            key="readiness",
            count=len(states),
            details={"groups": list(states)[:20]},
        )
