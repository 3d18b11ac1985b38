"""Drop the warnings of Serve and Ray Data about a wait that has since ended."""

import math
from contextlib import suppress
from statistics import median

from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.performance.jobs import job_of
from raydoctor.facts.performance.pipelines import DATASET_FINISHED, pipelines
from raydoctor.facts.performance.requests import traffic
from raydoctor.facts.performance.serve import replica_settled_after
from raydoctor.facts.state.recorded_errors import serve_applications
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.signatures import Match

_PROMPT_SECONDS = 1


@ignore_match_if("serve-replica-stuck")
def replica_started_or_failed(facts: Facts, match: Match) -> bool:
    if match.signature.key == "route":
        return _was_one_probe(facts, match)
    # Serve's status repeats the warning for as long as it holds.
    with suppress(Missing):
        serve_applications(facts)
        return True
    return replica_settled_after(facts, match.captures.get("deployment", ""), match.hit)


def _was_one_probe(facts: Facts, match: Match) -> bool:
    """Return True if a replica missed a probe of its queue, and later requests did not wait."""
    waits = [
        served.outside.seconds - served.request.seconds
        for key, deployment in traffic(facts).items()
        if key.endswith(f"_{match.captures.get('deployment')}")
        for served in deployment.requests.values()
        if served.outside
        if facts.clock.from_local(served.log.host, served.request.ended) > (match.hit.last_time or math.inf)
    ]
    return "queue length" in match.hit.anchor and len(waits) >= 3 and median(waits) < _PROMPT_SECONDS


@ignore_match_if("data-stalled")
def dataset_went_on(facts: Facts, match: Match) -> bool:
    if match.signature.severity != "warning":
        return False
    if any(hit.follows(match.hit) for hit in facts.hits(DATASET_FINISHED)):
        return True
    job, warned = job_of(facts, match.hit), match.hit.last_time
    own = [each for each in optional(pipelines, facts) if job in (each.job, "")]
    return bool(warned and own) and all(each.last_output > (warned or 0) for each in own)
