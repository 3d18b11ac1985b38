"""node-launch-failed: the cloud or Kubernetes does not give the autoscaler the node that it asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from raydoctor.facts.autoscaler.log_hits import optional_hits, session_hits
from raydoctor.facts.autoscaler.snapshots import latest_snapshot, overdue_launches, printed_snapshots
from raydoctor.facts.base import Facts
from raydoctor.parsers.autoscaler import launch_errors
from raydoctor.parsers.autoscaler.launch_errors import LaunchCause, LaunchError, parse_launch_error
from raydoctor.phrases import duration, listing, shorten
from raydoctor.rules.autoscaler.past_failures import lower_if_past
from raydoctor.rules.base import Observation, check

# The end of the title, and the remedy.
_TEXTS = {
    LaunchCause.QUOTA: (
        "the account's quota is used up",
        "Ask the cloud provider to raise the quota that the error names, in this region, or lower "
        "`max_workers` to stay within it. Spot and on-demand instances have separate quotas.",
    ),
    LaunchCause.CAPACITY: (
        "the cloud has no capacity for it",
        "Allow more zones in the provider's `availability_zone`, add a second node type that also fits the "
        "work, or use on-demand or reserved capacity instead of spot. The autoscaler keeps retrying "
        "meanwhile.",
    ),
    LaunchCause.PERMISSION: (
        "the autoscaler lacks permission",
        "Give the head's identity the permission that the error names: on AWS usually `ec2:RunInstances` and "
        "`iam:PassRole`, on GCP the Service Account User role, on KubeRay the right to patch the RayCluster.",
    ),
    LaunchCause.SUBNET: (
        "the subnet has no free addresses",
        "Give the node type a larger subnet, or more of them.",
    ),
    LaunchCause.THROTTLING: (
        "the cloud is throttling its requests",
        "Lower `upscaling_speed`, so that fewer nodes are launched at once.",
    ),
    LaunchCause.MAX_REPLICAS: (
        "its worker group is at `maxReplicas`",
        "Raise the group's `maxReplicas`, or keep `replicas` at or below it.",
    ),
    LaunchCause.NODE_CONFIG: (
        "the provider rejects its `node_config`",
        "Correct the value that the error names in the node type's `node_config`. Images, subnets, keys and "
        "instance types each exist only in some regions and zones.",
    ),
    LaunchCause.PENDING: (
        "it stays pending",
        "On KubeRay, `kubectl describe pod` on the pending worker says why it is not scheduled or does not "
        "start. Elsewhere, look for the instance in the cloud's console, and read `monitor.log` from its "
        "launch on.",
    ),
}


@check("node-launch-failed")
def failed_launches(facts: Facts) -> Iterator[Observation]:
    by_cause: dict[LaunchCause | None, list[LaunchError]] = defaultdict(list)
    for error in _errors(facts):
        by_cause[error.cause].append(error)
    # One failure is reported in several places, and only some of them give its cause.
    if len(by_cause) > 1:
        unexplained = by_cause.pop(None, [])
        next(iter(by_cause.values())).extend(unexplained)
    for cause, errors in by_cause.items():
        node_types = sorted({error.node_type for error in errors} - {""})
        failure = _observe(cause, errors, node_types)
        later = {
            hit.groups["type"]: hit.cite()
            for hit in optional_hits(facts, launch_errors.GRANTED)
            if failure.last_seen and (hit.last_time or 0) > failure.last_seen
        }
        if node_types and later.keys() >= set(node_types) and not latest_snapshot(facts).live:
            yield replace(
                failure,
                severity="warning",
                title=f"Earlier: {failure.title}",
                summary=f"{failure.summary} A later launch succeeded, and none failed after it.",
                evidence=[*failure.evidence, later[node_types[0]]],
            )
        else:
            yield lower_if_past(facts, failure, node_types, bool(latest_snapshot(facts).failed_launches))


def _errors(facts: Facts) -> Iterator[LaunchError]:
    hits = [hit for pattern in launch_errors.FAILURES for hit in session_hits(facts, pattern)[-50:]]
    if not hits and not session_hits(facts, launch_errors.LAUNCHED):
        hits = session_hits(facts, launch_errors.RETRY)[-50:]
    yield from map(parse_launch_error, hits)
    snapshot = latest_snapshot(facts)
    for status in [snapshot] if snapshot.live else printed_snapshots(facts):
        for launch in status.failed_launches:
            text = f"{launch.state}: {launch.detail}" if launch.detail else launch.state
            yield LaunchError(launch.node_type, [(text, launch.evidence)], status.time, status.time)
    for launch, seconds in overdue_launches(facts):
        if not launch.is_being_set_up:
            lines = [(f"It has been pending for {duration(seconds)}", launch.evidence)]
            yield LaunchError(launch.node_type, lines, cause=LaunchCause.PENDING)


def _observe(cause: LaunchCause | None, errors: list[LaunchError], node_types: list[str]) -> Observation:
    what = f"nodes of type {listing(f'`{name}`' for name in node_types)}" if node_types else "a node"
    clause, remedy = _TEXTS[cause] if cause else ("", "")
    best = max(
        errors, key=lambda error: (bool(error.cause), error.evidence != error.lines[0][1], len(error.message))
    )
    # Each failure is logged by the launcher, and again as an event.
    counts: Counter[tuple[str, bool]] = Counter()
    for error in errors:
        counts[error.evidence.file, error.is_event] += error.count
    return Observation(
        severity="error",
        title=f"The autoscaler cannot launch {what}{f': {clause}' if cause else ''}",
        summary=f'Work that needs such a node waits. The autoscaler reports: "{shorten(best.message, 400)}"',
        remedy=remedy,
        evidence=[best.evidence, errors[0].lines[0][1], errors[-1].lines[0][1]],
        repeats=[evidence for error in errors for _, evidence in error.lines],
        key=clause,
        count=max(1, *counts.values()),
        times=[time for error in errors for time in (error.first_seen, error.last_seen)],
        details={"node_types": node_types},
    )
