"""worker-died and job-supervisor-died: processes that ended while they had work."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.daemons import shutdowns
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.failures.crashes import crashes
from raydoctor.facts.failures.deaths import Death, deaths
from raydoctor.facts.failures.last_words import last_words
from raydoctor.facts.processes.identity import ProcessesByPid, ProcessIdentity
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state.tables import actors, host_of_node, nodes_by_id
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.traceback.context import is_routine
from raydoctor.phrases import capitalized, plural, shorten
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.crashes.descriptions import (
    Reports,
    about_process,
    count_folded,
    described,
    kind_of,
)

# `ray stop` signals every process at once, and kills those that are left after its grace period.
_SHUTDOWN_SECONDS = (-3, 60)
# The longest that a worker takes from an exception to its exit.
_EXIT_SECONDS = 120

_HOW = {
    "owner": "was ended by Ray because its owner, the process that created it, had died",
    "node": "was lost with its node",
    "idle-node": "was lost when the autoscaler removed its node as idle",
    "sigterm": "exited on SIGTERM",
    "exited": "exited by itself",
}
_DIED_WITH = {"owner": "owner", "node": "node", "idle-node": "node"}
_REMEDIES = {
    "owner": 'Find out why the owner died. To outlive its creator, an actor needs `lifetime="detached"`.',
    "node": "Find out why the node was lost: `ray list nodes --detail` gives the reason. `max_restarts` and "
    "`max_task_retries` let an actor come back on another node.",
    "idle-node": "Give the actor a resource (such as `num_cpus=0.1`) so that its node counts as busy, or "
    "keep it on the head node.",
    "sigterm": "Find what sent the signal: `ray stop`, a pod's deletion, a batch system's time limit, or a "
    "memory daemon such as earlyoom.",
    "exited": "Read the end of the worker's `.err` file, and look for `sys.exit` or a library that calls it. "
    "An actor should leave through `ray.actor.exit_actor()`.",
}
_FIX_THE_CAUSE = (
    "Fix its cause. Until then, `max_retries` on a task and `max_restarts` on an actor let work continue."
)


@check("worker-died")
def dead_workers(facts: Facts) -> list[Observation]:
    failures = _with_nameless_joined([death for death in _failures(facts) if not death.who.is_supervisor])
    crashed = ProcessesByPid(crash.who for crash in optional(crashes, facts))
    observations = [
        _dead_worker(facts, replace(death, who=crashed.complete(death.who))) for death in failures
    ]
    return count_folded(observations, (reports for death in failures for reports in _raylet_reports(death)))


def _raylet_reports(death: Death) -> list[Reports]:
    """Group the raylet's notices by process. Those that name none may each be about another."""
    notices = [notice for notice in death.notices if notice.source == "raylet"]
    named = [(notice.evidence.file, notice.count) for notice in notices if notice.who.is_known]
    return [named, *([(notice.evidence.file, notice.count)] for notice in notices if not notice.who.is_known)]


def _dead_worker(facts: Facts, death: Death) -> Observation:
    who, kind = death.who, death.exit_kind
    how, fate = f"{_HOW.get(kind, 'died')} while it had work", "died unexpectedly"
    if kind in _DIED_WITH:
        how, fate = _HOW[kind], f"died with its {_DIED_WITH[kind]}"
    elif not kind and death.fields["unavailable"]:
        how = fate = "stopped answering"
        if closed := death.fields["closed"]:
            fate = "lost its connection and has probably died"
            how = f'{how} with "{closed}", which usually means that its process was killed or crashed'
    elif kind == "sigterm":
        fate = "was ended by SIGTERM"
    raised = _last_exception(facts, death) if kind in ("exited", "vanished") else None
    # A kill from outside leaves no trace either, but does not follow one exception again and again.
    if raised and kind == "vanished" and _last_exceptions(facts)[who.name, raised.key] < 2:
        raised = None
    said = (
        f" Ray says: `{shorten(detail, 200)}`"
        if (detail := kind == "exited" and death.fields["detail"])
        else ""
    )
    observation = _observe(
        facts,
        death,
        title=f"{capitalized(kind_of(who))} {fate}",
        summary=f"{capitalized(described(facts, who))} {how}.{said}",
        key=f"{kind_of(who)} {kind if kind in _HOW else ''}".strip(),
    )
    if raised:
        _blame_exception(facts, death, raised, observation)
    if owner := death.fields["owner_id"]:
        # Link the finding to the cause of the owner's death.
        address = death.fields["owner_address"]
        observation.subjects = subjects(("worker", owner), ("address", address), ("job", who.job))
        observation.struck = None
    return observation


def _blame_exception(facts: Facts, death: Death, raised: LoggedException, observation: Observation) -> None:
    root, place = raised.chain.root, raised.chain.place
    observation.title = f"{capitalized(kind_of(death.who))} exited after {shorten(str(root), 120)}"
    observation.title += f", in {place}" if place else ""
    observation.summary = (
        f"{capitalized(described(facts, death.who))} logged that exception, and then exited."
    )
    observation.summary += _restarts(facts, death.who)
    observation.remedy = f"Fix `{place or root.type}`, or handle the error there."
    observation.if_uncaused = observation.remedy_if_caused = ""
    observation.details["exception"] = root.type
    observation.evidence.insert(0, raised.evidence)
    observation.repeats += [cited for logged in _logged_by(facts, death) for cited in logged.message_lines]
    observation.key += f" {root.type} {place}"


