"""Containers and pods that crashed, or that Kubernetes killed, evicted or preempted."""

import re
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.kubernetes.container_logs import last_error
from raydoctor.facts.kubernetes.messages import Message, messages
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.facts.kubernetes.pods import ContainerRole, Pod, PodRole, pod_named
from raydoctor.facts.kubernetes.terminations import OOM_KILLED, Termination, terminations
from raydoctor.parsers.kubernetes.messages import Topic
from raydoctor.phrases import capitalized, duration, plural
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.kubernetes.checks import kuberay_check
from raydoctor.rules.kubernetes.wording import (
    error_in,
    main_process,
    name_pods,
    pod_subjects,
    quoted,
    severity_by_age,
    with_reason,
)

_REMOVALS = (Topic.MEMORY_EVICTION, Topic.DISK_EVICTION, Topic.PREEMPTION, Topic.EVICTION)
# KubeRay's default liveness probe allows 10 minutes, so a pod that is not ready for less may be starting.
_NOT_READY_SECONDS = 10 * 60
_EXIT_CODES = {
    0: "Its command ended, but it must keep running: `ray start` needs `--block`.",
    126: "That code means that its command is not executable.",
    127: "That code means that its command was not found in the image.",
    134: "That code means SIGABRT.",
    137: "That code means SIGKILL.",
    139: "That code means SIGSEGV.",
    143: "That code means SIGTERM.",
}


@check("oom-kernel")
def containers_out_of_memory(facts: Facts) -> Iterator[Observation]:
    for ended in terminations(facts):
        if ended.reason != OOM_KILLED:
            continue
        limit = f" of {ended.memory_limit}" if ended.memory_limit else ""
        pod = f"pod {ended.pod.name}" if ended.pod.name else "a pod"
        container = f"container `{ended.container}`" if ended.container else "a container"
        summary = (
            f"The kernel killed {container} of {pod} at its memory limit{limit}, or when the node ran out of "
            "memory. Its own log does not show this."
        )
        title = f"{capitalized(_name_container(ended))} was OOMKilled"
        yield _observe_termination(facts, ended, title, summary, _memory_remedy(ended), "oom")


def _memory_remedy(ended: Termination) -> str:
    if ended.container == "autoscaler":
        return "Raise `autoscalerOptions.resources.limits.memory` in the RayCluster's spec."
    if ended.role is not ContainerRole.MAIN or ended.pod.role in (PodRole.OPERATOR, PodRole.SUBMITTER):
        name = f"container `{ended.container}`" if ended.container else "that container"
        return (
            f"Raise `resources.limits.memory` of {name}. The limit of the Ray container is separate from it."
        )
    if ended.pod.role is PodRole.HEAD:
        return (
            'Raise the head\'s `resources.limits.memory`, and keep tasks off it with `num-cpus: "0"` in its '
            "`rayStartParams`. The GCS, the dashboard, job drivers and the object store all count against it."
        )
    return ""


@kuberay_check("pod-crash-loop")
def ray_containers_in_a_crash_loop(facts: Facts) -> Iterator[Observation]:
    return (observation for ended, observation in _crashes(facts) if _keeps_ray_down(ended))


@kuberay_check("container-crashed")
def other_crashed_containers(facts: Facts) -> Iterator[Observation]:
    return (observation for ended, observation in _crashes(facts) if not _keeps_ray_down(ended))


def _keeps_ray_down(ended: Termination) -> bool:
    is_node = ended.pod.role in (PodRole.HEAD, PodRole.WORKER)
    return ended.is_looping and is_node and ended.role is not ContainerRole.SIDECAR


