"""Unhealthy statuses, warnings and operator errors that no more specific rule explains."""

import re
from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.kubernetes.blockers import all_blockers
from raydoctor.facts.kubernetes.messages import Message, messages
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.facts.kubernetes.pods import ContainerRole, Pod, PodRole
from raydoctor.facts.kubernetes.resources import RayCluster, RayJob, Resource
from raydoctor.facts.kubernetes.terminations import terminations
from raydoctor.parsers.kubernetes.messages import Topic
from raydoctor.phrases import capitalized, duration, plural
from raydoctor.rules.base import Observation, Severity
from raydoctor.rules.kubernetes.checks import kuberay_check
from raydoctor.rules.kubernetes.wording import job_subjects, name_pods, quoted, with_reason
from raydoctor.text.lazy_regex import lazy_regex

_START_SECONDS, _RECENT_SECONDS, _MANY_RESTARTS = 15 * 60, 10 * 60, 3
_FAULTS = (Topic.PROBE_FAILED, Topic.MEMORY_EVICTION, Topic.DISK_EVICTION, Topic.PREEMPTION, Topic.EVICTION)
_SERVICE_NAME = lazy_regex(r"[a-z][a-z0-9-]*")


@view
def _explained(facts: Facts) -> set[str]:
    """Return the names of the objects that other rules report on, with those of their owners."""
    objects, names = kubernetes_objects(facts), {each.name for each in messages(facts, *_FAULTS)}
    names |= {message.name for blocker in all_blockers(facts) for message in blocker.messages}
    names |= {ended.pod.name for ended in optional(terminations, facts)}
    owned = names | {pod.name for pod in objects.pods if pod.is_starting}
    # A pod's name starts with its cluster's, and that with its RayJob's or RayService's.
    return names | {name[: dash.start()] for name in owned for dash in re.finditer("-", name)}


@kuberay_check("kubernetes-unhealthy")
def statuses(facts: Facts) -> Iterator[Observation]:
    objects, explained = kubernetes_objects(facts), _explained(facts)
    for pod in objects.pods:
        if pod.name not in explained and (state := _pod_state(pod, bool(objects.services))):
            remedy = f"Run `kubectl describe pod {pod.name}`, and read its containers' states and its events."
            yield _observe_status(facts, pod, capitalized(name_pods([pod])), *state, remedy)
    for each in objects.resources:
        is_explained = {"", each.name, *each.clusters} & explained
        if not (is_explained or each.is_suspended) and (state := _resource_state(each)):
            remedy = f"Run `kubectl describe {each.kind.lower()} {each.name}`, and read the operator's log."
            if each.name and not _SERVICE_NAME.fullmatch(each.name):
                remedy = (
                    "Rename it. The name is part of that of its Service, which "
                    "may have only a-z, 0-9 and `-`, and start with a letter."
                )
            yield _observe_status(facts, each, each.title, *state, remedy)


def _pod_state(pod: Pod, has_service: bool) -> tuple[Severity, str] | None:
    main, age = pod.main, pod.metadata.age or 0
    word, is_head = pod.status.reason or pod.status.phase, pod.role is PodRole.HEAD
    if pod.metadata.deletion_timestamp or pod.role is PodRole.SUBMITTER:
        return None
    if pod.status.phase in ("Failed", "Unknown"):
        return "error", f"has the status {word}"
    if is_head and word in ("Succeeded", "Completed", "Terminating"):
        return "warning", f"has the status {word}"
    # A worker waits for the GCS in an init container, which `gcs-unreachable` reports.
    initial = (
        each for each in pod.containers if each.role is ContainerRole.INIT and each.status.state.running
    )
    if age > _START_SECONDS and any(is_head or each.name not in ("", "wait-gcs-ready") for each in initial):
        return "warning", f"is in an init container, {duration(age)} after it was created"
    if main and main.status.restart_count >= _MANY_RESTARTS:
        return "warning", f"has restarted {plural(main.status.restart_count, 'time')}"
    # A RayService's worker is ready only while it runs a replica.
    may_idle = has_service and pod.role is PodRole.WORKER
    if main and pod.is_running and main.status.ready is False and age > _START_SECONDS and not may_idle:
        return "warning", "is running, but not ready"
    return None


