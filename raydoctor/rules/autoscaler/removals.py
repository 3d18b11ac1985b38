"""node-idle-stuck, where the autoscaler has chosen a node for removal and the removal does not happen."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from raydoctor.facts.autoscaler.log_hits import end_of_log, session_hits
from raydoctor.facts.base import Facts
from raydoctor.logs.model import Hit
from raydoctor.parsers.autoscaler.removals import AWAITS_OPERATOR, NOT_TERMINATED
from raydoctor.phrases import duration, listing
from raydoctor.rules.base import Observation, check

# An ordinary removal is logged this way for a round or two.
_LASTING_SECONDS = 120
# A removal that is stuck is logged on every round, so a longer pause separates two removals.
_PAUSE_SECONDS = 60

_OPERATOR = (
    "The autoscaler has asked the KubeRay operator to delete {who}, and does nothing else until that is "
    "done.",
    "Delete the pod with `kubectl delete pod`, which lets scaling resume. Then read the operator's log and "
    "upgrade KubeRay: old operators skip failed pods that are listed in `workersToDelete`.",
)
_PROVIDER = (
    "The autoscaler keeps trying to remove {who}, and the attempt fails or does not end.",
    "Read the error in `monitor.log`, check that the head may terminate instances (on KubeRay, patch the "
    "RayCluster), and remove the node by hand meanwhile.",
)
_MESSAGES = [(pattern, _OPERATOR) for pattern in AWAITS_OPERATOR] + [
    (pattern, _PROVIDER) for pattern in NOT_TERMINATED
]


@check("node-idle-stuck")
def unfinished_removals(facts: Facts) -> Iterator[Observation]:
    for pattern, (summary, remedy) in _MESSAGES:
        by_node = defaultdict(list)
        for hit in session_hits(facts, pattern):
            by_node[hit.groups["who"]].append(hit)
        runs = {who: _last_run(hits) for who, hits in by_node.items()}
        stuck = {who: hits for who, hits in runs.items() if _is_lasting(facts, hits)}
        if not stuck:
            continue
        hits = max(stuck.values(), key=_span)
        lasted = " That is normal for a few seconds, and a fault if it keeps repeating."
        if _span(hits) > _LASTING_SECONDS:
            lasted = f" This has gone on for at least {duration(_span(hits))}."
        yield Observation(
            severity="warning",
            title=f"The removal of {listing(stuck, 2)} has not finished",
            summary=summary.format(who=listing(f"`{who}`" for who in stuck)) + lasted,
            remedy=remedy,
            evidence=[hits[0].cite(), hits[-1].cite()],
            key=summary,
            nodes=list(stuck),
            count=len(stuck),
            times=[hits[0].time, hits[-1].last_time],
            ongoing=True,
        )


def _last_run(hits: list[Hit]) -> list[Hit]:
    """Return the last unbroken series of lines. Autoscaler v2 logs the same text for each removal."""
    run: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: hit.last_time or 0):
        if _span([hit]) > _PAUSE_SECONDS * (hit.count - 1):
            # This match counts lines that are far apart, so only the last of them can start a series.
            run = [replace(hit, time=hit.last_time)]
        elif run and (hit.time or 0) - (run[-1].last_time or hit.time or 0) > _PAUSE_SECONDS:
            run = [hit]
        else:
            run.append(hit)
    return run


def _span(hits: list[Hit]) -> float:
    return hits[-1].last_time - hits[0].time if hits[-1].last_time and hits[0].time else 0


def _is_lasting(facts: Facts, hits: list[Hit]) -> bool:
    """Return True if the messages go on until the log ends. In a paste, one message is enough."""
    end, last = end_of_log(facts), hits[-1].last_time
    if end and last and end - last > _LASTING_SECONDS:
        return False
    return hits[0].member.is_pasted or "is stuck in" in hits[-1].line.text or _span(hits) > _LASTING_SECONDS
