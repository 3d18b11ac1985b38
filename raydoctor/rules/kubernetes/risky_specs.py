"""Settings in a cluster's spec that often cause failures. Each is a note, or a warning if one happened."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.kubernetes.messages import messages
from raydoctor.facts.kubernetes.objects import ray_resources
from raydoctor.facts.kubernetes.resources import ClusterSpec, GroupSpec
from raydoctor.facts.kubernetes.terminations import OOM_KILLED, terminations
from raydoctor.facts.object_store import shm_complaints
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.kubernetes.messages import Topic
from raydoctor.parsers.kubernetes.values import parse_quantity, parse_ray_image
from raydoctor.phrases import size
from raydoctor.rules.base import Observation
from raydoctor.rules.kubernetes.checks import kuberay_check

# Ray's default size of the object store, as a share of the container's memory.
_STORE_SHARE = 0.3


class _Risk(NamedTuple):
    title: str
    summary: str
    remedy: str
    # The field, for the citation.
    field: str
    # Failures that this setting can cause, and that happened.
    symptoms: list[Evidence]


@kuberay_check("kuberay-spec-risky")
def risky_specs(facts: Facts) -> Iterator[Observation]:
    # A RayJob or RayService holds a copy of its cluster's spec.
    seen: set[str] = set()
    for resource in ray_resources(facts):
        spec = resource.cluster_spec
        for risk in (
            *(r for group in spec.groups for r in _of_group(facts, group)),
            *_of_images(facts, spec),
        ):
            if risk.title not in seen:
                seen.add(risk.title)
                consequence = "The input shows a failure of that kind." if risk.symptoms else ""
                yield Observation(
                    severity="warning" if risk.symptoms else "info",
                    title=risk.title,
                    summary=f"{risk.summary} {consequence}".strip(),
                    remedy=risk.remedy,
                    evidence=[
                        resource.cite(f"{resource.title}: {risk.title}", risk.field),
                        *risk.symptoms[:2],
                    ],
                    key=risk.title,
                )


def _of_group(facts: Facts, group: GroupSpec) -> Iterator[_Risk]:
    name = "The head" if group.group_name == "headgroup" else f"Group {group.group_name}"
    resources, parameters = group.ray_container.resources, group.ray_start_params
    cpus, cpu_limit = parse_quantity(parameters.get("num-cpus", "")), resources.limit("cpu")
    store, memory = parse_quantity(parameters.get("object-store-memory", "")), resources.limit("memory")
    ended = [each for each in optional(terminations, facts) if each.pod.group == group.group_name]
    out_of_memory = [each.evidence[0] for each in ended if each.reason == OOM_KILLED and each.is_main]
    # KubeRay itself rounds a fractional limit up.
    if cpus and cpu_limit and cpus >= cpu_limit + 1:
        probes = [m for m in messages(facts, Topic.PROBE_KILL) if m.pod and m.pod.group == group.group_name]
        yield _Risk(
            f"{name} offers Ray {cpus:g} CPUs, but its limit is {cpu_limit:g}",
            "Ray runs more tasks at once than the container has CPU time for. They are throttled, they "
            "need more memory together, and health checks can time out.",
            "Remove `num-cpus` from `rayStartParams`, so that KubeRay takes it from the limit.",
            "num-cpus",
            [*out_of_memory, *(message.evidence for message in probes)],
        )
    if store and memory and store >= memory:
        yield _Risk(
            f"{name} has an object store of {size(store)}, but a memory limit of {size(memory)}",
            "The object store counts against the limit, so the container is killed before the store is full.",
            "Remove `object-store-memory` from `rayStartParams`, or set it to about 30% of the limit.",
            "object-store-memory",
            out_of_memory or [each.evidence[0] for each in ended if each.is_looping],
        )
    elif (shm := group.shm_size) and shm < (needed := store or (memory or 0) * _STORE_SHARE):
        yield _Risk(
            f"{name} has a /dev/shm of {size(shm)} for an object store of {size(needed)}",
            "Ray then keeps its objects on disk, which is slow, or refuses to start.",
            "Raise the `sizeLimit` of the volume at `/dev/shm`, or remove the volume so that KubeRay adds "
            "its own.",
            "sizeLimit",
            optional(shm_complaints, facts),
        )


def _of_images(facts: Facts, spec: ClusterSpec) -> Iterator[_Risk]:
    head_image = spec.head_group_spec.ray_container.image
    head = parse_ray_image(head_image)
    crashes = [each for each in optional(terminations, facts) if each.reason != OOM_KILLED]
    if head and re.fullmatch(r"\d+\.\d+\.\d+", spec.ray_version) and spec.ray_version != head.ray:
        yield _Risk(
            f"rayVersion is {spec.ray_version}, but the head's image has Ray {head.ray}",
            "KubeRay chooses features and health checks by `rayVersion`, so it may use ones that this Ray "
            "lacks.",
            f'Set `rayVersion: "{head.ray}"`.',
            "rayVersion",
            [each.evidence[0] for each in crashes if each.container == "autoscaler"],
        )
    for group in spec.worker_group_specs:
        image = group.ray_container.image
        worker = parse_ray_image(image)
        # Ray's CPU and GPU images of one version work together.
        if head and worker and head.ray == worker.ray and len({head.python, worker.python} - {None}) <= 1:
            continue
        if head_image and image not in ("", head_image):
            yield _Risk(
                f"Group {group.group_name} has another image than the head",
                f"The head has `{head_image}`, and the group has `{image}`. A worker can join only if it "
                "has the same versions of Ray and Python as the head.",
                "Build all images of a cluster with the same versions of Ray and Python.",
                image,
                [each.evidence[0] for each in crashes if each.pod.group == group.group_name and each.is_main],
            )
