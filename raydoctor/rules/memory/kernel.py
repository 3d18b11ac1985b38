"""oom-kernel, from the kernel's log and from the count of kills in Ray's control group."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.cluster import host_label
from raydoctor.facts.crashes import crashes
from raydoctor.facts.deaths import Death, deaths
from raydoctor.facts.hosts import hosts
from raydoctor.facts.identity import Who, role_named
from raydoctor.facts.kernel import KernelKill, kernel_kills
from raydoctor.phrases import plural, size
from raydoctor.rules.base import Observation, check, subjects, subjects_of_process
from raydoctor.rules.crashes.wording import described, identity, kind_of, places

# Ray notices a killed worker at once, but the kernel's clock drifts from the wall clock.
_DRIFT_SECONDS = 60


@check("oom-kernel")
def killed_processes(facts: Facts) -> Iterator[Observation]:
    for kill in kernel_kills(facts):
        who = _rays_process(facts, kill)
        # Whoever pastes a kill of Python suspects that it was Ray's; any other program is none of ours.
        if who or (kill.hit.member.is_pasted and kill.name.startswith(("python", "pt_"))):
            yield _observe_kill(facts, kill, who)


def _rays_process(facts: Facts, kill: KernelKill) -> Who | None:
    host = next((host for host in optional(hosts, facts) if host.name == kill.hit.member.host), None)
    contained = host is not None and host.root_pid_namespace is False
    if host and contained and host.cgroup.oom_kills == 0:
        return None
    role = role_named(kill.name)
    for death in _vanished(facts, kill.hit.member.host or ""):
        same_pid = death.who.pid == kill.pid and not contained
        same_name = bool(death.who.name) and f"ray::{death.who.name}"[:15].startswith(
            kill.name.partition(".")[0]
        )
        near = not (death.time and kill.hit.time) or abs(death.time - kill.hit.time) <= _DRIFT_SECONDS
        if (same_pid and (near or role)) or (
            role == "worker" and same_name and near and (contained or not host)
        ):
            return death.who
    if role is None:
        return None
    # Only outside a container is the kernel's pid the one that Ray logs.
    pid = kill.pid if host and host.root_pid_namespace else 0
    return Who(role=role, pid=pid, host=kill.hit.member.host or "")


def _observe_kill(facts: Facts, kill: KernelKill, who: Who | None) -> Observation:
    hit = kill.hit
    known = who or Who(host=hit.member.host or "")
    victim = kind_of(known) if known.name or known.role not in ("worker", None) else kill.name
    full = {
        True: "Its control group reached its memory limit",
        False: "The machine ran out of memory",
        None: "Memory ran out",
    }
    limit = f" of {size(kill.limit)}" if kill.in_cgroup and kill.limit else ""
    held = f", which held {size(kill.resident)}" if kill.resident else ""
    if known.name:
        note = f" That was {described(facts, known)}."
    else:
        note = "" if who else " Nothing in the input shows whether that process was Ray's."
    return Observation(
        severity="error" if who else "warning",
        title=f"The kernel killed {victim} for lack of memory",
        summary=(
            f"{full[kill.in_cgroup]}{limit}, and the OOM killer ended `{kill.name}` (pid"
            f" {kill.pid}){held}.{note}"
        ),
        remedy="",
        evidence=kill.evidence,
        key=known.role or "",
        subjects=subjects_of_process(known),
        nodes=places(facts, known),
        first_seen=hit.time,
        last_seen=hit.last_time,
        struck=known.role,
        details={"process": kill.name, "resident_bytes": kill.resident, **identity(known)},
    )


def _vanished(facts: Facts, host: str) -> list[Death]:
    """Processes on the host that went without a word or a trace, as SIGKILL leaves them."""
    crashed = {crash.who.worker_id for crash in optional(crashes, facts)} - {""}
    return [
        death
        for death in optional(deaths, facts)
        if death.manner == "vanished" and death.who.host in ("", host) and death.who.worker_id not in crashed
    ]


@check("oom-kernel")
def counted_kills(facts: Facts) -> Iterator[Observation]:
    """Containers can rarely read the kernel's log, but their control group counts its kills."""
    logged = {kill.hit.member.host for kill in optional(kernel_kills, facts) if _rays_process(facts, kill)}
    for host in hosts(facts):
        kills, limit = host.cgroup.oom_kills, host.cgroup.memory_limit
        suspects = [d for d in _vanished(facts, host.name) if d.told_by("caller", "job", "raylet", "table")]
        # Without a limit, the group may be a whole login session that is older than Ray.
        if not (kills and limit) or host.name in logged:
            continue
        label = host_label(facts, host.name) or host.name
        explains = 0 < len(suspects) <= kills
        inference = (
            f" {plural(len(suspects), 'worker')} vanished there without a trace, so those were probably the"
            " victims."
        )
        yield Observation(
            severity="warning" if suspects else "info",
            title="The kernel has killed processes in Ray's control group for lack of memory",
            summary=(
                f"On {label}, the group has a limit of {size(limit)} and counts {plural(kills, 'OOM kill')}. "
                f"The count does not say whom or when.{inference if explains else ''}"
            ),
            remedy="",
            evidence=[host.cite(f"cgroup: oom_kills {kills}, memory_limit {limit}")],
            key="counted",
            subjects=subjects(
                ("host", host.name), *(("worker", d.who.worker_id) for d in suspects if explains)
            ),
            nodes=[label],
            count=kills,
        )
