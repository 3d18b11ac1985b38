"""Ray Serve: deployments whose requests fail, and where slow requests spend their time."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.performance.requests import Served, Traffic, inner_call, traffic
from raydoctor.parsers.traceback.context import is_routine
from raydoctor.phrases import listing, short_duration
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance.common import LASTING_SECONDS

_MANY_FAILURES, _NOTICEABLE = 3, 0.01
_MANY_REQUESTS, _SLOW_SECONDS = 10, 1


@check("serve-requests-failing")
def failing_requests(facts: Facts) -> Iterator[Observation]:
    for key, deployment in traffic(facts).items():
        failed = [
            served
            for request_id, served in deployment.requests.items()
            # A failure that a caller only passes on is counted where it began.
            if served.failed and not ((inner := inner_call(facts, request_id, served)) and inner[1].failed)
        ]
        if failed:
            yield _failing(facts, key, deployment, failed)


def _failing(facts: Facts, key: str, deployment: Traffic, failed: list[Served]) -> Observation:
    total, logs = len(deployment.requests), {served.log for served in failed}
    raised = [e for e in exception_chains(facts) if e.member in logs and not is_routine(e.chain)]
    kinds: Counter[tuple[str, str]] = Counter()
    for logged in raised:
        kinds[logged.chain.root.type, str(logged.chain.place or "")] += logged.count
    usual = max(raised, key=lambda e: kinds[e.chain.root.type, str(e.chain.place or "")], default=None)
    # A call through a handle has no HTTP status: the proxy's is that of its caller.
    over_http = [served for served in failed if not served.request.route.startswith("CALL ")]
    statuses = listing((served.outside or served.request).status for served in over_http) or "ERROR"
    answer = " If the request is at fault, check it there and answer with a 4xx status." * bool(over_http)
    how = (
        f"{'most often ' * (len(kinds) > 1)}with {usual.describe(100)}"
        if usual
        else f"with status {statuses}"
    )
    place, called = usual and usual.chain.place, f":{deployment.name}.handle_request"
    # Its callers log the same exceptions again.
    passed_on = [e for e in exception_chains(facts) if any(called in at.text for at in e.message_lines)]
    observation = Observation(
        severity="warning" if len(failed) >= max(_MANY_FAILURES, _NOTICEABLE * total) else "info",
        title=f"{len(failed):,} of {total:,} requests to `{deployment.name}` failed, {how}",
        summary=f"That is {len(failed) / total:.0%} of the last requests in its replicas' logs. They were "
        f"{listing((f'`{served.request.route}`' for served in failed), 2)}, and ended with {statuses}. Serve "
        "still calls a deployment healthy when its handler raises.",
        remedy=f"Fix `{place}`.{answer}" if place else "",
        evidence=[*([usual.evidence] if usual else []), failed[-1].cite()],
        repeats=[cited for logged in (*raised, *passed_on) for cited in logged.message_lines],
        table=[("Times", "Exception", "Where"), *((f"{n:,}", *kind) for kind, n in kinds.most_common(5))]
        * (len(kinds) > 1),
        count=len(failed),
        details={"deployment": deployment.name, "failed": len(failed), "requests": total},
    )
    return _about(facts, key, deployment, failed, observation)


@check("serve-requests-slow")
def slow_requests(facts: Facts) -> Iterator[Observation]:
    for key, deployment in traffic(facts).items():
        timed = {
            i: (s, s.outside.seconds) for i, s in deployment.requests.items() if s.outside and not s.failed
        }
        timed = {i: pair for i, pair in timed.items() if not pair[0].request.route.startswith("CALL ")}
        if len(timed) < _MANY_REQUESTS or (whole := median(s for _, s in timed.values())) < _SLOW_SECONDS:
            continue
        parts: Counter[str] = Counter()
        for request_id, (served, seconds) in timed.items():
            place, left = "the wait for a replica", seconds
            step: tuple[Traffic, Served] | None = deployment, served
            while step:
                parts[place] += round(1000 * max(left - step[1].request.seconds, 0))
                place, left = f"`{step[0].name}`", step[1].request.seconds
                step = inner_call(facts, request_id, step[1])
            parts[place] += round(1000 * left)
        shares = [(place, time / parts.total()) for place, time in parts.most_common(4)]
        requests = [served for served, _ in timed.values()]
        observation = Observation(
            severity="info",
            title=f"A request to `{deployment.name}` takes {short_duration(whole)}, "
            f"{shares[0][1]:.0%} of it in {shares[0][0]}",
            summary=f"That is the median of its last {len(timed):,} requests. Of their time, "
            f"{listing(f'{share:.0%} was in {place}' for place, share in shares)}.",
            evidence=[requests[-1].cite()],
            details={"deployment": deployment.name, "median_seconds": round(whole, 2)},
        )
        yield _about(facts, key, deployment, requests, observation)


def _about(
    facts: Facts, key: str, deployment: Traffic, requests: list[Served], observation: Observation
) -> Observation:
    times = [facts.clock.from_local(served.log.host, served.request.ended) for served in requests]
    observation.key, observation.times = key, times
    observation.subjects = subjects(*(("job", job) for job in deployment.job_ids))
    observation.ongoing = (
        facts.bundle.manifest.live and max(times) > (facts.clock.now or 0) - 2 * LASTING_SECONDS
    )
    return observation
