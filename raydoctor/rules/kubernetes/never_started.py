"""Pods that Kubernetes does not create, schedule or start."""

import re
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.blockers import Blocker, blockers
from raydoctor.facts.kubernetes.messages import messages
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.facts.kubernetes.pods import Pod, PodRole
from raydoctor.parsers.kubernetes.messages import NodeProblem, Topic, node_problems
from raydoctor.phrases import capitalized, duration, listing, plural
from raydoctor.rules.base import Observation, Severity
from raydoctor.rules.kubernetes.checks import kuberay_check
from raydoctor.rules.kubernetes.wording import (
    job_subjects,
    main_process,
    name_pods,
    quoted,
    with_reason,
)

# Pods often wait this long for a volume, for a Secret that a controller creates, or for an old pod to end.
_STARTING_SECONDS = 120
# A cloud needs up to this long to add a GPU node.
_NEW_NODE_SECONDS = 15 * 60

_DESCRIBE = "Run `kubectl describe pod` and read the events at its end."
# The words for the title, and what to do.
_NODE_PROBLEMS = {
    NodeProblem.RESOURCE: (
        "not enough {}",
        "Lower the group's `resources.requests`, or add a node that is large enough. `kubectl describe "
        "nodes` shows what each node has and what is already requested.",
    ),
    NodeProblem.SELECTOR: (
        "the node selector does not match",
        "Compare the group's `nodeSelector` and `affinity` with the nodes' labels.",
    ),
    NodeProblem.TAINT: (
        "a taint is not tolerated",
        "If the pod belongs on the tainted nodes, add their taint to its `tolerations`. `kubectl describe "
        "nodes` lists the taints.",
    ),
    NodeProblem.VOLUME: (
        "a volume is not available",
        "Run `kubectl describe pvc` to see whether the volume is bound, and in which zone.",
    ),
}
# Each is a regex for the container runtime's error, its meaning, what to do, and whether a retry can help.
_PULL_ERRORS = (
    (
        r"toomanyrequests|Too Many Requests|pull QPS exceeded",
        "the rate of pulls is limited",
        "Log in to the registry with `imagePullSecrets`, or pull through a mirror.",
        True,
    ),
    (
        r"no match for platform|no matching manifest",
        "it is not built for the node's architecture",
        "Use an image for the node's architecture, or select other nodes with `kubernetes.io/arch`.",
        False,
    ),
    (
        r"(?i)unauthorized|denied|forbidden|authoriz|no basic auth",
        "the registry refuses access",
        "Check the repository's name. For a private one, set `imagePullSecrets` in every group's template.",
        False,
    ),
    (
        r"not found|NotFound|manifest unknown|invalid reference format",
        "it does not exist",
        "Correct the image's name and tag, or push the image.",
        False,
    ),
    (
        r"pull policy of Never",
        "it is not on the node and may not be pulled",
        "Load the image onto the node, or change `imagePullPolicy`.",
        False,
    ),
    (
        r"no space left",
        "the node's disk is full",
        "Give the nodes larger disks, or use a smaller image.",
        True,
    ),
    (
        r"dial tcp|no such host|timeout|deadline exceeded|x509",
        "the node cannot reach the registry",
        "Check the node's DNS, proxy and firewall, and that it trusts the registry's certificate.",
        True,
    ),
)
_KINDS = ("Secret", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim", "RuntimeClass")


@kuberay_check("pod-unschedulable")
def unschedulable(facts: Facts) -> Iterator[Observation]:
    node_requested = {message.name for message in messages(facts, Topic.NODE_REQUESTED)}
    for blocker in blockers(facts, Topic.UNSCHEDULABLE):
        pods, problems = blocker.pods, node_problems(blocker.lead.detail)
        awaits_node = any(pod.name in node_requested for pod in pods)
        severity = _severity(facts, blocker, _NEW_NODE_SECONDS if awaits_node else _STARTING_SECONDS)
        known = [
            (_NODE_PROBLEMS[problem], value) for _, problem, value in problems if problem in _NODE_PROBLEMS
        ]
        title = with_reason(
            f"{_who(blocker)} cannot be scheduled",
            listing(short.format(value) for (short, _), value in known),
        )
        if problems:
            reasons = (
                _explain(problem, value, pods) + f" ({plural(count, 'node')})" * bool(count)
                for count, problem, value in problems
            )
            summary = f"The scheduler ruled out every node: {'; '.join(reasons)}."
        elif blocker.lead.text:
            summary = f"The scheduler says: {quoted(blocker.lead.text)}."
        else:
            title, summary = (
                f"{_who(blocker)} {'are' if len(pods) > 1 else 'is'} Pending",
                "The input does not show why.",
            )
            severity = "warning" if severity == "error" else severity
        if awaits_node:
            summary += " The cluster's autoscaler has asked for a new node."
        remedy = " ".join(dict.fromkeys(remedy for (_, remedy), _ in known)) or _DESCRIBE
        yield _observe(facts, blocker, severity, title, summary, remedy)


def _explain(problem: NodeProblem, value: str, pods: list[Pod]) -> str:
    spec = pods[0].spec if pods else Pod().spec
    if problem is NodeProblem.RESOURCE:
        request = spec.containers[0].resources.request(value) if spec.containers else ""
        return f"too little free `{value}`" + (f" for a request of {request}" if request else "")
    if problem is NodeProblem.SELECTOR:
        selector = ",".join(f"{key}={value}" for key, value in spec.node_selector.items())
        return f"labels that do not match {quoted(selector) if selector else 'the node selector or affinity'}"
    if problem is NodeProblem.TAINT:
        return f"{f'the taint {quoted(value)}, which' if value else 'a taint that'} the pod does not tolerate"
    return quoted(value)


@kuberay_check("pod-queued")
def queued(facts: Facts) -> Iterator[Observation]:
    for blocker in blockers(facts, Topic.QUEUED):
        is_kueue = blocker.part("kueue") or any(
            pod.label("kueue.x-k8s.io/queue-name") for pod in blocker.pods
        )
        queue = "Volcano" if blocker.part("volcano") else "Kueue" if is_kueue else "a scheduling gate"
        summary = f"The pods start only when {queue} admits them."
        if blocker.lead.text:
            summary += f" Kubernetes says: {quoted(blocker.lead.text)}."
        # Waiting for its turn is what a queue is for. These reasons do not go away by waiting.
        is_final = re.search(r"doesn't exist|is inactive|> maximum capacity", blocker.lead.text)
        severity: Severity = "info" if _is_younger(blocker, _STARTING_SECONDS) else "warning"
        title = f"{_who(blocker, 'The workload')} {'wait' if len(blocker.pods) > 1 else 'waits'} for {queue}"
        yield _observe(facts, blocker, "error" if is_final else severity, title, summary)


@kuberay_check("image-pull-failed")
def images(facts: Facts) -> Iterator[Observation]:
    for blocker in blockers(facts, Topic.IMAGE_PULL):
        in_specs = (message.container.spec.image for message in blocker.messages if message.container)
        image = blocker.part("image") or next(in_specs, "")
        error = " ".join(message.detail for message in blocker.messages)
        known = (row[1:] for row in _PULL_ERRORS if re.search(row[0], error))
        meaning, remedy, can_retry = next(known, ("", _DESCRIBE, True))
        title = with_reason(f"The image {image + ' ' if image else ''}cannot be pulled", meaning)
        summary = f"{_who(blocker)} cannot start without it."
        if blocker.lead.detail:
            summary += f" The node says: {quoted(blocker.lead.detail)}."
        severity = _severity(facts, blocker, _STARTING_SECONDS if can_retry else 0)
        yield _observe(facts, blocker, severity, title, summary, remedy)


@kuberay_check("pod-setup-failed")
def missing_objects(facts: Facts) -> Iterator[Observation]:
    for blocker in blockers(facts, Topic.MISSING_OBJECT):
        parts = blocker.lead.parts
        kind = next((kind for kind in _KINDS if kind.lower() == parts["kind"].lower()), parts["kind"])
        needed = f"{kind} {parts['name']}"
        if "key" in parts:
            title, remedy = (
                f"{needed} has no key {parts['key']}",
                "Add the key, or correct its name in the spec.",
            )
        else:
            title = f"{needed} does not exist"
            remedy = f"Create the {kind}, or correct its name in the spec."
            remedy += (
                "" if kind.endswith("Class") else " It must be in the same namespace as the Ray cluster."
            )
        summary = f"{_who(blocker, 'The Ray cluster')} cannot start without it."
        # Another controller often creates the object moments after the pod.
        severity = "warning" if _is_younger(blocker, 30) else _severity(facts, blocker, 0)
        yield _observe(facts, blocker, severity, title, summary, remedy)


@kuberay_check("pod-setup-failed")
def volumes_and_containers(facts: Facts) -> Iterator[Observation]:
    for blocker in blockers(facts, Topic.MOUNT, Topic.CONTAINER_SETUP):
        lead, remedy = (
            blocker.lead,
            f"{_DESCRIBE} A sandbox error comes from the node's network plug-in or runtime.",
        )
        title = f"{_who(blocker)} cannot be set up on the node"
        if lead.topic is Topic.MOUNT:
            volume = f"volume {blocker.part('volume')}" if blocker.part("volume") else "a volume"
            title = f"{_who(blocker)} cannot mount {volume}"
            remedy = (
                "Run `kubectl describe pvc`, and read the log of the volume's CSI driver. A volume that "
                "pods on several nodes share needs the access mode `ReadWriteMany`."
            )
        summary = f"The kubelet says: {quoted(lead.text or lead.reason)}."
        yield _observe(facts, blocker, _severity(facts, blocker, _STARTING_SECONDS), title, summary, remedy)


@kuberay_check("pod-refused")
def refused(facts: Facts) -> Iterator[Observation]:
    for blocker in blockers(facts, Topic.QUOTA, Topic.CREATE_REFUSED):
        title, remedy = (
            f"Kubernetes refuses to create the pods of {_owner(blocker)}",
            "Change the pod template as the message asks, or ask the cluster's administrator.",
        )
        if quota := blocker.part("quota"):
            title = f"ResourceQuota {quota} does not allow the pods of {_owner(blocker)}"
            remedy = (
                f"Run `kubectl describe resourcequota {quota}`. Lower the groups' requests or replicas, or "
                "raise the quota. Every container must set each resource that the quota counts."
            )
        summary = f"The API server says: {quoted(blocker.lead.detail or blocker.lead.reason)}."
        yield _observe(facts, blocker, _severity(facts, blocker, 0), title, summary, remedy)


@kuberay_check("kuberay-spec-invalid")
def invalid_specs(facts: Facts) -> Iterator[Observation]:
    for blocker in blockers(facts, Topic.INVALID_SPEC):
        title = with_reason(f"The spec of {_owner(blocker)} is invalid", blocker.lead.detail)
        summary = f"It was rejected with {quoted(blocker.lead.detail or blocker.lead.reason)}."
        yield _observe(facts, blocker, "error", title, summary)


def _who(blocker: Blocker, otherwise: str = "A pod") -> str:
    return capitalized(name_pods(blocker.pods)) if blocker.pods else otherwise


def _owner(blocker: Blocker) -> str:
    lead = blocker.lead
    return f"{lead.kind} {lead.name}".strip() if lead.name else "a Ray cluster"


def _is_younger(blocker: Blocker, seconds: float) -> bool:
    return blocker.is_ongoing and blocker.seconds is not None and max(blocker.seconds, 0) < seconds


def _severity(facts: Facts, blocker: Blocker, normal_seconds: float) -> Severity:
    """Return "info" for a normal wait, "warning" if the group has running workers, or else "error"."""
    if _is_younger(blocker, normal_seconds):
        return "info"
    running = kubernetes_objects(facts).running_groups
    has_peers = all(pod.role is PodRole.WORKER and pod.group_key in running for pod in blocker.pods)
    return "warning" if blocker.pods and has_peers else "error"


def _observe(
    facts: Facts, blocker: Blocker, severity: Severity, title: str, summary: str, remedy: str = ""
) -> Observation:
    found = blocker.messages
    if blocker.is_ongoing and blocker.seconds and blocker.seconds > 0:
        normal = ", which is normal while a cluster starts" if severity == "info" else ""
        summary += f" This has lasted {duration(blocker.seconds)}{normal}."
    evidence = list(dict.fromkeys(message.evidence for message in found))
    return Observation(
        severity=severity,
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=evidence[:3],
        repeats=evidence[3:],
        key=f"{blocker.lead.topic.name.lower()} {blocker.key}".strip(),
        subjects=job_subjects(facts, *(message.name for message in found)),
        count=max(len(blocker.pods), 1),
        times=[time for message in found for time in (message.first_time, message.time)],
        ongoing=blocker.is_ongoing,
        struck=main_process(blocker.pods),
        details={"pods": [pod.name for pod in blocker.pods if pod.name][:50]},
    )
