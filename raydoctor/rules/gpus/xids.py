"""gpu-fault, from the driver's Xid messages."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.gpus.devices import gpus_counted_by_ray
from raydoctor.facts.gpus.xids import Action, Xid, xids
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.processes.tables import processes
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.gpus.devices import DRAIN, HARDWARE

_CONTAINED_MEMORY_ERROR = 94


@check("gpu-fault")
def xid_messages(facts: Facts) -> Iterator[Observation]:
    for xid in xids(facts):
        is_about_gpu = xid.action in (Action.DRAIN_NODE, Action.WATCH) or xid.code == _CONTAINED_MEMORY_ERROR
        if (xid.ray_process or is_about_gpu) and _concerns_ray(facts, xid):
            yield _observation(facts, xid)


def _observation(facts: Facts, xid: Xid) -> Observation:
    device, name = ("NVSwitch", "SXid") if xid.is_switch else ("GPU", "Xid")
    hit, gpu, fault = xid.hit, f"{device} {xid.bus_id}", f"{xid.meaning} ({name} {xid.code})"
    severity: Severity = "error"
    match xid.action:
        case Action.FIX_CODE:
            key, title = "", f"A GPU kernel of `{xid.ray_process}` faulted: {fault}"
            summary = (
                f"The driver ended that process's work on {gpu}. "
                "This is usually a bug in the job's GPU code, and the node can stay in use."
            )
            remedy = ""
        case Action.RESTART_PROCESS:
            victim = f"`{xid.ray_process}`" if xid.ray_process else "a process"
            severity = "error" if xid.ray_process else "warning"
            key, title = "contained", f"{gpu} ended the work of {victim}: {fault}"
            summary = "The error affected only that process. The GPU can still be used."
            remedy = "Restart the process. If the error repeats on this GPU, drain the node and report it."
        case Action.WATCH:
            severity, key, title = "warning", "wear", f"{gpu} is wearing out: {fault}"
            summary = "The GPU still works, and no work was lost."
            remedy = "Send the output of `nvidia-bug-report.sh` to whoever maintains the node."
        case Action.DRAIN_NODE:
            key, title = HARDWARE, f"{gpu} has a hardware fault: {fault}"
            summary = "The driver reported a failure of the device itself, not of the job's code."
            remedy = DRAIN
    return Observation(
        severity=severity,
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=[hit.cite()],
        key=key,
        subjects=subjects(("host", hit.member.host)),
        count=hit.count,
        times=hit.times,
    )


def _concerns_ray(facts: Facts, xid: Xid) -> bool:
    """Return False for a message about another tenant's GPU, or one from before Ray started."""
    hit, host = xid.hit, xid.hit.member.host
    if hit.member.is_pasted:
        return True
    starts = [p.started for p in optional(processes, facts) if p.host == host and p.role == "raylet"]
    started = min((facts.clock.from_epoch(host, start) for start in starts if start), default=None)
    if hit.last_time and started and hit.last_time < started:
        return False
    if xid.is_switch:
        return gpus_counted_by_ray(facts, host) > 0
    visible = [
        gpu.bus_id.lower() for each in optional(hosts, facts) if each.name == host for gpu in each.gpus
    ]
    if any(xid.bus_id.lower() in bus_id for bus_id in visible) or (xid.ray_process and not visible):
        return True
    # A GPU that has fallen off the bus is no longer listed, though Ray still counts it.
    return gpus_counted_by_ray(facts, host) > len(visible)
