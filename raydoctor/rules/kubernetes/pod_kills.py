"""Pods that Kubernetes killed or evicted for lack of memory or disk space."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.pod_kills import PodEnding, pod_endings
from raydoctor.phrases import plural
from raydoctor.rules.base import Observation, check, subjects


@check("oom-kernel")
def killed_pods(facts: Facts) -> Iterator[Observation]:
    for ending in pod_endings(facts):
        pod = f"pod {ending.pod}" if ending.pod else "a pod"
        if ending.cause == "oom":
            container = f"container `{ending.container}`" if ending.container else "a container"
            limit = f" of {ending.memory_limit}" if ending.memory_limit else ""
            restarts = f" It has restarted {plural(ending.restarts, 'time')}." if ending.restarts else ""
            summary = (
                f"The kernel killed {container} of {pod} at its memory limit{limit} or when its machine ran "
                f"out of memory. Every process in it ended, without a word in its logs.{restarts}"
            )
            yield _observe_pod(
                facts, ending, f"{pod.capitalize()} was OOMKilled", summary, _oom_remedy(ending)
            )
        elif ending.cause == "memory-eviction":
            summary = f"Kubernetes evicted {pod} because its machine was short of memory: `{ending.message}`"
            remedy = (
                "Set the pod's memory request equal to its limit, so that the machine is not overcommitted."
            )
            yield _observe_pod(
                facts, ending, f"{pod.capitalize()} was evicted for lack of memory", summary, remedy
            )


def _oom_remedy(ending: PodEnding) -> str:
    if "operator" in ending.pod or ending.container == "autoscaler":
        return "Raise that container's `resources.limits.memory`."
    if "head" in ending.pod or "head" in ending.container:
        return (
            'Raise the head\'s `resources.limits.memory`, and keep tasks off it with `num-cpus: "0"` in its '
            "`rayStartParams`. The GCS, the dashboard, job drivers and the object store all count against it."
        )
    return ""


@check("disk-full")
def evicted_pods(facts: Facts) -> Iterator[Observation]:
    for ending in pod_endings(facts):
        if ending.cause == "disk-eviction":
            pod = f"pod {ending.pod}" if ending.pod else "a pod"
            yield _observe_pod(
                facts,
                ending,
                f"{pod.capitalize()} was evicted for lack of disk space",
                f"Kubernetes evicted {pod}: `{ending.message}` Ray's logs, spilled objects and runtime "
                f"environments all count as its ephemeral storage.",
                "Mount a larger volume at `/tmp/ray`, or raise the pod's `ephemeral-storage` request and "
                "limit.",
            )


def _observe_pod(facts: Facts, ending: PodEnding, title: str, summary: str, remedy: str) -> Observation:
    # A pasted pod's name matches no host, and would only rule out links.
    host = ending.pod if any(entry.name == ending.pod for entry in facts.bundle.manifest.hosts) else ""
    return Observation(
        severity="error",
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=ending.evidence,
        key=ending.cause,
        subjects=subjects(("address", ending.address), ("host", host)),
        nodes=[name for name in (ending.address or ending.pod,) if name],
        first_seen=ending.time,
        last_seen=ending.time,
        # The head's container holds the GCS, whose loss every node feels.
        struck="gcs" if "head" in ending.pod and ending.container != "autoscaler" else None,
    )