@view
def _crashes(facts: Facts) -> list[tuple[Termination, Observation]]:
    found = []
    objects = kubernetes_objects(facts)
    killed = {m.name for m in optional(lambda facts: messages(facts, Topic.PROBE_KILL, *_REMOVALS), facts)}
    for ended in terminations(facts):
        pod = ended.pod
        # A submitter passes on its job's failure. `rayjob-failed` reports both.
        is_submitter = pod.role is PodRole.SUBMITTER or ended.container == "ray-job-submitter"
        was_killed = pod.metadata.deletion_timestamp or (pod.name in killed and ended.may_be_a_kill)
        if ended.reason == OOM_KILLED or was_killed or (is_submitter and objects.job_of(pod.name)):
            continue
        error, cited = last_error(facts, ended) or (error_in(ended.message), None)
        summary = (
            "It ended with an error."
            if ended.exit_code is None
            else f"It exited with code {ended.exit_code}."
        )
        if error:
            summary += f" Its last error is {quoted(error)}."
        elif ended.exit_code in _EXIT_CODES and (ended.exit_code or ended.role is ContainerRole.MAIN):
            summary += f" {_EXIT_CODES[ended.exit_code]}"
        title = f"{capitalized(_name_container(ended))} {'keeps crashing' if ended.is_looping else 'crashed'}"
        remedy = (
            f"Fix the error at the end of `kubectl logs -p {pod.name or 'POD'} -c "
            f"{ended.container or 'CONTAINER'}`. To keep Ray's own logs across restarts, mount a volume at "
            "`/tmp/ray`."
        )
        key = f"crash {pod.role.value} {ended.exit_code}"
        observation = _observe_termination(facts, ended, with_reason(title, error), summary, remedy, key)
        observation.evidence += [cited] if cited else []
        if ended.was_deleted:
            observation.remedy = (
                "The pod's log was deleted with it. Look it up in your log storage, or follow the next pod "
                "with `kubectl logs -f`. `raydoctor watch` records a cluster until its next failure."
            )
        # A worker often exits once or twice while its head is starting.
        if ended.is_running_again and pod.role is not PodRole.HEAD and ended.restarts < 3:
            observation.severity = "warning"
        found.append((ended, observation))
    return found


def _name_container(ended: Termination) -> str:
    pod = name_pods([ended.pod])
    if ended.role is ContainerRole.MAIN:
        return pod
    article, kind = ("an", "init container") if ended.role is ContainerRole.INIT else ("a", "sidecar")
    return f"{kind} {ended.container} of {pod}" if ended.container else f"{article} {kind} of {pod}"


def _observe_termination(
    facts: Facts, ended: Termination, title: str, summary: str, remedy: str, key: str
) -> Observation:
    pod, is_sidecar = ended.pod, ended.role is ContainerRole.SIDECAR
    has_recovered = ended.is_running_again or ended.was_deleted
    severity = severity_by_age(ended.age) if has_recovered else "error"
    if ended.restarts:
        summary += f" It has restarted {plural(ended.restarts, 'time')}."
    if ended.was_deleted:
        summary += " KubeRay has deleted the pod."
    if severity == "warning" and ended.age:
        summary += f" That was {duration(ended.age)} ago."
    if is_sidecar and pod.is_running:
        summary += " The Ray container kept running."
        severity = "error" if ended.container == "autoscaler" and ended.is_looping else "warning"
    return Observation(
        severity=severity,
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=list(ended.evidence),
        key=key if ended.role is ContainerRole.MAIN else f"{key} {ended.container}",
        # A sidecar is a place of its own, so that its end does not explain failures in the Ray container.
        subjects=subjects(("host", f"{pod.name}/{ended.container}"))
        if is_sidecar
        else pod_subjects(facts, pod),
        nodes=_nodes(pod),
        times=[ended.time],
        ongoing=ended.is_looping,
        struck=None if is_sidecar else main_process([pod]),
        details={"pod": pod.name, "container": ended.container, "exit_code": ended.exit_code},
    )


@check("node-dead")
def probe_kills(facts: Facts) -> Iterator[Observation]:
    failures = _by_pod(messages(facts, Topic.PROBE_FAILED))
    for name, (kill, *_) in _by_pod(messages(facts, Topic.PROBE_KILL)).items():
        probe, pod = kill.parts["probe"], _pod_of(kill)
        if not pod.name and not re.search("ray|head|worker", kill.parts["container"]):
            continue
        failed = [each for each in failures.get(name, []) if each.parts["probe"].lower() == probe]
        summary = (
            f"The kubelet killed container `{kill.parts['container']}` because its {probe} probe kept failing"
        )
        summary += f": {quoted(failed[0].detail)}." if failed and failed[0].detail else "."
        title = f"{capitalized(name_pods([pod]))} was killed by its {probe} probe"
        observation = _observe_messages(facts, [kill, *failed[:1]], severity_by_age(kill.age), title, summary)
        observation.key, observation.count = f"{probe} probe", kill.count
        observation.remedy = (
            "The probe asks the dashboard agent about the raylet, and on the head also about the GCS. Read "
            "`dashboard_agent.log` and `raylet.out` of the pod. If Ray was only busy, raise the "
            "container's CPU limit, or the probe's `timeoutSeconds` and `failureThreshold`."
        )
        if pod.main and pod.main.name not in ("", kill.parts["container"]):
            observation.severity, observation.struck = "warning", None
        yield observation


