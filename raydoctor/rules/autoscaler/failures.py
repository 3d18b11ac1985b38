"""autoscaler-crashed: the autoscaler has exited, or fails on every round of its update loop."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.live_snapshot import autoscaler_document
from raydoctor.facts.autoscaler.log_hits import end_of_log, optional_hits, session_hits
from raydoctor.facts.autoscaler.snapshots import printed_snapshots
from raydoctor.facts.base import Facts
from raydoctor.facts.state.tables import clock_lead
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit
from raydoctor.parsers.autoscaler import crashes
from raydoctor.parsers.autoscaler.crashes import AutoscalerCrash, parse_crash
from raydoctor.phrases import duration, shorten
from raydoctor.rules.base import Observation, Severity, check, subjects

# A round takes 5 s unless the cloud is slow to answer.
_QUIET_SECONDS = 120
# A failing autoscaler logs a traceback every few seconds, so only the first and last ones are parsed.
_EXAMINED = 30

_ADVICE = [
    (
        r"Invalid status transition|should not be None when",
        "This is a bug in autoscaler v2's record of its instances, and several such have been fixed: "
        "upgrade Ray. Restarting the autoscaler (on KubeRay, the head pod) clears the record.",
    ),
    (
        r"RpcError|StatusCode\.|GCS|RedisError|redis\.exceptions",
        "It lost its connection to the GCS. Check whether `gcs_server` on the head died or is overloaded.",
    ),
    (
        r"\b40[13]\b|Forbidden|Unauthori[sz]ed|AccessDenied|ExpiredToken|RequestExpired|[Cc]redentials",
        "Its credentials were refused. Renew them and restart it; on KubeRay, let the head's service "
        "account get and list pods, and get and patch the RayCluster.",
    ),
    (
        r"kubernetes\.default|HTTPSConnectionPool|SSLError|BrokenPipe|ConnectionError|ConnectionReset",
        "It cannot reach the cloud's or Kubernetes' API. Check the head's DNS, proxy settings and network "
        "policy.",
    ),
    (
        r"ModuleNotFoundError|ImportError",
        "Install the cloud's SDK (`boto3`, `google-api-python-client` or the Azure packages) beside Ray on "
        "the head.",
    ),
    (
        r"ValidationError|failed to detect `CPU`|parsing config|JSONDecodeError",
        "Correct the setting that the error names in the cluster's config, and apply it again.",
    ),
    (
        r"internal_ip|_get_cached_node|_get_node|node_tags",
        "It failed on looking up a node that had just gone, as a preempted one does. Upgrade Ray, and "
        "restart the autoscaler with `ray up --restart-only`, which restarts Ray on every node.",
    ),
]


@check("autoscaler-crashed")
def logged_failures(facts: Facts) -> Iterator[Observation]:
    by_error = defaultdict(list)
    for pattern in (crashes.EXITS, crashes.ROUNDS, crashes.FRAMES, crashes.ASSERTIONS):
        for hit in _first_and_last(session_hits(facts, pattern)):
            if crash := parse_crash(pattern, hit):
                by_error[re.sub(r"[\w.-]*\d[\w.-]*", "", crash.message)[:120]].append(crash)
    if len(by_error) > 1:
        bare = by_error.pop("", [])
        next(iter(by_error.values())).extend(bare)
    for key, alike in by_error.items():
        yield _observe(facts, key, alike)


def _first_and_last(hits: list[Hit]) -> list[Hit]:
    if not (middle := hits[_EXAMINED:-_EXAMINED]):
        return hits
    return [*hits[:_EXAMINED], replace(middle[0], count=sum(hit.count for hit in middle)), *hits[-_EXAMINED:]]


def _observe(facts: Facts, key: str, failures: list[AutoscalerCrash]) -> Observation:
    lead = max(failures, key=lambda failure: (bool(failure.exception), bool(failure.place)))
    exited = any(failure.exited for failure in failures)
    # One failure is logged in several lines and files.
    counts: Counter[tuple[str, str]] = Counter()
    for failure in failures:
        counts[failure.hit.member.path, failure.hit.line.text[-30:]] += failure.hit.count
    times = [time for failure in failures for time in (failure.hit.time, failure.hit.last_time) if time]
    recovered = _has_recovered(facts, max(times, default=None), exited)
    config = autoscaler_config(facts)
    severity: Severity = "error"
    effect = "No node is added or removed while this lasts; running work goes on."
    if recovered:
        severity, effect = "info", "It has recovered since."
    elif config and not config.autoscales:
        severity, effect = "warning", "This cluster does not autoscale, so only `ray status` is affected."
    verb = "failed earlier" if recovered else "has exited" if exited else "fails in its update loop"
    raised = f'It raised "{shorten(lead.message, 400)}"{f" in {lead.place}" if lead.place else ""}.'
    unknown = (
        f"The input ends before the exception{f', which came through {lead.place}' if lead.place else ''}."
    )
    context = f"{lead.message} {lead.place} {lead.hit.line.text}"
    return Observation(
        severity=severity,
        title=f"The autoscaler {verb}{f': {shorten(lead.message, 90)}' if lead.message else ''}",
        summary=f"{raised if lead.message else unknown} {effect}",
        remedy=next((advice for regex, advice in _ADVICE if re.search(regex, context)), ""),
        evidence=[
            lead.hit.cite(),
            lead.hit.cite(lead.exception),
            *(f.hit.cite() for f in failures if f.exited),
        ][:4],
        repeats=[f.hit.cite(line) for f in failures for line in (f.hit.line, f.exception)],
        key=key,
        subjects=subjects(("host", lead.hit.member.host)),
        nodes=[],
        count=max(counts.values()),
        times=times,
        ongoing=facts.bundle.manifest.live and not recovered,
        details={"exception": lead.message, "exited": exited},
    )


def _has_recovered(facts: Facts, last_failure: float | None, exited: bool) -> bool:
    """Return True if a status (v1) or a quiet period (v2, which logs no status) follows the failure."""
    statuses = [status.time for status in printed_snapshots(facts) if status.time and status.from_log]
    end = end_of_log(facts)
    latest = max(filter(None, (*statuses, None if exited else end)), default=None)
    return bool(last_failure and latest and latest - last_failure > _QUIET_SECONDS)


@check("autoscaler-crashed")
def silent_autoscaler(facts: Facts) -> Iterator[Observation]:
    """Report an autoscaler whose status is old. One that is killed or hangs logs no error."""
    stamp, now = autoscaler_document(facts).v1_status.time, facts.clock.now
    written = stamp and stamp - clock_lead(facts)
    config = autoscaler_config(facts)
    if not (written and now and config and config.autoscales) or optional_hits(
        facts, crashes.EXITS, crashes.ROUNDS
    ):
        return
    if (age := now - written) > 5 * _QUIET_SECONDS:
        yield Observation(
            severity="error",
            title="The autoscaler has stopped",
            summary=f"It last wrote its status {duration(age)} ago, and should do so every few seconds.",
            evidence=[
                Evidence("cluster/autoscaler.json", None, f"v1_status.time: {facts.clock.iso(written)}")
            ],
            key="silent",
            times=[written],
            ongoing=True,
        )
