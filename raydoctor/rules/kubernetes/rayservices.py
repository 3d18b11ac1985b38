"""RayServices whose applications fail, or that do not become ready."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.messages import messages
from raydoctor.facts.kubernetes.objects import kubernetes_objects, ray_resources
from raydoctor.facts.kubernetes.resources import RayService, RayServiceUnit
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.kubernetes.messages import Topic
from raydoctor.parsers.kubernetes.values import parse_time
from raydoctor.phrases import duration
from raydoctor.rules.base import Observation, Severity
from raydoctor.rules.kubernetes.checks import kuberay_check
from raydoctor.rules.kubernetes.wording import error_in, quoted, with_reason

_FAILED = {"DEPLOY_FAILED": "failed to deploy", "UNHEALTHY": "is unhealthy"}
# Enough for a new node, a large image and a large model.
_READY_SECONDS = 30 * 60
_RECENT_SECONDS = 10 * 60


@kuberay_check("rayservice-failed")
def failed_services(facts: Facts) -> Iterator[Observation]:
    for service in ray_resources(facts):
        if isinstance(service, RayService) and not service.is_suspended:
            failed = [unit for unit in service.unready_units if unit.status in _FAILED]
            yield from (_failed_unit(service, unit) for unit in failed)
            yield from _not_ready(facts, service, is_explained=bool(failed))


def _failed_unit(service: RayService, unit: RayServiceUnit) -> Observation:
    error = error_in(unit.message)
    summary = f"Serve says: {quoted(error)}." if error else f"Its status is {unit.status}."
    if service.is_upgrading and unit.cluster == service.clusters[1]:
        summary += (
            f" This is on the new cluster {unit.cluster}. The upgrade cannot finish, and the old one keeps "
            "serving."
        )
    cited = service.cite(f"{service.title}: {_name(unit)} {unit.status}: {error}", error, unit.status)
    title = with_reason(f"In {service.title}, {_name(unit)} {_FAILED[unit.status]}", error)
    return _observe("error", title, summary, cited, f"{service.name} {unit.application}")


def _not_ready(facts: Facts, service: RayService, is_explained: bool) -> Iterator[Observation]:
    ready = service.status.condition("Ready")
    waiting = next((unit for unit in service.unready_units if unit.message), None)
    reason = (
        f" Serve says of {_name(waiting)}: {quoted(waiting.message)}." if waiting and not is_explained else ""
    )
    if ready and ready.reason == "InitializingTimeout":
        title = f"{service.title} timed out before it became ready"
        cited = service.cite(f"{service.title}: {ready.reason}: {ready.message}", ready.reason)
        observation = _observe(
            "error", title, f"KubeRay says: {quoted(ready.message)}.{reason}", cited, service.name
        )
        observation.times = [parse_time(ready.last_transition_time)]
        observation.remedy = (
            "KubeRay does not try again. Fix what delayed the start, or raise the annotation "
            "`ray.io/initializing-timeout`. Then delete the RayService and create it again."
        )
        yield observation
    elif not (is_explained or service.is_healthy) and service.clusters:
        seconds = _seconds_waited(facts, service)
        lasted = f" after {duration(seconds)}" if seconds else ""
        cited = service.cite(f"{service.title}: clusters {', '.join(service.clusters)}", service.clusters[-1])
        severity: Severity = "warning" if service.is_upgrading else "error"
        title, summary = f"{service.title} is not ready{lasted}", "No pod serves its requests."
        if service.is_upgrading:
            old, new = service.clusters
            title = f"The upgrade of {service.title} has not finished{lasted}"
            summary = (
                f"The new cluster {new} is not ready, so {old} keeps serving. Both need resources at the "
                "same time."
            )
        if seconds is None or seconds > _READY_SECONDS:
            yield _observe(severity if seconds else "info", title, summary + reason, cited, service.name)


def _seconds_waited(facts: Facts, service: RayService) -> float | None:
    condition = service.status.condition("UpgradeInProgress" if service.is_upgrading else "Ready")
    if condition and facts.clock.now and (since := parse_time(condition.last_transition_time)):
        return facts.clock.now - since
    # Before KubeRay 1.3 there are no conditions. A pending cluster has waited since it was created.
    pending = service.status.pending_service_status.ray_cluster_name
    cluster = kubernetes_objects(facts).resource("RayCluster", pending) if pending else None
    return cluster.metadata.age if cluster else None


@kuberay_check("rayservice-failed")
def refused_configs(facts: Facts) -> Iterator[Observation]:
    """Report a config that the dashboard rejects. Other failures are normal while it starts."""
    for message in messages(facts, Topic.SERVE_CONFIG_REFUSED):
        service = kubernetes_objects(facts).resource("RayService", message.name)
        is_current = (message.age or 0) < _RECENT_SECONDS
        if (
            "400 Bad Request" in message.text
            and is_current
            and not (service and service.is_healthy and message.age is None)
        ):
            title = f"Ray Serve rejects the `serveConfigV2` of {service.title if service else 'a RayService'}"
            summary = f"The dashboard says: {quoted(message.text.partition('400 Bad Request')[2])}."
            yield _observe("error", title, summary, message.evidence, f"{message.name} config")


def _name(unit: RayServiceUnit) -> str:
    application = f"application {unit.application}"
    return f"deployment {unit.deployment} of {application}" if unit.deployment else application


def _observe(severity: Severity, title: str, summary: str, evidence: Evidence, key: str) -> Observation:
    return Observation(
        severity=severity, title=title, summary=summary, evidence=[evidence], key=key, ongoing=True
    )
