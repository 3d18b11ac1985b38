"""Phrases and links that the Kubernetes rules share."""

import re
from collections.abc import Sequence

from raydoctor import phrases
from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.facts.kubernetes.pods import Pod, PodRole
from raydoctor.facts.processes.identity import Role
from raydoctor.parsers.traceback.chains import parse_text
from raydoctor.phrases import listing, plural, shorten
from raydoctor.rules.base import Severity, Subject, subjects

# After this long, a failure that the cluster has recovered from is no longer an error.
_OLD_SECONDS = 6 * 3600
_MAIN_PROCESS: dict[PodRole, Role] = {
    PodRole.HEAD: "gcs",
    PodRole.WORKER: "raylet",
    PodRole.SUBMITTER: "driver",
}


def name_pods(pods: Sequence[Pod]) -> str:
    """Return, for example, "head pod demo-head-x7k2p" or "3 worker pods of group gpu"."""
    roles = {pod.role for pod in pods}
    noun = f"{roles.pop().value} pod".strip() if len(roles) == 1 else "pod"
    groups = listing(pod.group for pod in pods if pod.group) if noun == "worker pod" else ""
    if len(pods) > 1:
        head = " (the head among them)" if noun == "pod" and PodRole.HEAD in roles else ""
        return plural(len(pods), noun) + (f" of group {groups}" if groups else head)
    if not pods or not pods[0].name:
        return "the head pod" if noun == "head pod" else f"a {noun}"
    return f"{noun} {pods[0].name}" + (f" (group {groups})" if groups else "")


def quoted(text: str, limit: int = 300) -> str:
    return phrases.quoted(text, limit)


def with_reason(title: str, reason: str) -> str:
    """Add the cause to a title, because the verdict quotes only the title."""
    return f"{title}: {shorten(' '.join(reason.split()), 160).rstrip('.')}" if reason.strip() else title


def error_in(text: str) -> str:
    """Return the root exception of the last traceback in a message, or else its last line."""
    if chains := parse_text(text):
        return str(chains[-1].root)
    return next((line for line in reversed(text.splitlines()) if re.search(r"\w\w", line)), "")


def severity_by_age(seconds: float | None) -> Severity:
    return "warning" if seconds and seconds > _OLD_SECONDS else "error"


def main_process(pods: Sequence[Pod]) -> Role | None:
    """Return the most important Ray process that is missing when these pods do not run."""
    roles = {pod.role for pod in pods}
    return next((process for role, process in _MAIN_PROCESS.items() if role in roles), None)


def job_subjects(facts: Facts, *names: str) -> frozenset[Subject]:
    """Return the RayJobs that own these pods or clusters, as subjects."""
    jobs = map(kubernetes_objects(facts).job_of, dict.fromkeys(names))
    return subjects(*(("job", job.job_id) for job in jobs if job))


def pod_subjects(facts: Facts, pod: Pod) -> frozenset[Subject]:
    # A pod that was not collected matches no host. Its name would only rule out links.
    is_host = any(entry.name == pod.name for entry in facts.bundle.manifest.hosts)
    place = subjects(("address", pod.status.pod_ip), ("host", is_host and pod.name))
    return place | job_subjects(facts, pod.name, pod.cluster)
