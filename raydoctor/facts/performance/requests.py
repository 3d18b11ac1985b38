"""The last requests that each Serve deployment answered, from its replicas' logs."""

from collections import defaultdict

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Absent, Facts, optional, view
from raydoctor.facts.performance.serve import last_requests, proxied
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.serve_access_log import LoggedRequest
from raydoctor.text.lazy_regex import lazy_regex

_REPLICA_LOG = lazy_regex(r"replica_(.+)_[^_]+\.log")


class Served(Struct):
    log: Member
    request: LoggedRequest
    # The proxy's view of it, which includes its wait for the replica, and any timeout.
    outside: LoggedRequest | None

    @property
    def failed(self) -> bool:
        return self.request.failed or bool(self.outside and self.outside.status == "408")

    def cite(self) -> Evidence:
        return Evidence(self.log.cited_as, None, self.request.text)


class Traffic(Struct, eq=False):
    name: str
    job_ids: set[str]
    # By request id, which stays the same when one deployment calls another.
    requests: dict[str, Served]


@view
def traffic(facts: Facts) -> dict[str, Traffic]:
    """Return each deployment's requests, under the name "APPLICATION_DEPLOYMENT"."""
    replicas = defaultdict(list)
    for actor in optional(tables.actors, facts):
        if actor.class_name.startswith("ServeReplica:"):
            replicas["_".join(actor.class_name.split(":")[1:])].append(actor)
    found: dict[str, Traffic] = {}
    for log in facts.bundle.members:
        if log.area in ("logs", "text") and (named := _REPLICA_LOG.fullmatch(log.name)):
            actors = replicas[named[1]]
            name = actors[0].class_name.rpartition(":")[2] if actors else named[1]
            requests = found.setdefault(named[1], Traffic(name, {a.job_id for a in actors}, {})).requests
            for key, request in last_requests(log).items():
                requests[key] = Served(log, request, proxied(facts).get(key, (None, None))[1])
    if not any(member.is_log for member in facts.bundle.members):
        raise Absent("logs")
    return found


def inner_call(facts: Facts, key: str, served: Served) -> tuple[Traffic, Served] | None:
    """Return the longest call to another deployment that was made for a request."""
    others = ((each, each.requests[key]) for each in traffic(facts).values() if key in each.requests)
    inner = (
        (each, call)
        for each, call in others
        if call.request.seconds < served.request.seconds and call.request.route.startswith("CALL ")
    )
    return max(inner, key=lambda pair: (pair[1].failed, pair[1].request.seconds), default=None)
