"""Turn a pending request and the cause of its wait into an observation."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.scheduling.pending_requests import PendingRequest
from raydoctor.facts.scheduling.resource_holders import Holder
from raydoctor.facts.state.tables import jobs_by_id
from raydoctor.phrases import duration, listing, plural
from raydoctor.resources import describe, group_of, plain
from raydoctor.rules.base import Observation, Severity, subjects
from raydoctor.rules.scheduling.library_terms import Wording, in_library_terms


class Cause(Struct):
    severity: Severity
    # The clause that ends the title.
    headline: str
    summary: str
    remedy: str
    never_fits: bool = False
    holders: Sequence[Holder] = ()


def _who(pending: PendingRequest) -> str:
    if pending.is_group:
        if pending.count > 1:
            return plural(pending.count, "placement group")
        return next((f"Placement group `{name}`" for name in pending.groups.values()), "A placement group")
    counts = Counter(
        f"`{task.name.removesuffix('.__init__')}` {'actor' if task.type == 'ACTOR_CREATION_TASK' else 'task'}"
        for task in pending.tasks
    )
    named = listing((plural(count, name) for name, count in counts.most_common()), 3)
    return named or (f"{pending.count:,} tasks or actors" if pending.count > 1 else "A request")


def observe(facts: Facts, pending: PendingRequest, cause: Cause) -> Observation:
    request, snapshot, waited = pending.request, pending.capacity.snapshot, pending.waited
    what = str(request) if request.bundles else "its resources"
    what += " in a placement group" if pending.in_group else ""
    verb = "could not" if pending.ended else "cannot"
    job = jobs_by_id(facts).get(pending.job_id)
    names = listing(f"`{name}`" for name in pending.groups.values()) if pending.count > 1 else ""
    sentences = [
        f"The groups are {names}." if names else "",
        f"The request comes from job {job.label}." if job else "",
        f"It has waited {'' if pending.live else 'at least '}{duration(waited)}." if waited else "",
        cause.summary,
    ]
    hits = [warning.hit for warning in pending.warnings]
    usage = [snapshot.usage[name].evidence for name in plain(request.total) if name in snapshot.usage]
    shown = [] if pending.live else [hit.cite() for hit in hits[:1] + hits[-1:]]
    groups = [
        *pending.groups,
        *(hit.groups.get("group") for hit in hits),
        *(h.id for h in cause.holders if h.kind == "group"),
    ]
    times = [time for hit in hits for time in (hit.time, hit.last_time) if time and not pending.live]
    times += filter(None, (pending.since, snapshot.time if pending.listed else None))
    wording = in_library_terms(facts, pending, cause.headline, cause.holders) or Wording(
        f"{_who(pending)} {verb} get {what}: {cause.headline}", cause.remedy
    )
    return Observation(
        severity=cause.severity,
        title=wording.title,
        summary=" ".join(" ".join(sentences).split()),
        remedy=wording.remedy,
        evidence=[
            *shown,
            *pending.listed[:3],
            *([] if snapshot.live else usage),
            *(holder.evidence for holder in cause.holders[:4]),
            *(launch.evidence for launch in pending.capacity.failed_launches if pending.live),
        ],
        repeats=[hit.cite() for hit in hits],
        # The same for every source, so that `diff` recognizes the request.
        key=what,
        subjects=subjects(
            ("job", pending.job_id),
            ("group", group_of(request.total)),
            *(("group", group) for group in groups),
            *(("request", describe(shape)) for shape in request.shapes),
        ),
        count=pending.count,
        times=times,
        ongoing=bool(pending.listed) and not pending.ended,
        details={
            "resources": plain(request.total),
            "bundles": [{"resources": shape, "count": count} for shape, count in request.bundles],
            "strategy": request.strategy,
            "groups": list(pending.groups),
            "waited_seconds": waited and round(waited),
        },
    )