@kuberay_check("pod-not-ready")
def pods_not_ready(facts: Facts) -> Iterator[Observation]:
    killed = {message.name for message in messages(facts, Topic.PROBE_KILL)}
    for name, failures in _by_pod(messages(facts, Topic.PROBE_FAILED)).items():
        failed, lasted = failures[0], max(each.seconds_repeated for each in failures)
        pod = _pod_of(failed)
        is_ready = pod.main is not None and pod.main.status.ready is not False
        is_current = (failed.age or 0) < _NOT_READY_SECONDS and (
            pod.is_running or not kubernetes_objects(facts).pods
        )
        if is_current and not is_ready and lasted >= _NOT_READY_SECONDS and name not in killed:
            summary = f"Its {failed.parts['probe'].lower()} probe has failed for {duration(lasted)}"
            summary += f": {quoted(failed.detail)}." if failed.detail else "."
            title = f"{capitalized(name_pods([pod]))} is not ready"
            observation = _observe_messages(facts, [failed], "warning", title, summary)
            observation.ongoing, observation.struck = True, None
            yield observation


@check("oom-kernel")
def evicted_for_memory(facts: Facts) -> Iterator[Observation]:
    remedy = "Set the pod's memory request equal to its limit, so that the node is not overcommitted."
    return _removed(facts, Topic.MEMORY_EVICTION, "was evicted for lack of memory", "memory-eviction", remedy)


@check("disk-full")
def evicted_for_disk_space(facts: Facts) -> Iterator[Observation]:
    remedy = (
        "Ray's logs, spilled objects and runtime environments count as the pod's ephemeral storage. Mount a "
        "larger volume at `/tmp/ray`, or raise the pod's `ephemeral-storage` request and limit."
    )
    return _removed(facts, Topic.DISK_EVICTION, "was evicted for lack of disk space", "disk-eviction", remedy)


@check("node-preempted")
def preempted_or_evicted(facts: Facts) -> Iterator[Observation]:
    remedy = (
        "Give Ray's pods a higher `priorityClassName`, the head first, or add capacity for both workloads."
    )
    yield from _removed(
        facts, Topic.PREEMPTION, "was preempted by a workload of higher priority", "preempted", remedy
    )
    remedy = (
        "Its node was drained or shut down. Keep the head off spot instances. Protect Ray's pods with a "
        "PodDisruptionBudget, or with the annotation `safe-to-evict` of the cluster autoscaler or "
        "`do-not-disrupt` of Karpenter."
    )
    yield from _removed(facts, Topic.EVICTION, "was evicted", "evicted", remedy)


def _removed(facts: Facts, topic: Topic, happened: str, key: str, remedy: str) -> Iterator[Observation]:
    for found in _by_pod(messages(facts, *_REMOVALS)).values():
        # A pod's status, its conditions and its events report one removal, in more or less detail.
        lead = min(found, key=lambda message: (_REMOVALS.index(message.topic), not message.text))
        if lead.topic is topic:
            who = (
                capitalized(name_pods([lead.pod]))
                if lead.pod
                else f"Workload {lead.name}"
                if lead.name
                else "A pod"
            )
            summary = f"Kubernetes says: {quoted(lead.text or lead.reason)}."
            ages = [message.age for message in found if message.age is not None]
            severity = severity_by_age(min(ages, default=None))
            observation = _observe_messages(facts, [lead, *found], severity, f"{who} {happened}", summary)
            observation.key, observation.remedy = key, remedy
            yield observation


def _by_pod(found: list[Message]) -> dict[str, list[Message]]:
    """Group messages by their object, the newest first."""
    by_pod = defaultdict(list)
    for message in sorted(found, key=lambda message: message.order, reverse=True):
        by_pod[message.name].append(message)
    return by_pod


def _pod_of(message: Message) -> Pod:
    return message.pod or pod_named("")


def _nodes(pod: Pod) -> list[str]:
    return [name for name in (pod.status.pod_ip or pod.name,) if name]


def _observe_messages(
    facts: Facts, found: list[Message], severity: Severity, title: str, summary: str
) -> Observation:
    pod = _pod_of(found[0])
    return Observation(
        severity=severity,
        title=title,
        summary=summary,
        evidence=list(dict.fromkeys(message.evidence for message in found))[:3],
        subjects=pod_subjects(facts, pod),
        nodes=_nodes(pod),
        times=[time for message in found for time in (message.first_time, message.time)],
        struck=main_process([pod]),
        details={"pod": pod.name},
    )
