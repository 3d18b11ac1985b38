"""Clusters that wait: workers for the GCS, suspended resources, and resources that no operator has seen."""

import re
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.blockers import all_blockers, blockers
from raydoctor.facts.kubernetes.container_logs import container_log
from raydoctor.facts.kubernetes.objects import kubernetes_objects, ray_pods, ray_resources
from raydoctor.facts.kubernetes.pods import ContainerRole, Pod, PodRole
from raydoctor.parsers.kubernetes.messages import Topic
from raydoctor.parsers.kubernetes.values import parse_time
from raydoctor.phrases import duration
from raydoctor.rules.base import Observation, check
from raydoctor.rules.kubernetes.wording import capitalized, job_subjects, name_pods, quoted

_WAIT_GCS = "wait-gcs-ready"
# KubeRay's own script starts to report errors after this long.
_GCS_SECONDS = 120
# Enough for a new node and a large image.
_HEAD_START_SECONDS = 15 * 60
_RECONCILE_SECONDS = 120
_HEALTH_CHECK_ERROR = re.compile(
    r"DNS resolution failed|[Ff]ailed to connect|Unauthenticated|handshake|command not found"
)


@check("gcs-unreachable")
def workers_waiting_for_the_gcs(facts: Facts) -> Iterator[Observation]:
    by_cluster = defaultdict(list)
    for pod in ray_pods(facts):
        if (_seconds_waited(facts, pod) or 0) > _GCS_SECONDS:
            by_cluster[pod.cluster].append(pod)
    for cluster, pods in by_cluster.items():
        head = next(
            (p for p in ray_pods(facts) if p.role is PodRole.HEAD and p.cluster in (cluster, "")), None
        )
        if head and _is_starting_normally(facts, head):
            continue
        waited = duration(max(_seconds_waited(facts, pod) or 0 for pod in pods))
        summary = f"The init container `{_WAIT_GCS}` has had no answer from the head's GCS for {waited}."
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
        if member and (
            error := next((ln for ln in reversed(lines) if _HEALTH_CHECK_ERROR.search(ln.text)), None)
        ):
            summary += f" Its last error is {quoted(error.text)}."
            evidence.append(error.cite(member))
        yield Observation(
            severity="error",
            title=f"{capitalized(name_pods(pods))} cannot reach the GCS, so Ray has not started there",
            summary=summary,
            remedy=remedy,
            evidence=evidence,
            repeats=[line.cite(member) for line in lines] if member else [],
            subjects=job_subjects(facts, cluster),
            count=len(pods),
            ongoing=True,
        )


def _seconds_waited(facts: Facts, pod: Pod) -> float | None:
    for container in pod.containers:
        running = container.status.state.running
        # `kubectl get pods` does not name the init container. KubeRay adds its own to every worker.
        is_wait = container.name == _WAIT_GCS or (not container.name and pod.role is PodRole.WORKER)
        if running and container.role is ContainerRole.INIT and is_wait:
            return _seconds_since(facts, running.started_at, pod)
    return None


def _seconds_since(facts: Facts, time: str, pod: Pod) -> float | None:
    started = parse_time(time)
    return facts.clock.now - started if started and facts.clock.now else pod.metadata.age


def _is_starting_normally(facts: Facts, head: Pod) -> bool:
    if head.main and head.main.status.restart_count:
        return False
    if head.main and (running := head.main.status.state.running):
        return (_seconds_since(facts, running.started_at, head) or _GCS_SECONDS) < _GCS_SECONDS
    is_blocked = any(
        head in blocker.pods
        for blocker in all_blockers(facts)
        if blocker.lead.topic is not Topic.UNSCHEDULABLE
    )
    return not is_blocked and (head.metadata.age or _HEAD_START_SECONDS) < _HEAD_START_SECONDS


@check("kuberay-suspended")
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


@check("kuberay-not-reconciled")
def not_reconciled(facts: Facts) -> Iterator[Observation]:
    objects, resource = kubernetes_objects(facts), ray_resources(facts)[0]
    age = resource.metadata.age or 0
    is_untouched = not any(each.has_status or each.is_suspended for each in objects.resources)
    is_empty = objects.is_complete and not objects.pods and not all_blockers(facts)
    if is_empty and is_untouched and age > _RECONCILE_SECONDS:
        yield Observation(
            severity="error",
            title=f"KubeRay has not acted on {resource.title}",
            summary=f"It was created {duration(age)} ago, and has no status and no pods.",
            remedy="",
            evidence=[resource.cite(f"{resource.title}: no status")],
            subjects=job_subjects(facts, resource.name),
            ongoing=True,
        )
