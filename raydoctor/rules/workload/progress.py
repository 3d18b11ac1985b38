"""A wait that Serve or Ray Data warned of is no fault once it has ended."""

from contextlib import suppress

from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.state.recorded_errors import serve_applications
from raydoctor.logs.model import scan_for
from raydoctor.rules.matching import excuse
from raydoctor.rules.signatures import Match

_REPLICA_SETTLED = scan_for(" started successfully on node", ", the replica will be stopped")
_DATASET_FINISHED = scan_for(" execution finished in ")


@excuse("serve-replica-stuck")
def replica_started_or_failed(facts: Facts, match: Match) -> bool:
    if match.signature.key == "route":
        return False
    # Serve's status repeats the warning for as long as it holds.
    with suppress(Missing):
        serve_applications(facts)
        return True
    name = match.captures.get("deployment", "")
    marks = (f"deployment='{name}'", f"{name}#")
    return any(
        hit.follows(match.hit) and any(mark in hit.line.text for mark in marks)
        for hit in facts.hits(_REPLICA_SETTLED)
    )


@excuse("data-stalled")
def dataset_finished(facts: Facts, match: Match) -> bool:
    warned = match.signature.severity == "warning"
    return warned and any(hit.follows(match.hit) for hit in facts.hits(_DATASET_FINISHED))
