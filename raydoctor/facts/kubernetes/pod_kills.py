"""Pods that were OOMKilled or evicted, from collected objects or from any form of pasted `kubectl` output."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.records import Record, read_rows
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.phrases import shorten

Cause = Literal["oom", "memory-eviction", "disk-eviction"]

_EVICTIONS: tuple[tuple[Cause, str], ...] = (
    ("memory-eviction", r"low on resource: \[?(?:memory|Memory)|had condition: \[MemoryPressure"),
    (
        "disk-eviction",
        r"low on resource: \[?(?:ephemeral|inodes|Disk)|had condition: \[DiskPressure"
        r"|ephemeral local storage usage exceeds|exceeded its local ephemeral|Usage of EmptyDir volume",
    ),
)
_OOM_KILLED = scan_for(
    "OOMKilled",
    regex=r"""[Rr]eason\\?["']?[:=]\s*\\?["']?OOMKilled|(?<![\w.-])(?P<pod>[a-z0-9][\w.-]{0,250})\s+\d+/\d+\s+(?:Init:)?OOMKilled"""
    r"|OOMKilled \(exit code|^\s*OOMKilled\s*$",
    before=400,
    after=40,
)
_EVICTED = scan_for(
    *(
        "low on resource: ",
        "had condition: [",
        "ephemeral local storage usage",
        "its local ephemeral",
        "Usage of EmptyDir",
    ),
    regex=r"(?P<message>(?:The node|Pod ephemeral|Container \S+ exceeded|Usage of EmptyDir).{0,300})",
    before=400,
)


class _Termination(Struct, rename="camel"):
    reason: str = ""
    finished_at: str = ""


class _State(Struct):
    terminated: _Termination = field(default_factory=_Termination)


class _ContainerStatus(Struct, rename="camel"):
    name: str = ""
    restart_count: int = 0
    state: _State = field(default_factory=_State)
    last_state: _State = field(default_factory=_State)


class _Status(Struct, rename="camel"):
    reason: str = ""
    message: str = ""
    pod_ip: str = field(default="", name="podIP")
    container_statuses: list[_ContainerStatus] = []


class _Resources(Struct):
    limits: dict[str, str | float] = {}


class _Named(Struct):
    name: str = ""
    resources: _Resources = field(default_factory=_Resources)


class _Spec(Struct):
    containers: list[_Named] = []


class _Pod(Record):
    metadata: _Named = field(default_factory=_Named)
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


@dataclass(kw_only=True)
class PodEnding:
    cause: Cause
    evidence: list[Evidence]
    pod: str = ""
    container: str = ""
    address: str = ""
    memory_limit: str = ""
    restarts: int = 0
    message: str = ""
    time: float | None = None


@view
def pod_endings(facts: Facts) -> list[PodEnding]:
    try:
        pods = read_rows(facts, "kubernetes/pods.json", _Pod)
    except Missing:
        return _from_text(facts)
    collected = [ending for pod in pods for ending in _from_object(pod)]
    return collected or optional(_from_text, facts)


def _from_object(pod: _Pod) -> Iterator[PodEnding]:
    name, status = pod.metadata.name, pod.status
    if status.reason == "Evicted" and (cause := _eviction(status.message)):
        cited = pod.cite(f"pod {name} Evicted: {status.message}")
        message = shorten(status.message.strip(), 300)
        yield PodEnding(cause=cause, evidence=[cited], pod=name, address=status.pod_ip, message=message)
    limits = {
        container.name: container.resources.limits.get("memory", "") for container in pod.spec.containers
    }
    for container in status.container_statuses:
        endings = (container.state.terminated, container.last_state.terminated)
        if killed := next((ending for ending in endings if ending.reason == "OOMKilled"), None):
            yield PodEnding(
                cause="oom",
                evidence=[
                    pod.cite(f"pod {name}, container {container.name}: OOMKilled at {killed.finished_at}")
                ],
                pod=name,
                container=container.name,
                address=status.pod_ip,
                memory_limit=str(limits.get(container.name, "")),
                restarts=container.restart_count,
                time=_seconds(killed.finished_at),
            )


def _eviction(message: str) -> Cause | None:
    return next((cause for cause, regex in _EVICTIONS if re.search(regex, message)), None)


def _seconds(stamp: str) -> float | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()
    return None


def _from_text(facts: Facts) -> list[PodEnding]:
    found = [_killed(hit) for hit in facts.hits(_OOM_KILLED)]
    for hit in facts.hits(_EVICTED):
        if cause := _eviction(hit.line.text):
            message = hit.groups["message"].rstrip(" \"',")
            found.append(PodEnding(cause=cause, evidence=[hit.cite()], pod=_pod_name(hit), message=message))
    # A pod's present and last state, or its row in a watched list, tell of it again.
    distinct: dict[tuple[str, str], PodEnding] = {}
    for ending in found:
        distinct.setdefault((ending.cause, ending.pod), ending)
    return list(distinct.values())


def _killed(hit: Hit) -> PodEnding:
    if "pod" in hit.groups:
        return PodEnding(cause="oom", evidence=[hit.cite()], pod=hit.groups["pod"])
    above, below = ("\n".join(line.text for line in lines) for lines in (hit.before, hit.after))
    # `describe` puts a container's name above its state and its limits below; YAML does the opposite.
    described = "Reason:" in hit.line.text
    containers = re.findall(r"^ *([\w-]+):\n +Container ID:", above, re.M) if described else []
    limits = re.findall(
        r"[Ll]imits:\n(?: +[\w./-]+: +\S+\n){0,4}? +memory: +\"?(\w+)", below if described else above
    )
    restarts = re.search(r"(?:Restart Count|restartCount\"?): +(\d{1,6})", below)
    name = re.search(r"^[ -]*\"?name\"?: \"?([\w-]+)", below, re.M) if not described else None
    return PodEnding(
        cause="oom",
        evidence=[hit.cite()],
        pod=_pod_name(hit),
        container=containers[-1] if containers else name[1] if name else "",
        memory_limit=limits[0] if limits and (described or len(set(limits)) == 1) else "",
        restarts=int(restarts[1]) if restarts else 0,
    )


def _pod_name(hit: Hit) -> str:
    if event := re.search(r"\bpod/([\w.-]+)", hit.line.text):
        return event[1]
    above = "\n".join(line.text for line in hit.before)
    names = re.findall(r"^(?:Name: +| {2,4}name: )([a-z0-9][\w.-]*)\n *[Nn]amespace:", above, re.M)
    return str(names[-1]) if names else ""
