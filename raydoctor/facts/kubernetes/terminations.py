"""Containers that ended with an error, also in pods that KubeRay has since deleted."""

import re
from collections.abc import Iterator

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, optional, view
from raydoctor.facts.kubernetes.messages import Message, messages
from raydoctor.facts.kubernetes.objects import Objects, kubernetes_objects
from raydoctor.facts.kubernetes.pods import Container, ContainerRole, Pod, pod_named
from raydoctor.facts.kubernetes.resources import RayCluster
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import scan_for
from raydoctor.parsers.kubernetes.messages import Topic
from raydoctor.parsers.kubernetes.values import parse_time

OOM_KILLED = "OOMKilled"

# For a few lines of a status that were pasted without the rest.
_OOM_IN_TEXT = scan_for(
    OOM_KILLED, regex=r"""[Rr]eason\\?["']?[:=]\s*\\?["']?OOMKilled|OOMKilled \(exit code|^\s*OOMKilled\s*$"""
)


class Termination(Struct, kw_only=True):
    pod: Pod
    evidence: list[Evidence]
    # Empty where the input does not say which container it was.
    container: str = ""
    role: ContainerRole = ContainerRole.MAIN
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    memory_limit: str = ""
    restarts: int = 0
    time: float | None = None
    # Seconds from then until the input was collected or printed.
    age: float | None = None
    # The kubelet waits before it starts the container again.
    is_looping: bool = False
    is_running_again: bool = False
    was_deleted: bool = False
    # It is the container's last state, and not its current one.
    is_previous: bool = True

    @property
    def is_main(self) -> bool:
        return self.role is ContainerRole.MAIN

    @property
    def may_be_a_kill(self) -> bool:
        """True if the kubelet may have ended it. On SIGTERM, `ray start --block` exits with 1 or 0."""
        return self.exit_code in (None, 0, 1, 137, 143)


@view
def terminations(facts: Facts) -> list[Termination]:
    objects = kubernetes_objects(facts)
    found = [each for pod in objects.pods for container in pod.containers for each in _of(pod, container)]
    # An event and several of the operator's lines report one deletion. Not all of them say why.
    deletions = optional(lambda facts: messages(facts, Topic.POD_DELETED), facts)
    named = {each.pod.name for each in found}
    for message in sorted(deletions, key=lambda message: "ExitCode" not in message.parts):
        if message.parts["pod"] not in named:
            named.add(message.parts["pod"])
            found += _of_deleted_pod(message, objects)
    if not any(each.reason == OOM_KILLED for each in found) and any(m.is_log for m in facts.bundle.members):
        hits = [
            hit for hit in facts.hits(_OOM_IN_TEXT) if _is_loose(hit.line.text) and not objects.covers(hit)
        ]
        found += [
            Termination(pod=pod_named(""), reason=OOM_KILLED, evidence=[hit.cite()]) for hit in hits[:1]
        ]
    if not (found or objects.pods or objects.events):
        raise Absent("Kubernetes objects")
    for each in found:
        if facts.clock.now and each.time:
            each.age = facts.clock.now - each.time
    return found


def _is_loose(text: str) -> bool:
    return "Ray container terminated status" not in text


def _of(pod: Pod, container: Container) -> Iterator[Termination]:
    status = container.status
    is_looping = status.state.waiting is not None and status.state.waiting.reason == "CrashLoopBackOff"
    states = [state for state in (status.state.terminated, status.last_state.terminated) if state]
    if (
        container.role is ContainerRole.INIT
        and states[:1] == [status.state.terminated]
        and states[0].exit_code == 0
    ):
        return
    failures = [state for state in states if state.reason == OOM_KILLED or state.exit_code != 0 or is_looping]
    ended = min(failures, key=lambda state: state.reason != OOM_KILLED, default=None)
    if not (ended or is_looping):
        return
    found = Termination(
        pod=pod,
        evidence=[],
        container=container.name,
        role=container.role,
        memory_limit=container.spec.resources.limits.get("memory", ""),
        restarts=status.restart_count,
        # Between two waits, the container is briefly running or terminated.
        is_looping=is_looping or (status.restart_count >= 2 and status.state.terminated is not None),
        is_running_again=status.state.running is not None,
    )
    description = f"pod {pod.name}, container {container.name}: "
    if ended:
        found.reason, found.message, found.exit_code = ended.reason, ended.message, ended.exit_code
        found.time = parse_time(ended.finished_at)
        description += f"{ended.reason or 'terminated'}, exit code {ended.exit_code}, at {ended.finished_at}"
    found.evidence = [
        pod.cite(description if ended else f"{description}CrashLoopBackOff", found.reason, "Crash")
    ]
    found.is_previous = ended is not status.state.terminated
    yield found


def _of_deleted_pod(message: Message, objects: Objects) -> Iterator[Termination]:
    parts = message.parts
    exit_code = int(parts["ExitCode"]) if re.fullmatch(r"\d{1,4}", parts.get("ExitCode", "")) else None
    # A worker that the autoscaler stops exits with 0.
    if parts.get("Reason") != OOM_KILLED and (exit_code == 0 or parts.get("status") == "Succeeded"):
        return
    pod = pod_named(parts["pod"], message.name)
    pod.metadata.labels["ray.io/node-type"] = parts["role"]
    found = Termination(
        pod=pod,
        evidence=[message.evidence],
        reason=parts.get("Reason", ""),
        exit_code=exit_code,
        time=parse_time(parts.get("FinishedAt", "")) or message.time,
        age=message.age,
        was_deleted="will not delete" not in message.text,
    )
    if isinstance(cluster := objects.resource("RayCluster", message.name), RayCluster):
        workers = [g for g in cluster.spec.worker_group_specs if f"-{g.group_name.lower()}-" in pod.name]
        groups = [cluster.spec.head_group_spec] if parts["role"] == "head" else workers
        if group := max(groups, key=lambda group: len(group.group_name), default=None):
            pod.metadata.labels["ray.io/group"] = group.group_name
            found.container = group.ray_container.name
            found.memory_limit = group.ray_container.resources.limits.get("memory", "")
    yield found
