"""Serve's deployments: their limits and replicas, and how long requests wait for them."""

from contextlib import suppress

from msgspec import Struct, field

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.json_files import read_document
from raydoctor.facts.performance.jobs import of_this_session
from raydoctor.facts.performance.metrics import Series, select
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers import serve_access_log
from raydoctor.parsers.serve_access_log import LoggedRequest

_AT_CAPACITY = scan_for(
    "Replica at capacity of max_ongoing_requests=",
    regex=r",\d{3} (?P<name>\S+) .*? Replica at capacity of max_ongoing_requests=(?P<limit>\d{1,9})",
    files=("replica_*",),
)
_REPLICA_SETTLED = scan_for(" started successfully on node", ", the replica will be stopped")
# About 2,000 requests.
_TAIL_BYTES = 250_000


class Autoscaling(Struct):
    max_replicas: int = 0


class DeploymentConfig(Struct):
    max_ongoing_requests: int = 0
    # Its name before Ray 2.10.
    max_concurrent_queries: int = 0
    autoscaling_config: Autoscaling | None = None


class Replica(Struct):
    state: str = ""
    actor_id: str = ""
    node_id: str = ""
    pid: int = 0


class Deployment(Struct):
    name: str = ""
    application: str = ""
    deployment_config: DeploymentConfig = field(default_factory=DeploymentConfig)
    target_num_replicas: int = 0
    replicas: list[Replica] = []

    @property
    def running(self) -> list[Replica]:
        return [replica for replica in self.replicas if replica.state == "RUNNING"]

    @property
    def limit(self) -> int:
        """The requests that one replica takes at once."""
        return self.deployment_config.max_ongoing_requests or self.deployment_config.max_concurrent_queries

    @property
    def log_name(self) -> str:
        return f"{self.application}_{self.name}"

    def select(self, facts: Facts, metric: str, **labels: str) -> list[Series]:
        return select(
            facts, f"ray_serve_{metric}", application=self.application, deployment=self.name, **labels
        )

    def job_ids(self, facts: Facts) -> set[str]:
        ids = {replica.actor_id for replica in self.replicas}
        return {actor.job_id for actor in optional(tables.actors, facts) if actor.actor_id in ids}


class _Application(Struct):
    deployments: dict[str, Deployment] = {}


class _ServeDetails(Struct):
    applications: dict[str, _Application] = {}


class Wait(Struct):
    """One request, as the proxy and the replica timed it."""

    time: float
    queued: float
    handled: float
    evidence: list[Evidence]


class Refusal(Struct):
    """A replica turned a request away, since it had `limit` of them already."""

    hit: Hit
    log_name: str
    limit: int


@view
def deployments(facts: Facts) -> list[Deployment]:
    actors = optional(tables.actors, facts)
    if actors and not any(actor.alive and actor.class_name == "ServeController" for actor in actors):
        return []
    found = []
    for name, application in read_document(facts, "cluster/serve.json", _ServeDetails).applications.items():
        for deployment in application.deployments.values():
            deployment.application = name
            found.append(deployment)
    return found


def refusals(facts: Facts) -> list[Refusal]:
    hits = of_this_session(facts.hits(_AT_CAPACITY))
    return [Refusal(hit, hit.groups["name"], int(hit.groups["limit"])) for hit in hits]


def replica_settled_after(facts: Facts, deployment: str, earlier: Hit) -> bool:
    """Return whether a replica of the deployment later started, or failed for good."""
    marks = (f"deployment='{deployment}'", f"{deployment}#")
    return any(
        hit.follows(earlier) and any(mark in hit.line.text for mark in marks)
        for hit in facts.hits(_REPLICA_SETTLED)
    )


def recent_waits(facts: Facts, log_name: str) -> list[Wait]:
    """Return a deployment's last requests, oldest first. `log_name` is "APPLICATION_DEPLOYMENT"."""
    waits = []
    for member in _logs(facts, f"replica_{log_name}_"):
        for request_id, handled in last_requests(member).items():
            if request_id in proxied(facts):
                proxy, whole = proxied(facts)[request_id]
                lines = [
                    Evidence(proxy.cited_as, None, whole.text),
                    Evidence(member.cited_as, None, handled.text),
                ]
                time = facts.clock.from_local(proxy.host, whole.ended)
                waits.append(Wait(time, max(whole.seconds - handled.seconds, 0), handled.seconds, lines))
    return sorted(waits, key=lambda wait: wait.time)


@view
def proxied(facts: Facts) -> dict[str, tuple[Member, LoggedRequest]]:
    proxies = _logs(facts, "proxy_")
    return {key: (log, request) for log in proxies for key, request in last_requests(log).items()}


def _logs(facts: Facts, prefix: str) -> list[Member]:
    logs = (member for member in facts.bundle.members if member.area == "logs")
    return [log for log in logs if log.name.startswith(prefix) and log.name.endswith(".log")]


def last_requests(member: Member) -> dict[str, LoggedRequest]:
    # These lines are too common to be anchors of the one pass over the logs.
    tail = b""
    with suppress(OSError):
        for chunk in member.chunks():
            tail = (tail + chunk)[-_TAIL_BYTES:]
    return serve_access_log.parse(tail.decode(errors="replace"))
