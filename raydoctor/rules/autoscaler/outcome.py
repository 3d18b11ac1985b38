"""Whether a failure that the autoscaler logged still matters."""

from dataclasses import replace

from raydoctor.facts.base import Facts
from raydoctor.rules.base import Observation
from raydoctor.rules.scheduling.told import live

# The autoscaler retries within this time for as long as it wants the node.
_RETRY_SECONDS = 10 * 60


def as_of_now(facts: Facts, failure: Observation, node_types: set[str], listed: bool = False) -> Observation:
    """A failure to add nodes, weighed against live state. `listed`: the autoscaler still reports it."""
    snapshot, now = live(facts), facts.clock.now
    if snapshot is None:
        return failure
    recent = bool(now and failure.last_seen and now - failure.last_seen < _RETRY_SECONDS)
    if (listed or recent) and (snapshot.demands or snapshot.groups or snapshot.requests):
        return replace(failure, ongoing=True)
    if listed or (recent and not node_types & set(snapshot.node_counts)):
        return replace(
            failure, severity="warning", summary=f"{failure.summary} No work is waiting at present."
        )
    summary = f"{failure.summary} This is past: no work is waiting for such a node now."
    return replace(failure, severity="info", title=f"Earlier: {failure.title}", summary=summary)
