"""Find a RayCluster, the RayJob or RayService that owns it, and their pods."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from raydoctor import phrases
from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.platforms.kubernetes.kubectl import Kubectl, ray_container
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import TransportError
from raydoctor.collect.transports.threads import side_by_side
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json

T = TypeVar("T")

_KINDS = ("raycluster", "rayjob", "rayservice")
_NAME = re.compile(r"(?:(raycluster|rayjob|rayservice)s?/)?([a-z0-9][a-z0-9.-]*)", re.IGNORECASE)


@dataclass
class Workload:
    kubectl: Kubectl
    # A RayService that is being upgraded has two: the active one, then the pending one.
    clusters: list[str] = field(default_factory=list)
    resources: list[Json] = field(default_factory=list)
    pods: list[Json] = field(default_factory=list)
    gaps: list[Outcome] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        return {*self.clusters, *(item["metadata"]["name"] for item in self.resources)}

    @property
    def namespace(self) -> str:
        return str([*self.resources, *self.pods][0]["metadata"].get("namespace", ""))

    @property
    def groups(self) -> set[str]:
        """The names of the worker groups, or none if no spec could be read."""
        specs = [item.get("spec") or {} for item in self.resources]
        specs += [spec.get(key) or {} for spec in specs for key in ("rayClusterSpec", "rayClusterConfig")]
        return {group.get("groupName", "") for spec in specs for group in spec.get("workerGroupSpecs") or []}

    @property
    def ray_pods(self) -> list[Json]:
        """The head and worker pods. The first is the head of the first cluster."""
        ours = [pod for name in self.clusters for pod in self.pods if label(pod, "ray.io/cluster") == name]
        return [pod for kind in ("head", "worker") for pod in ours if label(pod, "ray.io/node-type") == kind]

    def attempt(self, source: str, read: Callable[[], T]) -> T | None:
        """Return the result, or record a gap and return None. One forbidden verb must not end the rest."""
        try:
            return read()
        except TransportError as error:
            self.gaps.append(Outcome(source=f"kubernetes {source}", status="failed", reason=str(error)))
            return None


def label(item: Json, name: str) -> str:
    return str(item["metadata"].get("labels", {}).get(name, ""))


def container_status(pod: Json, container: str) -> Json:
    status = pod.get("status", {})
    statuses = [*status.get("containerStatuses", []), *status.get("initContainerStatuses", [])]
    return next((each for each in statuses if each["name"] == container), {})


def why_not_running(pod: Json) -> str | None:
    """Say why the pod's Ray container cannot be entered, or return None if it is running."""
    state = container_status(pod, ray_container(pod)["name"]).get("state", {})
    if "running" in state:
        return None
    status = pod.get("status", {})
    causes = [*state.values(), status, *(c for c in status.get("conditions", []) if c["status"] == "False")]
    reason = next(filter(None, (cause.get("reason") for cause in causes)), status.get("phase", "unknown"))
    return f"its Ray container is not running ({reason})"


def find_workload(kubectl: Kubectl, wanted: str | None, deadline: Deadline) -> Workload:
    workload = Workload(kubectl)
    match = _NAME.fullmatch(wanted or _only_workload(kubectl, deadline))
    if not match:
        raise RaydoctorError(f"--cluster cannot read {wanted!r}. Give NAME, rayjob/NAME or rayservice/NAME.")
    kinds, name = [match[1].lower()] if match[1] else _KINDS, match[2]

    def get(kind: str, name: str) -> Json | None:
        return workload.attempt(kind, lambda: kubectl.get_one(f"{kind}s.ray.io", name, deadline))

    named = next(filter(None, side_by_side(lambda kind: get(kind, name), kinds)), None)
    if named:
        # It does not matter now if the other kinds are forbidden or not installed.
        workload.gaps.clear()
        owner = label(named, "ray.io/originated-from-crd").lower()
        related = [("raycluster", each) for each in _clusters_of(named) if named["kind"] != "RayCluster"]
        related += [(owner, label(named, "ray.io/originated-from-cr-name"))] if owner in _KINDS[1:] else []
        workload.resources = [named, *filter(None, side_by_side(lambda each: get(*each), related))]
    workload.clusters = _clusters_of(named) if named else [name]
    selectors = [f"ray.io/cluster={cluster}" for cluster in workload.clusters]
    selectors += [
        f"job-name={job['metadata']['name']}" for job in workload.resources if job["kind"] == "RayJob"
    ]

    def pods(selector: str) -> list[Json]:
        return workload.attempt("pods", lambda: kubectl.get("pods", deadline, f"--selector={selector}")) or []

    found = {pod["metadata"]["name"]: pod for group in side_by_side(pods, selectors) for pod in group}
    # The size cap drops rows from the end.
    workload.pods = sorted(found.values(), key=_is_healthy_worker)
    if not named and not found:
        if workload.gaps:
            raise RaydoctorError(f"Cannot look for {name}: {workload.gaps[-1].reason}")
        raise RaydoctorError(
            f"Found no RayCluster, RayJob or RayService named {name}. Check --namespace and --context."
        )
    return workload


def _is_healthy_worker(pod: Json) -> bool:
    restarted = any(each.get("restartCount") for each in pod.get("status", {}).get("containerStatuses", []))
    return label(pod, "ray.io/node-type") == "worker" and not restarted and not why_not_running(pod)


def _clusters_of(resource: Json) -> list[str]:
    if resource["kind"] == "RayCluster":
        return [resource["metadata"]["name"]]
    status = resource.get("status", {})
    statuses = (status, status.get("activeServiceStatus", {}), status.get("pendingServiceStatus", {}))
    return list(dict.fromkeys(each["rayClusterName"] for each in statuses if each.get("rayClusterName")))


def _only_workload(kubectl: Kubectl, deadline: Deadline) -> str:
    """Name the namespace's one RayCluster, or the RayService or RayJob that its clusters belong to."""
    try:
        found = kubectl.get("rayclusters.ray.io", deadline)
    except TransportError as error:
        raise RaydoctorError(f"Cannot list RayClusters, so name one with --cluster: {error}") from error
    owners = {
        (label(each, "ray.io/originated-from-crd"), label(each, "ray.io/originated-from-cr-name"))
        for each in found
    }
    if len(found) == 2 and len(owners) == 1 and (owner := owners.pop())[0] == "RayService":
        return "/".join(owner)
    # A RayJob has no cluster before it is admitted, and often none after it has ended.
    with suppress(TransportError):
        found = found or kubectl.get("rayjobs.ray.io,rayservices.ray.io", deadline)
    if not found:
        raise RaydoctorError(
            "This namespace has no RayCluster, RayJob or RayService. Check --namespace and --context."
        )
    names = [item["metadata"]["name"] for item in found]
    if len(names) > 1:
        raise RaydoctorError(f"This namespace has {phrases.listing(names, 10)}. Pick one with --cluster.")
    return f"{found[0]['kind']}/{names[0]}"
