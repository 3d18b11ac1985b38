"""oom-kernel, from the kernel's log and from the count of kills in Ray's control group."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.failures.check_failures import failed_checks
from raydoctor.facts.failures.crashes import crashes
from raydoctor.facts.failures.deaths import Death, deaths
from raydoctor.facts.failures.oom_kills import kernel_kills
from raydoctor.facts.hosts.figures import host_named, hosts
from raydoctor.facts.processes.identity import ProcessIdentity, role_named
from raydoctor.facts.state.tables import host_label
from raydoctor.parsers.failures.kernel_oom import KernelKill
from raydoctor.phrases import plural, size
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.crashes.descriptions import about_process, described, kind_of
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.memory.growth import describe_growth
from raydoctor.rules.signatures import Match

# Ray notices a killed worker at once, but the kernel's clock drifts from the wall clock.
_DRIFT_SECONDS = 60
_HEAD_REMEDY = (
    "Give the head node more memory, and keep tasks off it with `--num-cpus=0`. If it fills up over days, "
    "`raydoctor watch` shows which process grows."
)


@check("oom-kernel")
def killed_processes(facts: Facts) -> Iterator[Observation]:
    for kill in kernel_kills(facts):
        who = _rays_process(facts, kill)
        # Whoever pastes a kill of Python suspects that it was Ray's; other programs are not reported.
        if who or (kill.hit.member.is_pasted and kill.name.startswith(("python", "pt_", "ray", "VLLM"))):
            yield _observe_kill(facts, kill, who)


def _rays_process(facts: Facts, kill: KernelKill) -> ProcessIdentity | None:
    """Return the Ray process that was killed, or None if nothing ties it to this cluster."""
    name = kill.hit.member.host or ""
    host = host_named(facts, name)
    # In a container, the kernel's pids are not the ones that Ray logs, and its log covers other containers.
    own_pids = host.root_pid_namespace if host else None
    if host and own_pids is False and host.cgroup.oom_kills == 0:
        return None
    role, vanished = role_named(kill.name), _vanished(facts).get(name, [])
    near = [death for death in vanished if _gap(death, kill) <= _DRIFT_SECONDS]
    same = [d for d in (vanished if role else near) if d.who.pid == kill.pid and own_pids is not False]
    if role == "worker" and not own_pids:
        title = kill.name.partition(".")[0]
        same = same or [
            d for d in near if d.who.name and f"ray::{d.who.name}".partition(".")[0][:15] == title
        ]
    if same:
        return min(same, key=lambda death: _gap(death, kill)).who
    return ProcessIdentity(role=role, pid=kill.pid if own_pids else 0, host=name) if role else None


def _gap(death: Death, kill: KernelKill) -> float:
    return abs(death.time - kill.hit.time) if death.time and kill.hit.time else 0


@ignore_match_if("oom-kernel")
def _victim_is_known(facts: Facts, match: Match) -> bool:
    return "invoked oom-killer" in match.hit.line.text and bool(kernel_kills(facts))


def _observe_kill(facts: Facts, kill: KernelKill, who: ProcessIdentity | None) -> Observation:
    hit = kill.hit
    known = who or ProcessIdentity(host=hit.member.host or "")
    victim = kind_of(known) if known.name or known.role not in ("worker", None) else kill.name
    full = {
        True: "Its control group reached its memory limit",
        False: "The machine ran out of memory",
        None: "Memory ran out",
    }
    limit = f" of {size(kill.limit)}" if kill.in_cgroup and kill.limit else ""
    held = f", which held {size(kill.resident)}" if kill.resident else ""
    grew = describe_growth(facts, known, hit.time)
    if known.name:
        note = f" That was {described(facts, known)}."
    else:
        note = "" if who else " Nothing in the input shows whether that process was Ray's."
    observation = Observation(
        severity="error" if who else "warning",
        title=f"The kernel killed {victim} for lack of memory" + (f", after it {grew}" if grew else ""),
        summary=(
            f"{full[kill.in_cgroup]}{limit}, and the OOM killer ended `{kill.name}` (pid"
            f" {kill.pid}){held}.{note}"
        ),
        remedy=_HEAD_REMEDY if known.role in ("gcs", "dashboard") else "",
        knows_fix=known.role in ("gcs", "dashboard"),
        evidence=kill.evidence,
        key=known.role or "",
        struck=known.role,
        details={"process": kill.name, "resident_bytes": kill.resident},
    )
    return about_process(facts, known, hit.time, observation)


@view
def _vanished(facts: Facts) -> dict[str, list[Death]]:
    """Return, by host, the processes that ended without a message or a trace, as after SIGKILL."""
    traced = [c.who for c in optional(crashes, facts)] + [c.who for c in optional(failed_checks, facts)]
    crashed = {who.worker_id for who in traced} - {""}
    by_host: dict[str, list[Death]] = {}
    for death in optional(deaths, facts):
        if death.exit_kind == "vanished" and death.who.worker_id not in crashed:
            by_host.setdefault(death.who.host, []).append(death)
    return by_host


@check("oom-kernel")
def counted_kills(facts: Facts) -> Iterator[Observation]:
    """Report the cgroup's count of OOM kills. A container can rarely read the kernel's log."""
    logged = {kill.hit.member.host for kill in optional(kernel_kills, facts) if _rays_process(facts, kill)}
    for host in hosts(facts):
        kills, limit = host.cgroup.oom_kills, host.cgroup.memory_limit
        suspects = [
            d
            for d in _vanished(facts).get(host.name, [])
            if d.reported_by("caller", "job", "raylet", "table")
        ]
        # Without a limit, the group may be a whole login session that is older than Ray.
        if not (kills and limit) or host.name in logged:
            continue
        label = host_label(facts, host.name)
        explains = 0 < len(suspects) <= kills
        inference = (
            f" {plural(len(suspects), 'worker')} ended there without a crash trace, so those were probably "
            f"the"
            " victims."
        )
        yield Observation(
            severity="warning" if suspects else "info",
            title="The kernel has killed processes in Ray's control group for lack of memory",
            summary=(
                f"On {label}, the group has a limit of {size(limit)} and counts {plural(kills, 'OOM kill')}. "
                f"The count does not say which processes, or when.{inference if explains else ''}"
            ),
            evidence=[host.cite(f"cgroup: oom_kills {kills}, memory_limit {limit}")],
            key="counted",
            subjects=subjects(
                ("host", host.name), *(("worker", d.who.worker_id) for d in suspects if explains)
            ),
            count=kills,
        )
