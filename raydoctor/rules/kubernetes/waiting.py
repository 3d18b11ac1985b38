"""Clusters that wait without an error: for the GCS, for a node's work, to be resumed, or for the operator."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, view
from raydoctor.facts.kubernetes.blockers import all_blockers, blockers
from raydoctor.facts.kubernetes.container_logs import container_log, health_check_error
from raydoctor.facts.kubernetes.messages import messages
from raydoctor.facts.kubernetes.objects import kubernetes_objects, ray_pods, ray_resources
from raydoctor.facts.kubernetes.pods import ContainerRole, Pod, PodRole, State
from raydoctor.parsers.kubernetes.messages import Topic
from raydoctor.parsers.kubernetes.values import parse_time
from raydoctor.phrases import capitalized, duration
from raydoctor.rules.base import Observation, check
from raydoctor.rules.kubernetes.checks import kuberay_check
from raydoctor.rules.kubernetes.wording import job_subjects, main_process, name_pods, quoted

_WAIT_GCS = "wait-gcs-ready"
# KubeRay's own script starts to report errors after this long.
_GCS_SECONDS = 120
# Enough for a new node and a large image.
_POD_START_SECONDS = 15 * 60
_RECONCILE_SECONDS = 120


@check("gcs-unreachable")
def workers_waiting_for_the_gcs(facts: Facts) -> Iterator[Observation]:
    by_cluster = defaultdict(list)
    for pod in ray_pods(facts):
        if state := _wait_for_gcs(pod):
            seconds = _seconds_running(facts, state, pod)
            if seconds is None or seconds > _GCS_SECONDS:
                by_cluster[pod.cluster].append((pod, seconds))
    for cluster, waiting in by_cluster.items():
        heads = (pod for pod in ray_pods(facts) if pod.role is PodRole.HEAD)
        head = next((pod for pod in heads if pod.cluster in (cluster, "") or not cluster), None)
        if head and _is_starting_normally(facts, head):
            continue
        pods, longest = [pod for pod, _ in waiting], max(seconds or 0 for _, seconds in waiting)
        summary = f"The init container `{_WAIT_GCS}` has had no answer from the head's GCS"
        summary += f" for {duration(longest)}." if longest else ". The input does not show for how long."
        remedy = ""
        if head and head.is_running:
            summary += " The head pod is running, so the cause is probably between the pods."
            remedy = (
                "Check that the head's Service has an endpoint. Then run `ray health-check --address "
                f"HEAD_SERVICE:6379` in `{_WAIT_GCS}`. Look for a network policy, a service mesh, another "
                "cluster domain, or TLS settings that only the head has."
            )
        elif head:
            summary += " The head pod is not running."
            remedy = "Fix the head pod first. The workers then start by themselves."
        evidence = [pods[0].cite(f"pod {pods[0].name}: {_WAIT_GCS} is still running", _WAIT_GCS, "Init:")]
        member, lines = container_log(facts, pods[0].name, _WAIT_GCS)
        if member and (error := health_check_error(lines)):
            summary += f" Its last error is {quoted(error.text)}."
            evidence.append(error.cite(member))
        yield Observation(
            severity="error" if longest else "warning",
            title=f"{capitalized(name_pods(pods))} cannot reach the GCS, so Ray has not started there",
            summary=summary,
            remedy=remedy,
            evidence=evidence,
            repeats=[line.cite(member) for line in lines] if member else [],
            subjects=job_subjects(facts, cluster),
            count=len(pods),
            ongoing=True,
        )


def _wait_for_gcs(pod: Pod) -> State | None:
    for container in pod.containers:
        # `kubectl get pods` does not name the init container. KubeRay adds its own to every worker.
        is_wait = container.name == _WAIT_GCS or (not container.name and pod.role is PodRole.WORKER)
        if is_wait and container.role is ContainerRole.INIT:
            return container.status.state.running
    return None


def _seconds_running(facts: Facts, state: State, pod: Pod) -> float | None:
    """Return how long a container has run. For pasted text, use the age of its event or its pod."""
    if facts.clock.now and (started := parse_time(state.started_at)):
        return facts.clock.now - started
    return _start_ages(facts).get(pod.name, pod.metadata.age)


@view
def _start_ages(facts: Facts) -> dict[str, float]:
    """Return the seconds since each pod last started a container."""
    ages = [(each.name, each.age) for each in messages(facts, Topic.STARTED) if each.age is not None]
    return dict(sorted(ages, reverse=True))


def _is_starting_normally(facts: Facts, head: Pod) -> bool:
    if head.main and head.main.status.restart_count:
        return False
    if head.main and (running := head.main.status.state.running):
        seconds = _seconds_running(facts, running, head)
        return seconds is not None and seconds < _GCS_SECONDS
    is_blocked = any(
        head in blocker.pods
        for blocker in all_blockers(facts)
        if blocker.lead.topic is not Topic.UNSCHEDULABLE
    )
    return not is_blocked and head.metadata.age is not None and head.metadata.age < _POD_START_SECONDS


@kuberay_check("pod-setup-failed")
def pods_being_created(facts: Facts) -> Iterator[Observation]:
    """Report pods that their node never finishes creating. A slow pull produces no warning event."""
    blocked = {pod.name for blocker in all_blockers(facts) for pod in blocker.pods}
    slow = [
        pod
        for pod in ray_pods(facts)
        if (pod.metadata.age or 0) > _POD_START_SECONDS and pod.name not in blocked
    ]
    if pods := [pod for pod in slow if pod.is_being_created and pod.is_starting]:
        age = max(pod.metadata.age or 0 for pod in pods)
        yield Observation(
            severity="warning",
            title=f"No container of {name_pods(pods)} has started after {duration(age)}",
            summary="The node is still pulling the image or preparing the volumes. It reports no error.",
            remedy="Run `kubectl describe pod` to see the last step. If it is `Pulling`, use a smaller image "
            "or a nearer registry.",
            evidence=[
                pod.cite(f"pod {pod.name}: ContainerCreating", "ContainerCreating") for pod in pods[:3]
            ],
            key="creating",
            subjects=job_subjects(facts, *(pod.name for pod in pods)),
            count=len(pods),
            ongoing=True,
            struck=main_process(pods),
        )


@kuberay_check("kuberay-suspended")
def suspended(facts: Facts) -> Iterator[Observation]:
    resources = ray_resources(facts)
    owned = {name for each in resources if each.is_suspended for name in each.clusters if name != each.name}
    for resource in resources:
        if not resource.is_suspended or resource.name in owned or not resource.is_applied:
            continue
        title = f"{resource.title} is suspended"
        summary, remedy = "`spec.suspend` is true, so KubeRay runs no pods for it.", ""
        if queue := resource.label("kueue.x-k8s.io/queue-name"):
            if blockers(facts, Topic.QUEUED):
                continue
            title += " until Kueue admits it"
            summary += f" Kueue sets that field while the workload waits in queue `{queue}`."
            remedy = (
                "Run `kubectl describe workloads` to see which quota it waits for. Do not change the field."
            )
        is_new = resource.metadata.age is not None and resource.metadata.age < _RECONCILE_SECONDS
        yield Observation(
            severity="info" if is_new else "warning",
            title=title,
            summary=summary,
            remedy=remedy,
            evidence=[resource.cite(f"{resource.title}: suspended", "uspend: ", "uspended")],
            key=resource.name,
            subjects=job_subjects(facts, resource.name),
            ongoing=True,
        )


@kuberay_check("kuberay-not-reconciled")
def not_reconciled(facts: Facts) -> Iterator[Observation]:
    objects, (resource, *_) = kubernetes_objects(facts), ray_resources(facts)
    age = resource.metadata.age or 0
    is_untouched = not any(each.has_status or each.is_suspended for each in objects.resources)
    has_pods = any(pod.role is not PodRole.OPERATOR for pod in objects.pods)
    is_empty = objects.is_complete and not has_pods and not all_blockers(facts)
    if is_empty and is_untouched and age > _RECONCILE_SECONDS:
        yield Observation(
            severity="error",
            title=f"KubeRay has not acted on {resource.title}",
            summary=f"It was created {duration(age)} ago, and has no status and no pods.",
            evidence=[resource.cite(f"{resource.title}: no status")],
            subjects=job_subjects(facts, resource.name),
            ongoing=True,
        )
