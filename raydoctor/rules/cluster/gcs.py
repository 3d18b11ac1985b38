"""gcs-unreachable, from the collector's own attempt to reach it."""

from collections.abc import Iterator

from raydoctor.bundle.model import MANIFEST
from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.daemons import gcs_stopped_before, raylet_joined_after
from raydoctor.facts.processes.tables import Process, processes
from raydoctor.logs.evidence import Evidence
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.signatures import Match


@check("gcs-unreachable")
def no_answer(facts: Facts) -> Iterator[Observation]:
    manifest = facts.bundle.manifest
    outcome = next((outcome for outcome in manifest.sources if outcome.source == "gcs"), None)
    if outcome is None:
        raise Missing("the input does not say whether the GCS answered")
    answered = any(facts.bundle.get(f"cluster/{name}.json") for name in ("nodes", "autoscaler"))
    if outcome.status not in ("failed", "timeout") or answered or not manifest.live:
        return
    table = optional(processes, facts)
    server = next((p for p in table if p.role == "gcs_server"), None)
    state, remedy = _state_of(server) if table else ("", "")
    evidence = [Evidence(MANIFEST, None, f"gcs {outcome.status}: {outcome.reason}")]
    if server:
        evidence.append(server.cite(f"gcs_server, pid {server.pid}, state {server.state}"))
    where = f" at {manifest.gcs_address}" if manifest.gcs_address else ""
    yield Observation(
        severity="error",
        title=f"The GCS{where} does not answer",
        summary=f"Ray's processes are running, but no work can be scheduled without the GCS. {state}".strip(),
        remedy=remedy,
        evidence=evidence,
        subjects=subjects(("host", server and server.host), ("pid", server and server.pid)),
        nodes=[],
        times=[facts.clock.now],
        ongoing=True,
    )


@ignore_match_if("gcs-unreachable")
def orderly_start_or_stop(facts: Facts, match: Match) -> bool:
    """Ignore failed connections while the head is still starting, or after it was stopped on purpose."""
    hit = match.hit
    if (hit.member.area, hit.member.name) == ("kubernetes", "wait-gcs-ready.log"):
        # The Kubernetes rules judge this log together with the state of the pods.
        return True
    if hit.member.is_pasted or hit.member.name.startswith("job-driver"):
        return False
    return gcs_stopped_before(facts, hit) or raylet_joined_after(facts, hit)


def _state_of(server: Process | None) -> tuple[str, str]:
    """Describe the `gcs_server` process, and return a remedy if its state suggests one."""
    if server is None:
        return "No `gcs_server` process was found on the hosts that were collected.", ""
    if server.state in ("T", "t"):
        return (
            f"`gcs_server` (pid {server.pid}) has been stopped by a signal or a debugger.",
            f"Detach the debugger, or resume the process with `kill -CONT {server.pid}`.",
        )
    load = "" if server.cpu_percent is None else f", using {server.cpu_percent:.0f}% of a core"
    return f"`gcs_server` (pid {server.pid}) is running{load}: it is overloaded, stuck or cut off.", ""
