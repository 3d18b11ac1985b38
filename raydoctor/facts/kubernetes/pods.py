"""A pod, and the part that it and each of its containers play in a Ray cluster."""

import re
from collections.abc import Iterator
from enum import Enum

from msgspec import Struct, field

from raydoctor.facts.kubernetes.base import ApiObject, Part, Status
from raydoctor.parsers.kubernetes.containers import is_sidecar_name
from raydoctor.parsers.kubernetes.values import parse_quantity


class PodRole(Enum):
    HEAD = "head"
    WORKER = "worker"
    SUBMITTER = "submitter"
    OPERATOR = "operator"
    OTHER = ""


class ContainerRole(Enum):
    # In a head or worker pod, it runs Ray.
    MAIN = "main"
    INIT = "init"
    SIDECAR = "sidecar"


class Resources(Part):
    limits: dict[str, str] = {}
    requests: dict[str, str] = {}

    def limit(self, name: str) -> float | None:
        return parse_quantity(self.limits.get(name, ""))

    def request(self, name: str) -> str:
        """Return the request for a resource. Kubernetes uses the limit if none is set."""
        return self.requests.get(name) or self.limits.get(name, "")


class VolumeMount(Part):
    name: str = ""
    mount_path: str = ""


class EmptyDir(Part):
    size_limit: str = ""


class Volume(Part):
    name: str = ""
    empty_dir: EmptyDir = field(default_factory=EmptyDir)


class ContainerSpec(Part):
    name: str = ""
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    volume_mounts: list[VolumeMount] = []
    # "Always" makes an init container a sidecar.
    restart_policy: str = ""


class PodSpec(Part):
    # The main container is first.
    containers: list[ContainerSpec] = []
    init_containers: list[ContainerSpec] = []
    volumes: list[Volume] = []
    node_name: str = ""
    node_selector: dict[str, str] = {}


class State(Part):
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started_at: str = ""
    finished_at: str = ""


class States(Part):
    """A container's state. At most one field is set."""

    waiting: State | None = None
    running: State | None = None
    terminated: State | None = None


class ContainerStatus(Part):
    name: str = ""
    ready: bool | None = None
    restart_count: int = 0
    state: States = field(default_factory=States)
    last_state: States = field(default_factory=States)


class PodStatus(Status):
    phase: str = ""
    pod_ip: str = field(default="", name="podIP")
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Container(Struct):
    spec: ContainerSpec
    status: ContainerStatus
    role: ContainerRole

    @property
    def name(self) -> str:
        return self.status.name


class Pod(ApiObject):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def role(self) -> PodRole:
        if (node_type := self.label("ray.io/node-type")) in ("head", "worker"):
            return PodRole(node_type)
        if self.label("app.kubernetes.io/name") == "kuberay-operator":
            return PodRole.OPERATOR
        names = [container.name for container in self.spec.containers]
        if "ray-job-submitter" in names[:1] or (self.label("job-name") and not node_type):
            return PodRole.SUBMITTER
        hints = (role_by_name(name) for name in (self.name, *names[:1]))
        return next((role for role in hints if role is not PodRole.OTHER), PodRole.OTHER)

    @property
    def cluster(self) -> str:
        return self.label("ray.io/cluster")

    @property
    def group(self) -> str:
        return self.label("ray.io/group")

    @property
    def group_key(self) -> str:
        """A key that the pods of one group share: their labels, or else the start of their names."""
        return f"{self.cluster}/{self.group}" if self.group else self.name.rpartition("-")[0]

    @property
    def containers(self) -> Iterator[Container]:
        """Yield each container that has a status, with its spec. The two lists differ in order."""
        specs = {spec.name: spec for spec in (*self.spec.containers, *self.spec.init_containers)}
        first = self.spec.containers[0].name if self.spec.containers else None
        for status in self.status.init_container_statuses:
            spec = specs.get(status.name, ContainerSpec())
            yield Container(
                spec, status, ContainerRole.SIDECAR if spec.restart_policy else ContainerRole.INIT
            )
        for status in self.status.container_statuses:
            is_main = first in (None, status.name) and not is_sidecar_name(status.name)
            role = ContainerRole.MAIN if is_main else ContainerRole.SIDECAR
            yield Container(specs.get(status.name, ContainerSpec()), status, role)

    @property
    def main(self) -> Container | None:
        return next((each for each in self.containers if each.role is ContainerRole.MAIN), None)

    @property
    def is_running(self) -> bool:
        return self.main is not None and self.main.status.state.running is not None

    @property
    def is_scheduled(self) -> bool:
        if condition := self.status.condition("PodScheduled"):
            return condition.holds
        return bool(self.spec.node_name or self.status.phase != "Pending" or self.status.container_statuses)

    @property
    def is_being_created(self) -> bool:
        """True while its node prepares its volumes, its network and its first image."""
        states = [each.status.state.waiting for each in self.containers]
        return bool(states) and all(
            state and state.reason in ("ContainerCreating", "PodInitializing") for state in states
        )

    @property
    def is_starting(self) -> bool:
        """True if a container is still to be started, or started again."""
        if self.status.phase in ("Succeeded", "Failed") or self.metadata.deletion_timestamp:
            return False
        return self.status.phase == "Pending" or any(each.status.state.waiting for each in self.containers)


def role_by_name(name: str) -> PodRole:
    """KubeRay names pods CLUSTER-head-x7k2p and CLUSTER-GROUP-worker-x7k2p, or CLUSTER-worker-GROUP-x7k2p."""
    if "kuberay-operator" in name:
        return PodRole.OPERATOR
    roles = re.findall(r"-(head|worker)(?=-|$)", name)
    return PodRole(roles[-1]) if roles else PodRole.OTHER


def pod_named(name: str, cluster: str = "") -> Pod:
    """Make a pod of which only the name is known, such as one that has been deleted."""
    pod = Pod(kind="Pod")
    pod.metadata.name, pod.metadata.labels["ray.io/cluster"] = name, cluster
    return pod
