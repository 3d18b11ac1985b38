"""Lower the severity of a failure to add nodes when later state shows that it no longer blocks work."""

from msgspec.structs import replace

from raydoctor.facts.autoscaler.snapshots import latest_snapshot
from raydoctor.facts.base import Facts
from raydoctor.rules.base import Observation

# The autoscaler retries within this time for as long as it wants the node.
_RETRY_SECONDS = 10 * 60


def lower_if_past(
    facts: Facts, failure: Observation, node_types: list[str], listed: bool = False
) -> Observation:
    """Compare the failure with the latest status. `listed` is True if that status still shows it."""
    snapshot = latest_snapshot(facts)
    age = snapshot.time - failure.last_seen if snapshot.time and failure.last_seen else None
    recent = age is not None and age < _RETRY_SECONDS
    waiting = snapshot.demands or snapshot.groups or snapshot.requests
    if not snapshot.live and (age is None or recent or waiting or not snapshot.has_demand_section):
        return failure
    if (listed or recent) and waiting:
        return replace(failure, ongoing=True)
    if listed or (recent and not snapshot.node_counts.keys() & node_types):
        return replace(failure, severity="warning", summary=f"{failure.summary} No work is waiting now.")
    summary = f"{failure.summary} This is over: no work is waiting for such a node now."
    return replace(failure, severity="info", title=f"Earlier: {failure.title}", summary=summary)
