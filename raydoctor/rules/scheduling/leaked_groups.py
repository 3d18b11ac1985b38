"""placement-group-leaked: resources that stay reserved after a placement group is no longer used."""

from collections.abc import Iterator

from raydoctor.facts.autoscaler.snapshots import last_printed
from raydoctor.facts.base import Absent, Facts
from raydoctor.facts.scheduling.resource_holders import Holder, holders
from raydoctor.facts.state import tables
from raydoctor.phrases import duration, listing, plural
from raydoctor.resources import OBJECT_STORE, describe, group_of, quantity, summed
from raydoctor.rules.base import Observation, check, subjects

# Ray removes a job's groups when it sees the job end, which takes a moment.
_CLEAN_UP_SECONDS = 30


@check("placement-group-leaked")
def groups_of_ended_jobs(facts: Facts) -> Iterator[Observation]:
    detached = {group.placement_group_id: group.is_detached for group in tables.placement_groups(facts)}
    actors = [actor for actor in tables.actors(facts) if actor.state != "DEAD"]
    occupied = {actor.placement_group_id or group_of(actor.required_resources) for actor in actors}
    # A group that a detached actor made lives as long as that actor does.
    outlived = {actor.job_id for actor in actors if actor.is_detached}
    now = facts.clock.now
    leaked = []
    for holder in holders(facts):
        job = tables.jobs_by_id(facts).get(holder.job_id)
        if holder.kind != "group" or holder.running or holder.id in occupied or holder.job_id in outlived:
            continue
        if job and job.finished and job.end_time and now:
            unused = now - max(job.end_time / 1000, holder.last_ended or 0)
            if unused > _CLEAN_UP_SECONDS:
                leaked.append((holder, job, unused))
    for is_detached in (True, False):
        if alike := [entry for entry in leaked if detached[entry[0].id] == is_detached]:
            yield _observation(facts, alike, is_detached)


def _observation(facts: Facts, leaked: list[tuple[Holder, tables.Job, float]], detached: bool) -> Observation:
    groups = [group for group, _, _ in leaked]
    held = describe(summed(group.total for group in groups))
    nodes = [tables.nodes_by_id(facts).get(node_id) for group in groups for node_id in group.by_node]
    why = "A detached group stays until it is removed." if detached else "Ray should have removed it by now."
    return Observation(
        severity="warning",
        title=f"{held} is still reserved by {plural(len(groups), 'placement group')} whose job has ended",
        summary=(
            f"Nothing has run in {listing(f'`{group.name}`' for group in groups)} for at least "
            f"{duration(min(unused for _, _, unused in leaked))}, and job "
            f"{listing(job.label for _, job, _ in leaked)} has ended. {why}"
        ),
        evidence=[group.evidence for group in groups],
        key=f"detached={detached}",
        subjects=subjects(
            *(("group", group.id) for group in groups), *(("job", group.job_id) for group in groups)
        ),
        nodes=[node.label for node in nodes if node],
        count=len(groups),
        times=[facts.clock.now],
        ongoing=True,
        details={"groups": [group.id for group in groups], "detached": detached},
    )


@check("placement-group-leaked")
def unreturned_resources(facts: Facts) -> Iterator[Observation]:
    """Report resources that Ray kept after removing their group: negative usage, or a reservation of 0."""
    status = last_printed(facts)
    if not status or not status.usage:
        raise Absent("`ray status` output")
    wrong = {
        name: usage
        for name, usage in status.usage.items()
        if name != OBJECT_STORE and (usage.used < -0.01 or (usage.reserved == 0 and name != "memory"))
    }
    if wrong and status.pasted:
        used = listing(
            f"{quantity(name, u.used)} in use of {quantity(name, u.total)}" for name, u in wrong.items()
        )
        reserved = listing(quantity(name, usage.reserved or 0) for name, usage in wrong.items())
        yield Observation(
            severity="warning",
            title=f"Removed placement groups have not given back all of their {listing(wrong)}",
            summary=(
                f"Ray counts {used}, with {reserved} reserved in placement groups. Negative use, or a "
                "reservation of zero, means that a group's resources were not returned."
            ),
            evidence=[usage.evidence for usage in wrong.values()],
            key="unbalanced",
            times=[status.time],
            ongoing=True,
        )
