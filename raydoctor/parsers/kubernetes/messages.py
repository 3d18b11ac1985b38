"""The messages that the scheduler, the kubelet, the API server and KubeRay put in statuses and events.

0/3 nodes are available: 1 node(s) had untolerated taint {gpu: yes}, 2 Insufficient memory. preemption: ...
Failed to pull image "rayproject/ray:2.99.0": rpc error: code = NotFound desc = ...
Deleted worker Pod ml/demo-gpu-worker-x7k2p; Pod status: Failed; ... &ContainerStateTerminated{ExitCode:137,
"""

import re
from enum import Enum, auto

from raydoctor.text.lazy_regex import lazy_regex


class Topic(Enum):
    """What a message is about."""

    QUEUED = auto()
    UNSCHEDULABLE = auto()
    IMAGE_PULL = auto()
    MISSING_OBJECT = auto()
    MOUNT = auto()
    CONTAINER_SETUP = auto()
    QUOTA = auto()
    INVALID_SPEC = auto()
    CREATE_REFUSED = auto()
    SERVE_CONFIG_REFUSED = auto()
    PROBE_FAILED = auto()
    PROBE_KILL = auto()
    MEMORY_EVICTION = auto()
    DISK_EVICTION = auto()
    PREEMPTION = auto()
    EVICTION = auto()
    POD_DELETED = auto()
    DASHBOARD_UNREACHABLE = auto()
    # A Warning event, or an error of the operator, that has none of the forms above.
    OTHER_PROBLEM = auto()
    # Signs of progress.
    NODE_REQUESTED = auto()
    CREATED = auto()
    SCHEDULED = auto()
    PULLED = auto()
    STARTED = auto()


class NodeProblem(Enum):
    """Why the scheduler ruled out a node."""

    RESOURCE = auto()
    SELECTOR = auto()
    TAINT = auto()
    VOLUME = auto()
    OTHER = auto()


_NAME = r"[\w.-]{1,253}"
_IMAGE = r'"(?P<image>[^"\s]{1,500})"'
_DETAIL = r"(?P<detail>.*)"
_REFERENCED = r"(?P<kind>(?i:secret|configmap|serviceaccount|persistentvolumeclaim|runtimeclass))"