def _logged_by(facts: Facts, death: Death) -> list[LoggedException]:
    who = death.who
    return [
        logged
        for logged in _exceptions_by_pid(facts).get(who.pid, ())
        if not who.differs_from(
            ProcessIdentity(worker_id=logged.line.origin.worker_id or "", address=logged.line.origin.ip or "")
        )
    ]


@view
def _exceptions_by_pid(facts: Facts) -> dict[int, list[LoggedException]]:
    found = defaultdict(list)
    for logged in exception_chains(facts):
        if logged.line.origin.pid and not is_routine(logged.chain):
            found[logged.line.origin.pid].append(logged)
    return found


def _last_exception(facts: Facts, death: Death) -> LoggedException | None:
    """Return the exception that a worker logged last, unless it went on working long after."""
    logged = _logged_by(facts, death)
    last = max(reversed(logged), key=lambda each: bool(each.line.origin.worker_id), default=None)
    return None if last and last.time and death.time and death.time - last.time > _EXIT_SECONDS else last


@view
def _last_exceptions(facts: Facts) -> Counter[tuple[str, str]]:
    return Counter((d.who.name, last.key) for d in _failures(facts) if (last := _last_exception(facts, d)))


def _restarts(facts: Facts, who: ProcessIdentity) -> str:
    """The table has only an actor's latest process, so an earlier one may be known by its class alone."""
    labels = roster(facts).job_labels
    for actor in optional(actors, facts):
        if actor.actor_id == who.actor_id and actor.pid not in (0, who.pid):
            return " Ray restarted it, without its state."
        is_of_job = who.job in (actor.job_id, labels.get(actor.job_id))
        if actor.num_restarts and not who.actor_id and actor.class_name == who.name and is_of_job:
            return f" Ray has restarted an actor of that class {plural(actor.num_restarts, 'time')}."
    return ""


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
        how = _HOW.get(death.exit_kind, "died")
        observation = _observe(
            facts,
            death,
            title="The job's supervisor died",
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
    words = None if death.exit_kind in _HOW else last_words(facts, death)
    kind = "exited" if words and words.announces_exit else death.exit_kind
    observation = Observation(
        severity="error",
        title=title,
        summary=summary,
        remedy="" if who.is_supervisor else _REMEDIES.get(kind, ""),
        if_uncaused=_what_is_known(facts, death, words.sentence) if words else "",
        remedy_if_caused=_FIX_THE_CAUSE,
        evidence=_one_of_each_source(death),
        repeats=[notice.evidence for notice in death.notices],
        key=key,
        struck="worker",
    )
    return about_process(facts, who, death.time, observation)


def _one_of_each_source(death: Death) -> list[Evidence]:
    first: dict[str, Evidence] = {}
    for notice in death.notices:
        first.setdefault(notice.source, notice.evidence)
    return [first[source] for source in ("job", "caller", "raylet", "table", "gcs") if source in first][:3]


def _what_is_known(facts: Facts, death: Death, clue: str) -> str:
    guesses = " The causes that Ray's message lists are guesses." if death.fields["guesses"] else ""
    if clue:
        return clue + guesses
    if stderr := roster(facts).stderr_files.get(death.who.worker_id):
        return (
            f"`{stderr.name}` has no crash trace, so it was killed from outside "
            f"(SIGKILL, as the kernel's OOM killer sends) or called `os._exit`.{guesses}"
        )
    return f"Nothing in the input says why.{guesses}"


@view
def _failures(facts: Facts) -> list[Death]:
    return [death for death in deaths(facts) if _is_failure(facts, death)]


def _is_failure(facts: Facts, death: Death) -> bool:
    if death.reported_by("job"):
        return True
    if death.exit_kind in ("intended", "memory-monitor", "constructor") or death.who.role == "driver":
        return False
    pasted = any(notice.pasted for notice in death.notices)
    if pasted and death.reported_by("caller"):
        return True
    if not (pasted or death.reported_by("caller", "raylet", "table")) or _during_shutdown(facts, death):
        return False
    if (pasted and death.reported_by("raylet")) or death.fields["intended"]:
        return pasted
    # These also happen whenever a job ends or a node is retired; they matter if somebody was waiting.
    return death.reported_by("caller") or (
        death.exit_kind not in ("owner", "sigterm", "idle-node") and not _node_was_retired(facts, death)
    )


def _node_was_retired(facts: Facts, death: Death) -> bool:
    node = nodes_by_id(facts).get(death.who.node_id)
    expected = death.fields["expected"] or (node and re.search("Expected|idle", node.state_message))
    return death.exit_kind == "node" and bool(expected)


def _during_shutdown(facts: Facts, death: Death) -> bool:
    if death.exit_kind == "node":
        return False
    host, time = death.who.host or host_of_node(facts, death.who.node_id), death.time
    early, late = _SHUTDOWN_SECONDS
    return any(
        time and hit.time and early <= time - hit.time <= late and host in (None, hit.member.host)
        for hit in optional(shutdowns, facts)
    )


def _with_nameless_joined(failures: list[Death]) -> list[Death]:
    """Attach each exception that names no process to a named death of the same kind, if there is one."""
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
