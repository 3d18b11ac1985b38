"""KubeRay's custom resources, with the fields of versions 1.1 and later."""

import re
from typing import NamedTuple

from msgspec import field

from raydoctor.facts.kubernetes.base import ApiObject, Part, Status
from raydoctor.facts.kubernetes.pods import ContainerSpec, PodSpec
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.kubernetes.values import parse_quantity
from raydoctor.text.lazy_regex import lazy_regex

_SHELL_OPERATOR = lazy_regex(r"""(?:[^'";&|\\]|\\.|'[^']*'|"[^"]*")*(&&|\|\|?|;)\s*\S""")


class PodTemplate(Part):
    spec: PodSpec = field(default_factory=PodSpec)


class GroupSpec(Part):
    # The head's group has no name in the spec. This is the one in its pod's label.
    group_name: str = "headgroup"
    ray_start_params: dict[str, str] = {}
    template: PodTemplate = field(default_factory=PodTemplate)

    @property
    def ray_container(self) -> ContainerSpec:
        return next(iter(self.template.spec.containers), ContainerSpec())

    @property
    def shm_size(self) -> float | None:
        """The size limit of a volume that the spec mounts at /dev/shm."""
        names = [mount.name for mount in self.ray_container.volume_mounts if mount.mount_path == "/dev/shm"]
        limits = (
            volume.empty_dir.size_limit for volume in self.template.spec.volumes if volume.name in names
        )
        return parse_quantity(next(limits, ""))


class Spec(Part):
    suspend: bool = False


class CustomResource(ApiObject):
    spec: Spec = field(default_factory=Spec)
    status: Status = field(default_factory=Status)

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}".strip()

    @property
    def has_status(self) -> bool:
        return self.status != type(self.status)()

    @property
    def is_applied(self) -> bool:
        """False for a manifest that was pasted from a file."""
        return self.has_status or bool(self.metadata.creation_timestamp)

    @property
    def is_suspended(self) -> bool:
        return self.spec.suspend or self.status.holds("RayClusterSuspended") or self.status.holds("Suspended")


class ClusterSpec(Spec):
    ray_version: str = ""
    head_group_spec: GroupSpec = field(default_factory=GroupSpec)
    worker_group_specs: list[GroupSpec] = []

    @property
    def groups(self) -> list[GroupSpec]:
        return [self.head_group_spec, *self.worker_group_specs]


class ClusterStatus(Status):
    state: str = ""
    desired_worker_replicas: int = 0
    available_worker_replicas: int = 0
    observed_generation: int = 0


class RayCluster(CustomResource):
    spec: ClusterSpec = field(default_factory=ClusterSpec)
    status: ClusterStatus = field(default_factory=ClusterStatus)

    @property
    def cluster_spec(self) -> ClusterSpec:
        return self.spec

    @property
    def clusters(self) -> list[str]:
        return [self.name]

    @property
    def is_healthy(self) -> bool:
        """True if the head and all workers are up. `state` alone stays "ready" once it has been."""
        status, head = self.status, self.status.condition("HeadPodReady")
        is_current = not status.observed_generation or status.observed_generation >= self.metadata.generation
        has_workers = status.available_worker_replicas >= status.desired_worker_replicas
        return status.state == "ready" and is_current and has_workers and (head is None or head.holds)


class JobSpec(Spec):
    entrypoint: str = ""
    submission_mode: str = ""
    shutdown_after_job_finishes: bool = False
    ttl_seconds_after_finished: int = 0
    ray_cluster_spec: ClusterSpec = field(default_factory=ClusterSpec)

    @property
    def unquoted_operator(self) -> str | None:
        """An operator in the entrypoint at which the submitter's shell ends the `ray job submit` command."""
        found = _SHELL_OPERATOR.match(self.entrypoint[:5000])
        return found[1] if found else None


class JobStatus(Status):
    # Ray's submission id.
    job_id: str = ""
    ray_cluster_name: str = ""
    # Ray's status of the job, and KubeRay's of the whole RayJob.
    job_status: str = ""
    job_deployment_status: str = ""
    start_time: str = ""
    end_time: str = ""

    @property
    def deadline_seconds(self) -> int | None:
        """The deadline that the message says has passed."""
        stated = re.search(r"DeadlineSeconds: (\d{1,9})", self.message)
        return int(stated[1]) if stated else None