def _resource_state(resource: Resource) -> tuple[Severity, str] | None:
    # The pods in a bundle say more than the age of their resource does.
    age = (resource.source.lines and resource.metadata.age) or 0
    if isinstance(resource, RayCluster):
        status = resource.status
        if status.state in ("failed", "unhealthy"):
            return "error", f"is in the state {status.state}"
        head = status.condition("HeadPodReady")
        if head and not head.holds and resource.source.lines and not 0 < age <= _START_SECONDS:
            return "warning", with_reason("has no ready head pod", head.message or head.reason)
        if age > _START_SECONDS and not status.state:
            return "warning", f"is not ready after {duration(age)}"
        if age > _START_SECONDS and status.desired_worker_replicas and not status.available_worker_replicas:
            return "warning", f"has none of its {plural(status.desired_worker_replicas, 'worker')}"
    elif isinstance(resource, RayJob):
        if resource.status.job_deployment_status.startswith("FailedTo"):
            return "error", f"has the status {resource.status.job_deployment_status}"
        if age > _START_SECONDS and resource.status.job_deployment_status == "Initializing":
            return "warning", f"is Initializing, {duration(age)} after it was created"
    elif (word := resource.status.service_status).startswith("Failed"):
        return "error", f"has the status {word}"
    # `rayservice-failed` judges a wait if the service's clusters are shown.
    elif word.startswith(("Restarting", "WaitFor")) and not resource.clusters:
        return "warning", f"has the status {word}"
    return None


def _observe_status(
    facts: Facts, about: Pod | Resource, who: str, severity: Severity, state: str, remedy: str
) -> Observation:
    said = about.status.message or (about.status.reason if about.status.reason not in state else "")
    return Observation(
        severity=severity,
        title=with_reason(f"{who} {state}", said),
        summary=f"Kubernetes says: {quoted(said)}." if said else "Its status says no more.",
        remedy=remedy,
        evidence=[about.cite(f"{who} {state}", state.split()[-1])],
        key=f"{about.kind} {re.sub(r'[0-9].*', '', state)}",
        subjects=job_subjects(facts, about.name),
        ongoing=True,
        weak=True,
    )


@kuberay_check("kubernetes-unhealthy")
def reported_problems(facts: Facts) -> Iterator[Observation]:
    """Report Warning events and the operator's errors, unless they are old or their object has recovered."""
    objects, explained = kubernetes_objects(facts), _explained(facts)
    for message in messages(facts, Topic.DASHBOARD_UNREACHABLE, Topic.OTHER_PROBLEM):
        resource, pod = objects.resource(message.kind, message.name), objects.pods_by_name.get(message.name)
        has_ended = isinstance(resource, RayJob) and resource.has_failed
        is_over = has_ended or (resource and resource.is_healthy) or (pod and pod.is_running)
        is_over = is_over or (pod and pod.is_starting and 0 < (pod.metadata.age or 0) < _START_SECONDS)
        if objects.is_complete:
            is_over = is_over or not (resource or pod) or (message.age or 0) > _RECENT_SECONDS
        if not (is_over or message.name in explained):
            yield _observe_problem(facts, message)
    # Probes fail in every start, but one that is pasted alone is what the user asks about.
    probes = [] if objects.events or objects.pods else messages(facts, Topic.PROBE_FAILED)
    yield from (_observe_problem(facts, message) for message in probes)


def _observe_problem(facts: Facts, message: Message) -> Observation:
    who = name_pods([message.pod]) if message.pod else f"{message.kind} {message.name}".strip()
    source = (
        "Kubernetes warns"
        if message.reason or "probe" in message.parts
        else "KubeRay's operator reports an error"
    )
    title = with_reason(source + (f" about {who}" if who else ""), message.text)
    summary, remedy = f"It says: {quoted(message.text)}.", ""
    if address := message.parts.get("address"):
        target = "dashboard agent" if address.endswith(":52365") else "dashboard"
        title = with_reason(f"KubeRay's operator cannot reach the head's {target}", message.detail)
        summary = f"Its request to `{address}` failed. That is normal only while the head starts."
        remedy = (
            f"Check that the head pod is ready, and read `{target.replace(' ', '_')}.log` in it. The image "
            "needs `ray[default]`, and the head's Service must have that port. Look for a network policy or "
            "a service mesh between the operator and the head."
        )
    return Observation(
        severity="error" if message.seconds_repeated >= _RECENT_SECONDS else "warning",
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=[message.evidence],
        key=f"{message.topic.name.lower()} {message.reason}".strip(),
        subjects=job_subjects(facts, message.name),
        count=message.count,
        times=[message.first_time, message.time],
        fallback=True,
        weak=True,
    )
