"""autoscaler-crashed: the autoscaler has exited, or fails on each round and so decides nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from raydoctor.facts.autoscaler.collected import autoscaler_document
from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.printed import last_logged, printed_snapshots
from raydoctor.facts.base import Facts
from raydoctor.facts.state.tables import clock_lead
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.phrases import duration, shorten
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.scheduling.told import logged

# Many rounds: one takes 5 s unless the cloud is slow to answer.
_QUIET_SECONDS = 120
_EXAMINED = 30

_EXITS = scan_for(
    "The autoscaler failed with the following error",
    "The monitor failed with the following error",
    "Error in monitor loop",
    "StandardAutoscaler: Too many errors, abort",
    after=120,
)
_ROUNDS = scan_for(
    "Monitor: Execution exception",
    "Error during autoscaling",
    "StandardAutoscaler: Error parsing config",
    "No autoscaling state to report",
    "AuthenticationError detected, restarting autoscaler",
    after=120,
)
# For a traceback that was pasted without its heading, and for v2, which gives it none.
_FRAMES = scan_for(
    ", in update_autoscaling_state",
    ", in run_kuberay_autoscaler",
    'autoscaler/_private/monitor.py", line',
    'autoscaler/v2/monitor.py", line',
    'ray/autoscaler/autoscaler.py", line',
    'autoscaler/_private/autoscaler.py", line',
    regex=r", in (?:update_autoscaling_state|run_kuberay_autoscaler|_?run|_?update|reset|_initialize_\w+)\b",
    before=12,
    after=120,
)
_ASSERTIONS = scan_for(
    "Invalid status transition from", "ray node should not be None when", regex=r'^(?!\s*f?")'
)

_EXCEPTION = re.compile(
    r"(?:[\w.]+\.)?(?:\w*(?:Error|Exception|Timeout|Expired|Failed|Denied|NotFound))(?::|$)"
)
_FRAME = re.compile(r'\s*File ".*?/autoscaler/(?P<file>[^"]+)", line \d+, in (?P<function>\S+)')
_RECORD = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d|======")

_ADVICE = [
    (
        r"Invalid status transition|should not be None when",
        "This is a bug in autoscaler v2's record of its instances, and several such have been fixed: "
        "upgrade Ray. Restarting the autoscaler (on KubeRay, the head pod) clears the record.",
    ),
    (
        r"RpcError|StatusCode\.|GCS|RedisError|redis\.exceptions",
        "It lost the GCS. See whether `gcs_server` on the head died or is overloaded.",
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


@dataclass
class _Failure:
    hit: Hit
    exited: bool
    exception: Line | None
    # The innermost frame in the autoscaler's own code.
    place: str = ""

    @property
    def message(self) -> str:
        return (
            re.sub(r"^.{0,80}? (?:--|- ERROR -) |^AssertionError: (?=\S)", "", self.exception.text.strip())
            if self.exception
            else ""
        )


@check("autoscaler-crashed")
def logged_failures(facts: Facts) -> Iterator[Observation]:
    failures = [_read(hit, exited=True) for hit in _ends(logged(facts, _EXITS)) if not _is_shutdown(hit)]
    failures += [_read(hit, exited=False) for hit in _ends(logged(facts, _ROUNDS))]
    framed = (_read(hit, exited=False) for hit in _ends(logged(facts, _FRAMES)))
    failures += [failure for failure in framed if failure.exception or _is_cut_traceback(failure.hit)]
    failures += [_Failure(hit, False, hit.line) for hit in _ends(logged(facts, _ASSERTIONS))]
    by_error = defaultdict(list)
    for failure in failures:
        by_error[re.sub(r"[\w.-]*\d[\w.-]*", "", failure.message)[:120]].append(failure)
    if len(by_error) > 1:
        bare = by_error.pop("", [])
        next(iter(by_error.values())).extend(bare)
    for key, alike in by_error.items():
        yield _observation(facts, key, alike)


def _ends(hits: list[Hit]) -> list[Hit]:
    """Reading a traceback is slow, and a failing autoscaler writes one every few seconds."""
    if len(hits) <= 2 * _EXAMINED:
        return hits
    rest = hits[_EXAMINED - 1 : -_EXAMINED]
    return [
        *hits[: _EXAMINED - 1],
        replace(rest[0], count=sum(hit.count for hit in rest)),
        *hits[-_EXAMINED:],
    ]


def _is_shutdown(hit: Hit) -> bool:
    """`ray stop` sends SIGTERM, which the autoscaler reports as a failure."""
    text = " ".join(line.text for line in (hit.line, *hit.after[:2]))
    return bool(re.search(r"Terminated with signal (?:15|2)\b|NoneType: None", text))


def _is_cut_traceback(hit: Hit) -> bool:
    """The stack that a shutdown logs has the same frames, but no such heading."""
    return hit.member.is_pasted and any("Traceback (most recent" in line.text for line in hit.before)


def _read(hit: Hit, exited: bool) -> _Failure:
    failure = _Failure(hit, exited, None)
    for line in (hit.line, *takewhile(lambda line: not _RECORD.match(line.text), hit.after)):
        text = line.text.strip()
        if frame := _FRAME.match(text):
            failure.place = f"`{frame['function']}` ({frame['file']})"
        elif _EXCEPTION.match(text):
            failure.exception = line
        elif failure.exception and text.startswith("The autoscaler failed"):
            break
    return failure


def _observation(facts: Facts, key: str, failures: list[_Failure]) -> Observation:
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
        severity, effect = "info", "It has carried on since."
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
        count=max(counts.values()),
        first_seen=min(times, default=None),
        last_seen=max(times, default=None),
        ongoing=facts.bundle.manifest.live and not recovered,
        details={"exception": lead.message, "exited": exited},
    )


def _has_recovered(facts: Facts, last_failure: float | None, exited: bool) -> bool:
    """Autoscaler v1 logs a status on each round. V2 logs nothing when well, so its silence has to do."""
    statuses = [status.time for status in printed_snapshots(facts) if status.time and status.from_log]
    end = facts.clock.now if facts.bundle.manifest.live else last_logged(facts)
    latest = max(filter(None, (*statuses, None if exited else end)), default=None)
    return bool(last_failure and latest and latest - last_failure > _QUIET_SECONDS)


@check("autoscaler-crashed")
def silent_autoscaler(facts: Facts) -> Iterator[Observation]:
    """One that was killed, or hangs in a call to the cloud, logs nothing: its summary just stops changing."""
    stamp, now = autoscaler_document(facts).v1_status.time, facts.clock.now
    written = stamp and stamp - clock_lead(facts)
    config = autoscaler_config(facts)
    if (
        not (written and now and config and config.autoscales)
        or logged(facts, _EXITS)
        or logged(facts, _ROUNDS)
    ):
        return
    if (age := now - written) > 5 * _QUIET_SECONDS:
        yield Observation(
            severity="error",
            title="The autoscaler has stopped",
            summary=f"It last wrote its status {duration(age)} ago, and should do so every few seconds.",
            remedy="",
            evidence=[
                Evidence("cluster/autoscaler.json", None, f"v1_status.time: {facts.clock.iso(written)}")
            ],
            key="silent",
            first_seen=written,
            ongoing=True,
        )
