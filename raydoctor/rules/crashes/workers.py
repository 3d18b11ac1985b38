"""worker-died and job-supervisor-died."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.failures.crashes import crashes
from raydoctor.facts.failures.deaths import Death, deaths
from raydoctor.facts.processes.identity import ProcessesByPid
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state.tables import host_of_node, nodes_by_id
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.phrases import shorten
from raydoctor.rules.base import Observation, check, subjects, subjects_of_process
from raydoctor.rules.crashes.wording import (
    Reports,
    capitalized,
    count_folded,
    described,
    identity,
    kind_of,
    places,
)

_SHUTDOWN = scan_for("received SIGTERM", regex=r"\((?:raylet|gcs_server)\)|(?:Raylet|GCS server) received")
# `ray stop` signals every process at once, and kills those that are left after its grace period.
_SHUTDOWN_SECONDS = (-3, 60)

_HOW = {
    "owner": "was ended by Ray because its owner, the process that created it, had died",
    "node": "was lost with its node",
    "idle-node": "was lost when the autoscaler removed its node as idle",
    "sigterm": "exited on SIGTERM while it had work",
    "exited": "exited by itself while it had work",
}
_WITH_ANOTHER = ("owner", "node", "idle-node")
_REMEDIES = {
    "owner": 'Find out why the owner died. To outlive its creator, an actor needs `lifetime="detached"`.',
    "node": "Find out why the node went: `ray list nodes --detail` gives the reason. `max_restarts` and "
    "`max_task_retries` let an actor come back on another node.",
    "idle-node": "Give the actor a resource (such as `num_cpus=0.1`) so that its node counts as busy, or "
    "keep it on the head node.",
    "sigterm": "Find what sent the signal: `ray stop`, a pod's deletion, a batch system's time limit, or a "
    "memory daemon such as earlyoom.",
    "exited": "Read the end of the worker's `.err` file, and look for `sys.exit` or a library that calls it. "
    "An actor should leave through `ray.actor.exit_actor()`.",
}
_FIX_THE_CAUSE = (
    "Fix its cause. Until then, `max_retries` on a task and `max_restarts` on an actor let work go on."
)


@check("worker-died")
def dead_workers(facts: Facts) -> list[Observation]:
    failures = _with_nameless_joined([death for death in _failures(facts) if not death.who.is_supervisor])
    crashed = ProcessesByPid(crash.who for crash in optional(crashes, facts))
    observations = [
        _dead_worker(facts, replace(death, who=crashed.complete(death.who))) for death in failures
    ]
    return count_folded(observations, (reports for death in failures for reports in _raylets_reports(death)))


def _raylets_reports(death: Death) -> list[Reports]:
    """Only notices that name the process are known to be copies of one another."""
    notices = [notice for notice in death.notices if notice.source == "raylet"]
    named = [(notice.evidence.file, notice.count) for notice in notices if notice.who.is_known]
    return [named, *([(notice.evidence.file, notice.count)] for notice in notices if not notice.who.is_known)]


def _dead_worker(facts: Facts, death: Death) -> Observation:
    who, manner = death.who, death.manner
    how, fate = _HOW.get(manner, "died while it had work"), "died unexpectedly"
    if manner in _WITH_ANOTHER:
        fate = f"died with its {manner.removeprefix('idle-')}"
    elif not manner and death.find("(is unavailable)"):
        how = fate = "stopped answering"
    said = f" Ray says: `{shorten(death.detail, 200)}`" if manner == "exited" and death.detail else ""
    observation = _observe(
        facts,
        death,
        title=f"{capitalized(kind_of(who))} {fate}",
        summary=f"{capitalized(described(facts, who))} {how}.{said}",
        key=f"{kind_of(who)} {manner if manner in _HOW else ''}".strip(),
    )
    if owner := death.find(r"Owner Id: ([0-9a-f]{40,56})"):
        # It is the owner's death that needs a cause.
        address = death.find(r"Owner Ip address: ([\w.:-]*\w)")
        observation.subjects = subjects(("worker", owner), ("address", address), ("job", who.job))
        observation.struck = None
    return observation


@check("job-supervisor-died")
def dead_supervisors(facts: Facts) -> Iterator[Observation]:
    by_job = defaultdict(list)
    for death in _failures(facts):
        if death.who.is_supervisor:
            by_job[death.who.job].append(death)
    if len(by_job) > 1 and "" in by_job:
        nameless = by_job.pop("")
        next(iter(by_job.values())).extend(nameless)
    for job, reports in by_job.items():
        death = Death(max(reports, key=lambda d: d.who.is_known).who, [n for d in reports for n in d.notices])
        how = _HOW.get(death.manner, "died").removesuffix(" while it had work")
        observation = _observe(
            facts,
            death,
            title=f"{f'Job {job}' if job else 'A job'} failed because its supervisor died",
            summary=f"{capitalized(described(facts, death.who))} {how}. The supervisor is the actor that "
            "runs a submitted job's command, so Ray marks the job FAILED and its driver ends too, whatever "
            "the job's own code was doing.",
            key=job,
        )
        yield replace(
            observation, remedy_if_caused="Fix its cause, then submit the job again: Ray does not retry it."
        )


def _observe(facts: Facts, death: Death, title: str, summary: str, key: str) -> Observation:
    who = death.who
    cited = _one_of_each_source(death)
    return Observation(
        severity="error",
        title=title,
        summary=summary,
        remedy="" if who.is_supervisor else _REMEDIES.get(death.manner, ""),
        if_uncaused="" if death.manner in _HOW else _what_is_known(facts, death),
        remedy_if_caused=_FIX_THE_CAUSE,
        evidence=cited,
        repeats=[notice.evidence for notice in death.notices],
        key=key,
        subjects=subjects_of_process(who),
        nodes=places(facts, who),
        first_seen=death.time,
        last_seen=death.time,
        struck="worker",
        details=identity(who),
    )


def _one_of_each_source(death: Death) -> list[Evidence]:
    first: dict[str, Evidence] = {}
    for notice in death.notices:
        first.setdefault(notice.source, notice.evidence)
    return [first[source] for source in ("job", "caller", "raylet", "table", "gcs") if source in first][:3]


def _what_is_known(facts: Facts, death: Death) -> str:
    guesses = (
        " The causes that Ray's message lists are guesses."
        if death.find("(potential root|common causes)")
        else ""
    )
    if stderr := roster(facts).stderr_files.get(death.who.worker_id):
        return (
            f"`{stderr.name}` holds no crash trace, so it did not fault: it was killed from outside "
            f"(SIGKILL, as the kernel's OOM killer sends) or called `os._exit`.{guesses}"
        )
    return f"Nothing in the input says why.{guesses}"


@view
def _failures(facts: Facts) -> list[Death]:
    return [death for death in deaths(facts) if _is_failure(facts, death)]


def _is_failure(facts: Facts, death: Death) -> bool:
    if death.told_by("job"):
        return True
    if death.manner in ("intended", "memory-monitor", "constructor") or death.who.role == "driver":
        return False
    pasted = any(notice.pasted for notice in death.notices)
    if pasted and death.told_by("caller"):
        return True
    if not (pasted or death.told_by("caller", "raylet", "table")) or _during_shutdown(facts, death):
        return False
    if (pasted and death.told_by("raylet")) or death.find("(INTENDED_)"):
        return pasted
    # These also happen whenever a job ends or a node is retired; they matter if somebody was waiting.
    return death.told_by("caller") or (
        death.manner not in ("owner", "sigterm", "idle-node") and not _node_was_retired(facts, death)
    )


def _node_was_retired(facts: Facts, death: Death) -> bool:
    node = nodes_by_id(facts).get(death.who.node_id)
    reason = f"{node.state_message if node else ''} {death.find('(terminated expectedly)')}"
    return death.manner == "node" and any(word in reason for word in ("Expected", "expectedly", "idle"))


@view
def _shutdowns(facts: Facts) -> list[Hit]:
    return facts.hits(_SHUTDOWN)


def _during_shutdown(facts: Facts, death: Death) -> bool:
    if death.manner == "node":
        return False
    host, time = death.who.host or host_of_node(facts, death.who.node_id), death.time
    early, late = _SHUTDOWN_SECONDS
    return any(
        time and hit.time and early <= time - hit.time <= late and host in (None, hit.member.host)
        for hit in optional(_shutdowns, facts)
    )


def _with_nameless_joined(failures: list[Death]) -> list[Death]:
    """An exception that names no process echoes a death that is reported by name, or else its like."""
    named = [Death(death.who, list(death.notices)) for death in failures if death.who.is_known]
    by_kind = {death.who.runs: death for death in reversed(named)}
    nameless: dict[tuple[str, str], Death] = {}
    for death in failures:
        if death.who.is_known:
            continue
        target = (
            by_kind.get(death.who.runs)
            or by_kind.get("")
            or (named[0] if named and not death.who.runs else None)
        )
        target = target or nameless.setdefault((death.who.name, death.who.runs), Death(death.who, []))
        target.notices += death.notices
    return [*named, *nameless.values()]