class RayJob(CustomResource):
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)

    @property
    def cluster_spec(self) -> ClusterSpec:
        return self.spec.ray_cluster_spec

    @property
    def clusters(self) -> list[str]:
        return [name for name in (self.status.ray_cluster_name,) if name]

    @property
    def job_id(self) -> str:
        """The id by which findings name this job."""
        return self.status.job_id or self.name

    @property
    def is_healthy(self) -> bool:
        return self.status.job_status in ("RUNNING", "SUCCEEDED")

    @property
    def is_suspended(self) -> bool:
        """True if the job is suspended. KubeRay ignores `spec.suspend` once the job has ended."""
        status = self.status.job_deployment_status
        return status == "Suspended" or (self.spec.suspend and status not in ("Complete", "Failed"))

    @property
    def has_failed(self) -> bool:
        """True if the job failed and will not be retried. In early versions, it is then "Complete"."""
        status = self.status
        if status.job_status == "SUCCEEDED" or status.job_deployment_status == "Retrying":
            return False
        return status.job_deployment_status in ("Failed", "ValidationFailed") or status.job_status == "FAILED"

    @property
    def has_run(self) -> bool:
        return self.status.job_status not in ("", "PENDING")

    def cite_status(self) -> Evidence:
        status = self.status
        words = (
            status.job_deployment_status,
            status.job_status,
            status.reason,
            status.message.partition("\n")[0],
        )
        return self.cite(f"RayJob {self.name}: {', '.join(filter(None, words))}", *reversed(words))


class ServeStatus(Part):
    """The status of a Serve application, or of one of its deployments."""

    status: str = ""
    message: str = ""
    serve_deployment_statuses: "dict[str, ServeStatus]" = {}


class RayServiceUnit(NamedTuple):
    """A deployment, or an application if `deployment` is empty."""

    cluster: str
    application: str
    deployment: str
    status: str
    message: str


class ServiceClusterStatus(Part):
    ray_cluster_name: str = ""
    application_statuses: dict[str, ServeStatus] = {}


class ServiceSpec(Spec):
    ray_cluster_config: ClusterSpec = field(default_factory=ClusterSpec)


class ServiceStatus(Status):
    service_status: str = ""
    active_service_status: ServiceClusterStatus = field(default_factory=ServiceClusterStatus)
    pending_service_status: ServiceClusterStatus = field(default_factory=ServiceClusterStatus)


class RayService(CustomResource):
    spec: ServiceSpec = field(default_factory=ServiceSpec)
    status: ServiceStatus = field(default_factory=ServiceStatus)

    @property
    def cluster_spec(self) -> ClusterSpec:
        return self.spec.ray_cluster_config

    @property
    def clusters(self) -> list[str]:
        """The active cluster, then the pending one."""
        both = (self.status.active_service_status, self.status.pending_service_status)
        return [each.ray_cluster_name for each in both if each.ray_cluster_name]

    @property
    def unready_units(self) -> list[RayServiceUnit]:
        """The deployments that are not healthy, or their application if none of them says why."""
        found = []
        for cluster in (self.status.active_service_status, self.status.pending_service_status):
            for name, application in cluster.application_statuses.items():
                deployments = application.serve_deployment_statuses.items()
                unready = {
                    key: each for key, each in deployments if each.message and each.status != "HEALTHY"
                }
                for key, each in (
                    (unready or {"": application}).items() if application.status != "RUNNING" else ()
                ):
                    found.append(
                        RayServiceUnit(cluster.ray_cluster_name, name, key, each.status, each.message)
                    )
        return found

    @property
    def is_upgrading(self) -> bool:
        return len(self.clusters) == 2

    @property
    def is_healthy(self) -> bool:
        is_ready = self.status.holds("Ready") or self.status.service_status == "Running"
        return is_ready and not self.is_upgrading


Resource = RayCluster | RayJob | RayService
