"""node-launch-failed: the cloud or Kubernetes does not give the autoscaler the node that it asks for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from raydoctor.facts.autoscaler.model import Launch
from raydoctor.facts.autoscaler.printed import AUTOSCALER_FILES, long_pending, printed_snapshots
from raydoctor.facts.base import Facts
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.phrases import duration, listing, shorten
from raydoctor.rules.autoscaler.outcome import as_of_now
from raydoctor.rules.base import Observation, check
from raydoctor.rules.scheduling.supply import SCALE_UP_SECONDS
from raydoctor.rules.scheduling.told import live, logged

_TYPE = r"(?P<type>[^\s,]+?)"
_FAILURES = [
    scan_for(
        "Failed to launch",
        regex=rf"Failed to launch \d+ node(?:(?:\(s\)|s)? of type {_TYPE}[.:]?(?: |$))?",
        after=60,
    ),
    scan_for(
        "ALLOCATION_FAILED (",
        "ALLOCATION_TIMEOUT (",
        regex=rf"->ALLOCATION_(?:FAILED|TIMEOUT) \(id=[^,]*, type={_TYPE},",
    ),
    scan_for(
        "is stuck in ",
        regex=r"Instance \S+ is stuck in (?:QUEUED|REQUESTED|ALLOCATED) for",
        files=AUTOSCALER_FILES,
    ),
    scan_for("Failed to launch instances", "Error launching nodes", before=3, after=40),
    scan_for("Launch failed", regex=r"node_launcher\.py.*Launch failed|^Launch failed\W*$", after=60),
    scan_for("Autoscaler attempted to create more than maxReplicas", regex=rf"pods of type {_TYPE}\.?$"),
    scan_for(", in create_node", ", in _launch_node", ", in _create_node", regex="/autoscaler/", after=60),
    # The clouds' own errors, as `ray up` shows them. A job that calls the cloud itself can get them too.
    scan_for(
        "when calling the RunInstances operation", regex=r"^(?!.*Attempt failed with)", files=AUTOSCALER_FILES
    ),
    scan_for(
        *("QUOTA_EXCEEDED", "exceeded.  Limit:", "exceeded. Limit:"),
        regex=r"Quota \\?'\w+\\?' exceeded",
        files=AUTOSCALER_FILES,
    ),
    scan_for("AllocationFailed", regex=r"\b(?:Zonal)?AllocationFailed", files=AUTOSCALER_FILES),
    *(
        scan_for(*anchors, files=AUTOSCALER_FILES)
        for anchors in (
            (
                "ZONE_RESOURCE_POOL_EXHAUSTED",
                "does not have enough resources available to fulfill the request",
            ),
            ("SERVICE_ACCOUNT_ACCESS_DENIED", "'compute.instances.create' permission"),
            ("Invalid value for field 'resource.", "No usable subnets"),
            ("InvalidTemplateDeployment", "(DeploymentFailed)"),
            ("SkuNotAvailable", "Cores quota", "OverconstrainedAllocationRequest"),
        )
    ),
]
_RETRY = scan_for("create_instances: Attempt failed with")
_LAUNCHED = scan_for("Launched ", regex=r"Launched \d+ nodes")
# Autoscaler v1 writes "Launching" once the provider has agreed; v2 writes it before, and "Launched" after.
_GRANTED = scan_for(
    " nodes, type ",
    "Launched ",
    regex=rf"(?:Launching \d+ nodes, type|Launched \d+ nodes of type) {_TYPE}\.?$",
    files=AUTOSCALER_FILES,
)


@dataclass(frozen=True)
class _Cause:
    regex: str
    phrase: str
    remedy: str


_CAUSES = [
    _Cause(
        r"(?i)\b(?!Request)\w+LimitExceeded|quota|MaxSpotInstanceCountExceeded|vCPU limit",
        "the account's quota is used up",
        "Ask the cloud provider to raise the quota that the error names, in this region, or lower "
        "`max_workers` to stay within it. Spot and on-demand instances have separate quotas.",
    ),
    _Cause(
        r"(?i)Insufficient\w*Capacity|RESOURCE_POOL_EXHAUSTED|STOCKOUT|not have enough resources available"
        r"|SkuNotAvailable|AllocationFailed|Overconstrained|no (?:Spot|more) capacity|SpotMaxPriceTooLow",
        "the cloud has no capacity for it",
        "Allow more zones in the provider's `availability_zone`, add a second node type that also fits the "
        "work, or use on-demand or reserved capacity instead of spot. The autoscaler keeps retrying "
        "meanwhile.",
    ),
    _Cause(
        r"(?i)Unauthorized|AccessDenied|Auth(?:orization)?Fail|not authorized|Forbidden"
        r"|Required '[\w.]+' permission|ExpiredToken|NoCredentials|RequestExpired"
        r"|SERVICE_ACCOUNT_ACCESS_DENIED|ServiceLinkedRole",
        "the autoscaler lacks permission",
        "Give the head's identity the permission that the error names: on AWS usually `ec2:RunInstances` and "
        "`iam:PassRole`, on GCP the Service Account User role, on KubeRay the right to patch the RayCluster.",
    ),
    _Cause(
        r"InsufficientFreeAddresses|IP_SPACE_EXHAUSTED|SubnetIsFull",
        "the subnet has no free addresses",
        "Give the node type a larger subnet, or more of them.",
    ),
    _Cause(
        r"RequestLimitExceeded|Throttl|[rR]ateLimitExceeded|TooManyRequests",
        "the cloud is throttling its requests",
        "Lower `upscaling_speed`, so that fewer nodes are launched at once.",
    ),
    _Cause(
        r"maxReplicas",
        "its worker group is at `maxReplicas`",
        "Raise the group's `maxReplicas`, or keep `replicas` at or below it.",
    ),
    _Cause(
        r"Invalid[A-Z]\w+|Unsupported|ParamValidation|MissingParameter|Invalid value for field"
        r"|was not found|No usable subnets",
        "the provider rejects its `node_config`",
        "Correct the value that the error names in the node type's `node_config`. Images, subnets, keys and "
        "instance types each exist only in some regions and zones.",
    ),
    _Cause(
        r"ALLOCATION_TIMEOUT|is stuck in|has been pending",
        "it stays pending",
        "On KubeRay, `kubectl describe pod` on the pending worker says why it is not scheduled or does not "
        "start. Elsewhere, look for the instance in the cloud's console, and read `monitor.log` from its "
        "launch on.",
    ),
]


@dataclass
class _Failure:
    node_type: str
    # The message, then the lines that belong to it.
    lines: list[tuple[str, Evidence]]
    count: int = 0
    first_seen: float | None = None
    last_seen: float | None = None

    def cause(self) -> tuple[_Cause, str, Evidence] | None:
        found = ((c, text, cited) for c in _CAUSES for text, cited in self.lines if re.search(c.regex, text))
        return next(found, None)


@check("node-launch-failed")
def failed_launches(facts: Facts) -> Iterator[Observation]:
    by_cause: dict[_Cause | None, list[_Failure]] = defaultdict(list)
    for failure in _failures(facts):
        explained = failure.cause()
        by_cause[explained[0] if explained else None].append(failure)
    # One failure is reported in several places, and only some of them give its cause.
    if len(by_cause) > 1:
        unexplained = by_cause.pop(None, [])
        next(iter(by_cause.values())).extend(unexplained)
    snapshot = live(facts)
    for cause, failures in by_cause.items():
        observation = _observation(cause, failures)
        node_types = {failure.node_type for failure in failures}
        if snapshot:
            yield as_of_now(facts, observation, node_types, bool(snapshot.failed_launches))
        else:
            yield _as_the_log_ends(facts, observation, node_types - {""})


def _as_the_log_ends(facts: Facts, failure: Observation, node_types: set[str]) -> Observation:
    """With no live state, only a later launch of each type shows that the failure passed."""
    later = {
        hit.groups["type"]: hit
        for hit in logged(facts, _GRANTED)
        if failure.last_seen and hit.last_time and hit.last_time > failure.last_seen
    }
    if not node_types or not node_types <= later.keys():
        return failure
    return replace(
        failure,
        severity="warning",
        title=f"Earlier: {failure.title}",
        summary=f"{failure.summary} A later launch succeeded, and none failed after it.",
        evidence=[*failure.evidence, later[min(node_types)].cite()],
    )


def _failures(facts: Facts) -> Iterator[_Failure]:
    hits = [hit for pattern in _FAILURES for hit in logged(facts, pattern)[-50:]]
    if not hits and not logged(facts, _LAUNCHED):
        hits = logged(facts, _RETRY)[-50:]
    yield from map(_from_hit, hits)
    snapshot = live(facts)
    for status in [snapshot] if snapshot else printed_snapshots(facts):
        yield from (_from_status(launch, status.time) for launch in status.failed_launches)
    for launch, seconds in long_pending(facts, SCALE_UP_SECONDS):
        if not launch.is_being_set_up:
            yield _Failure(
                launch.node_type, [(f"It has been pending for {duration(seconds)}", launch.evidence)]
            )


def _from_hit(hit: Hit) -> _Failure:
    lines = [hit.line]
    for line in hit.after:
        if re.match(r"=====|\d{4}-\d\d-\d\d", line.text) and "Traceback" not in line.text:
            break
        # A traceback's source lines name errors that did not happen.
        if not line.text.startswith((" ", "File ")):
            lines.append(line)
    cited = [(line.text, hit.cite(line)) for line in (*lines, *hit.before[::-1])]
    return _Failure(hit.groups.get("type", ""), cited, hit.count, hit.time, hit.last_time)


def _from_status(launch: Launch, time: float | None) -> _Failure:
    text = f"{launch.state}: {launch.detail}".rstrip(": ")
    return _Failure(launch.node_type, [(text, launch.evidence)], 0, time, time)


def _observation(cause: _Cause | None, failures: list[_Failure]) -> Observation:
    types = [failure.node_type for failure in failures if failure.node_type]
    what = f"nodes of type {listing(f'`{name}`' for name in types)}" if types else "a node"
    explained = [found for failure in failures if (found := failure.cause())]
    errors = [
        line
        for failure in failures
        for line in failure.lines[1:]
        if re.match(r"[\w.]+(Error|Exception)", line[0])
    ]
    words, cited = max(
        [line[1:] for line in explained] or errors or [failures[0].lines[0]], key=lambda line: len(line[0])
    )
    words = re.sub(
        r"^.{0,80}? -- (?::event_summary:|NodeLauncher\d*: )?|^.*?\): (?=launch failed)", "", words.strip()
    )
    # Each failure is logged by the launcher, again in a summary, and again as an event.
    counts: Counter[tuple[str, bool]] = Counter()
    for failure in failures:
        text, source = failure.lines[0]
        if ", in " not in text:
            counts[source.file, ":event_summary:" in text] += failure.count
    times = [time for failure in failures for time in (failure.first_seen, failure.last_seen) if time]
    return Observation(
        severity="error",
        title=f"The autoscaler cannot launch {what}{f': {cause.phrase}' if cause else ''}",
        summary=f'Work that needs such a node waits. The autoscaler reports: "{shorten(words, 400)}"',
        remedy=cause.remedy if cause else "",
        evidence=[cited, failures[0].lines[0][1], failures[-1].lines[0][1]],
        repeats=[cited for failure in failures for _, cited in failure.lines],
        key=cause.phrase if cause else "",
        count=max([1, *counts.values()]),
        first_seen=min(times, default=None),
        last_seen=max(times, default=None),
        details={"node_types": sorted(set(types))},
    )