# The first that matches decides, so a cause comes before the messages that can quote it.
# Each has the literals by which it is found in a log.
_FORMS: tuple[tuple[Topic, str, tuple[str, ...]], ...] = (
    (
        Topic.POD_DELETED,
        rf"(?:Deleted|The|of the) (?P<role>head|worker) Pod (?:{_NAME}/)?(?P<pod>{_NAME})"
        rf"(?:(?: for group \S+)?; Pod status: | status is (?=Failed)"
        r"| is (?=\w+, and the Ray container terminated status is &))",
        ("&ContainerStateTerminated{", "which is a terminal state", "; Pod status: Failed"),
    ),
    (Topic.MISSING_OBJECT, rf'{_REFERENCED} "(?P<name>{_NAME})" not found', ('" not found',)),
    (Topic.MISSING_OBJECT, rf"However, {_REFERENCED} (?P<name>{_NAME}) is not found", ("However, ServiceA",)),
    (
        Topic.MISSING_OBJECT,
        rf"couldn't find key (?P<key>{_NAME}) in {_REFERENCED} {_NAME}/(?P<name>{_NAME})",
        ("couldn't find key ",),
    ),
    (Topic.MISSING_OBJECT, rf"no (?P<kind>PriorityClass) with name (?P<name>{_NAME})", ("no PriorityClass",)),
    (
        Topic.MISSING_OBJECT,
        rf"(?P<kind>RayCluster) {_NAME}/(?P<name>{_NAME}) set in the clusterSelector is not found",
        ("set in the clusterSelector",),
    ),
    (
        Topic.QUEUED,
        r"(?P<volcano>pod group is not ready|tasks in gang unschedulable|queue resource quota insufficient)"
        r"|(?P<kueue>couldn't assign flavors to pod set"
        r"|(?:Local|Cluster)Queue \S+ (?:doesn't exist|is inactive))",
        ("pod group is not ready", "tasks in gang unschedulable", "couldn't assign flavors"),
    ),
    (
        Topic.UNSCHEDULABLE,
        rf"\b0/\d{{1,6}} nodes are (?:un)?available: {_DETAIL}|no nodes available to schedule pods",
        (" nodes are available: ", "no nodes available to schedule"),
    ),
    (
        Topic.IMAGE_PULL,
        rf"(?:Failed to (?:pull image|apply default image tag)|Back-off pulling image) {_IMAGE}:? ?{_DETAIL}",
        ("Failed to pull image", "Back-off pulling image"),
    ),
    (Topic.IMAGE_PULL, rf"image {_IMAGE} is (?P<detail>not present with pull policy of Never)", ()),
    (
        Topic.MOUNT,
        rf"(?:(?:Mount|Attach)Volume\.\w+ failed|Multi-Attach error) for volume "
        rf'"(?P<volume>{_NAME})"[ :]*{_DETAIL}',
        ("Volume.SetUp failed", "Volume.Attach failed", "Multi-Attach error"),
    ),
    (Topic.MOUNT, r"Unable to attach or mount volumes", ("Unable to attach or mount volumes",)),
    (
        Topic.CONTAINER_SETUP,
        r"(?P<detail>(?:Failed to create pod sandbox|Pod was rejected|failed to create containerd task).*)",
        ("Failed to create pod sandbox",),
    ),
    (Topic.QUOTA, rf"(?:exceeded|failed) quota: (?P<quota>{_NAME})[,:] {_DETAIL}", ("ed quota: ",)),
    (
        Topic.INVALID_SPEC,
        rf"The Ray\w+ (?:spec|metadata|UpgradeStrategy) is invalid(?: {_NAME}/{_NAME})?: {_DETAIL}",
        (" spec is invalid", " metadata is invalid"),
    ),
    (
        Topic.INVALID_SPEC,
        rf"\b(?:Pod|Service|Job\.batch|Ray(?:Cluster|Job|Service)(?:\.ray\.io)?) "
        rf'"{_NAME}" is invalid: {_DETAIL}',
        ('" is invalid: ',),
    ),
    (
        Topic.CREATE_REFUSED,
        rf'\bpods "{_NAME}" is forbidden: (?!User .{{0,200}} cannot (?!create resource "pods")){_DETAIL}',
        ('" is forbidden: ',),
    ),
    (
        Topic.DASHBOARD_UNREACHABLE,
        rf'\b(?:Get|Put|Post) \\?"https?://(?P<address>[\w.:-]+)/api/(?:serve|jobs)[^"]{{0,300}}": {_DETAIL}',
        ('": dial tcp', '": context deadline exceeded', '": read tcp', '": EOF'),
    ),
    (
        Topic.SERVE_CONFIG_REFUSED,
        rf"[Ff]ail(?:ed)? to (?:update serve applications|create / update Serve applications){_DETAIL}",
        ("create / update Serve applications",),
    ),
    (
        Topic.PROBE_KILL,
        rf"Container (?P<container>{_NAME}) failed (?P<probe>liveness|startup) probe",
        ("failed liveness probe", "failed startup probe"),
    ),
    (
        Topic.PROBE_FAILED,
        rf"(?P<probe>Liveness|Readiness|Startup) probe (?:failed|errored)[^:]{{0,60}}:? ?{_DETAIL}",
        ("ness probe failed", "Startup probe failed"),
    ),
    (
        Topic.MEMORY_EVICTION,
        r"The node (?:was low on resource: \[?[Mm]emory|had condition: \[MemoryPressure)",
        ("was low on resource: ", "had condition: ["),
    ),
    (
        Topic.DISK_EVICTION,
        r"The node (?:was low on resource: \[?(?:ephemeral|inodes|Disk)|had condition: \[DiskPressure)"
        r"|Pod ephemeral local storage usage exceeds|Container \S+ exceeded its local ephemeral"
        r"|Usage of EmptyDir volume",
        ("ephemeral local storage usage", "its local ephemeral", "Usage of EmptyDir"),
    ),
    (
        Topic.PREEMPTION,
        r"Preempted (?:by \S.{0,300} on node|to accommodate|in order to admit)|preempting to accommodate",
        ("Preempted by ", "Preempted to accommodate"),
    ),
    (
        Topic.EVICTION,
        r"The node was low on resource|imminent node shutdown|Marking for deletion Pod",
        ("imminent node shutdown",),
    ),
    (Topic.NODE_REQUESTED, r"[Pp]od triggered scale-up|Pod should schedule on", ()),
    (Topic.CREATED, r"Created (?:head|worker) [Pp]od", ("Created head ", "Created worker ")),
    (Topic.SCHEDULED, r"Successfully assigned ", ("Successfully assigned ",)),
    (Topic.PULLED, rf"(?:Successfully pulled|Container) image {_IMAGE}", ("Successfully pulled image",)),
    (Topic.STARTED, r"Started container|^Container started", ()),
)
ANCHORS = tuple(anchor for _, _, anchors in _FORMS for anchor in anchors)

