"""gpu-fault, from the driver's ECC counters and its Xid messages in the kernel's log."""

import re
from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.state.tables import host_label, host_of_node, nodes
from raydoctor.logs.model import Hit, scan_for
from raydoctor.phrases import plural
from raydoctor.rules.base import Observation, check, subjects

_XID = scan_for("NVRM: Xid", regex=r"Xid \((?:PCI:)?(?P<bus>[\da-fA-F:]+)[^)]*\): (?P<code>\d+),")
_RAY_PROCESS = re.compile(r"name=(ray::[^,\s]*)")
_HARDWARE_FAULTS = {
    "48": "an uncorrectable ECC error",
    "62": "its micro-controller halted",
    "64": "faulty memory could not be remapped",
    "74": "an NVLink error",
    "79": "it fell off the bus",
    "94": "a contained memory error",
    "95": "an uncontained memory error",
    "119": "its system processor timed out",
    "120": "its system processor failed",
    "140": "an unrecovered ECC error",
}
_CODE_FAULTS = {"13": "a graphics engine exception", "31": "a memory page fault", "43": "a channel reset"}
_REPLACE = "Take the node out of the cluster, read `nvidia-smi -q`, and reset or replace the GPU."


@check("gpu-fault")
def ecc_errors(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        for gpu in host.gpus:
            if gpu.uncorrected_ecc_errors:
                label = host_label(facts, host.name) or host.name
                errors = plural(gpu.uncorrected_ecc_errors, "uncorrected ECC error")
                yield Observation(
                    severity="warning",
                    title=f"GPU {gpu.index} of {label} has {errors}",
                    summary="Its memory has corrupted data, and work that runs on it is likely to fail.",
                    remedy=_REPLACE,
                    evidence=[host.cite(f"GPU {gpu.index} ({gpu.name}, {gpu.bus_id}): {errors}")],
                    key="hardware",
                    subjects=subjects(("host", host.name)),
                    nodes=[label],
                    last_seen=facts.clock.now,
                    ongoing=True,
                )


@check("gpu-fault")
def xid_messages(facts: Facts) -> Iterator[Observation]:
    for hit in facts.hits(_XID):
        code, gpu = hit.groups["code"], f"GPU {hit.groups['bus']}"
        process = _RAY_PROCESS.search(hit.line.text)
        if code in _HARDWARE_FAULTS and (process or _concerns_ray(facts, hit)):
            title = f"{gpu} has a hardware fault: {_HARDWARE_FAULTS[code]} (Xid {code})"
            summary = "The driver reported a failure of the device itself, not of the job's code."
            key, remedy = "hardware", _REPLACE
        elif code in _CODE_FAULTS and process:
            title = f"A GPU kernel of `{process[1]}` faulted: {_CODE_FAULTS[code]} (Xid {code})"
            summary = f"The driver ended that process's work on {gpu}. This is usually a bug in the kernel."
            key, remedy = "", ""
        else:
            continue
        label = host_label(facts, hit.member.host)
        yield Observation(
            severity="error",
            title=title,
            summary=summary,
            remedy=remedy,
            evidence=[hit.cite()],
            key=key,
            subjects=subjects(("host", hit.member.host)),
            nodes=[label] if label else [],
            count=hit.count,
            first_seen=hit.time,
            last_seen=hit.last_time,
        )


def _concerns_ray(facts: Facts, hit: Hit) -> bool:
    """The kernel's log is the whole machine's, and goes back to before Ray started."""
    if hit.member.is_pasted:
        return True
    host = hit.member.host
    starts = [p.started for p in optional(processes, facts) if p.host == host and p.role == "raylet"]
    started = min((facts.clock.from_epoch(host, start) for start in starts if start), default=None)
    if hit.last_time and started and hit.last_time < started:
        return False
    bus = hit.groups["bus"].lower()
    visible = [
        gpu.bus_id.lower() for entry in optional(hosts, facts) if entry.name == host for gpu in entry.gpus
    ]
    if any(bus in bus_id for bus_id in visible):
        return True
    # A GPU that has fallen off the bus is no longer listed, though Ray still counts it.
    counted = sum(
        node.resources_total.get("GPU", 0)
        for node in optional(nodes, facts)
        if node.alive and host_of_node(facts, node.node_id) == host
    )
    return counted > len(visible)