# For messages whose wording is free, or that are absent: the reason of the event, condition or state.
_REASONS = (
    (Topic.QUEUED, "SchedulingGated"),
    (Topic.UNSCHEDULABLE, "Unschedulable"),
    (Topic.IMAGE_PULL, r"ImagePullBackOff|ErrImage\w+|InvalidImageName"),
    (Topic.MOUNT, "FailedMount|FailedAttachVolume"),
    (Topic.CONTAINER_SETUP, r"(?:Create|Run)Container\w*Error"),
    (Topic.INVALID_SPEC, r"InvalidRay\w+(?:Spec|Metadata)|ValidationFailed"),
    (
        Topic.CREATE_REFUSED,
        r"Failed(?:To)?Create(?:HeadPod|WorkerPod|RayCluster|RayJobSubmitter|Service|Role)\w*",
    ),
    (Topic.PREEMPTION, "Preempt(?:ed|ing|ionByScheduler)"),
    (Topic.EVICTION, r"Evicted|EvictionByEvictionAPI|DeletionBy\w+|TerminationByKubelet|NodeLost"),
)
# KubeRay retries the first two at once, and goes on after the third.
_HARMLESS = ("already exists", "the object has been modified", "RayCluster spec warning")
_NODE_COUNT = lazy_regex(r"(?:^|, )(\d{1,6}) (?=[A-Za-z])")
_NODE_PROBLEMS = (
    (NodeProblem.RESOURCE, r"Insufficient (\S+)"),
    (NodeProblem.SELECTOR, r"match (?:Pod's )?node (affinity|selector)"),
    (NodeProblem.TAINT, r"taints?(?: \{(.*?):? ?\})?"),
    (NodeProblem.VOLUME, r"(.*[Vv]olume.*)"),
    (NodeProblem.OTHER, r"(.*)"),
)


def parse_message(
    text: str, reason: str = "", is_problem: bool = False
) -> tuple[Topic, dict[str, str]] | None:
    """Return the message's topic and its named parts. `detail` is the part that gives the cause."""
    for topic, regex, _ in _FORMS:
        if match := re.search(regex, text, re.DOTALL):
            parts = {name: part.strip() for name, part in match.groupdict().items() if part}
            return topic, parts | (_go_fields(text) if topic is Topic.POD_DELETED else {})
    if any(phrase in text for phrase in _HARMLESS):
        return None
    for topic, regex in _REASONS:
        if re.fullmatch(regex, reason):
            return topic, {"detail": re.sub(rf"^(?:Failed [\w ]{{1,60}} )?{_NAME}/[\w.-]*[:,] ", "", text)}
    return (Topic.OTHER_PROBLEM, {"detail": text}) if is_problem else None


def _go_fields(text: str) -> dict[str, str]:
    """Read how the Ray container ended, which KubeRay prints as a Go struct."""
    fields = re.findall(r"[{,](ExitCode|Reason|FinishedAt):([^,]{0,60})", text)
    return dict([*re.findall(r"(status):? (?:is )?([A-Z]\w+)", text), *fields][::-1])


def node_problems(detail: str) -> list[tuple[int, NodeProblem, str]]:
    """Split the scheduler's explanation into (number of nodes, problem, its resource, taint or text).

    The number is 0 for a problem of the pod itself. Control-plane nodes are left out if there are others.
    """
    first_sentence = re.split(r"\.(?: |$)", detail, maxsplit=1)[0]
    own, *parts = _NODE_COUNT.split(first_sentence)
    reasons = [(0, own)] * bool(own) + list(zip(map(int, parts[::2]), parts[1::2], strict=True))
    found = []
    for count, reason in reasons:
        matches = ((problem, re.search(regex, reason)) for problem, regex in _NODE_PROBLEMS)
        found += [next((count, problem, match[1] or "") for problem, match in matches if match)]
    found.sort(key=lambda each: each[1].value)
    return [each for each in found if "node-role.kubernetes.io/" not in each[2]] or found
