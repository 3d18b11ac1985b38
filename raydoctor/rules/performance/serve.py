"""Ray Serve: deployments whose requests queue, and replicas whose event loop is blocked."""

from collections.abc import Iterator
from statistics import median

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.performance.metrics import total
from raydoctor.facts.performance.serve import Deployment, Wait, deployments, recent_waits, refusals
from raydoctor.facts.processes.stack_groups import ThreadPosition, position_of, stacks_by_process
from raydoctor.facts.state import tables
from raydoctor.facts.state.tables import node_label
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit
from raydoctor.phrases import duration, plural, short_duration
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance.common import LASTING_SECONDS, NO_STACKS

_SHORT_QUEUE = 5


@check("serve-requests-queued")
def full_deployments(facts: Facts) -> Iterator[Observation]:
    for deployment in deployments(facts):
        replicas, scaling = len(deployment.running), deployment.deployment_config.autoscaling_config
        if not replicas or replicas < max(
            deployment.target_num_replicas, scaling.max_replicas if scaling else 0
        ):
            continue
        queues = deployment.select(facts, "deployment_queued_queries")
        # The shortest that the queue was at any reading.
        queued = sum(min(value for _, value in series.points) for series in queues)
        if queues and queued < max(_SHORT_QUEUE, replicas * deployment.limit / 2):
            continue
        waits = _long_waits(facts, deployment.log_name)
        if not queues and not (waits and waits[-1].time > (facts.clock.now or 0) - LASTING_SECONDS):
            continue
        refused = [each for each in optional(refusals, facts) if each.log_name == deployment.log_name]
        seconds = max(
            waits[-1].time - waits[0].time if waits else 0,
            _seconds_refusing([each.hit for each in refused], facts.clock.now),
            *(series.seconds for series in queues),
            0,
        )
        setting = f"max_replicas={replicas}" if scaling else f"max_ongoing_requests={deployment.limit}"
        observation = _queueing(deployment.log_name, deployment.name, setting, seconds, waits)
        observation.summary = (
            f"It has {plural(replicas, 'replica')} with room for {plural(deployment.limit, 'request')} each"
            + (f", and {total(queues):,.0f} more are queued. " if queues else ". ")
            + observation.summary
        )
        observation.remedy = (
            f"Raise `{'max_replicas' if scaling else 'num_replicas'}` above {replicas}. If the handler "
            f"mostly waits for I/O, raise `max_ongoing_requests` above {deployment.limit}. To reject requests"
            " instead of queueing them, set `max_queued_requests`."
        )
        observation.evidence[:0] = [series.evidence for series in queues[:1]]
        observation.subjects = subjects(*(("job", job) for job in deployment.job_ids(facts)))
        observation.times = [facts.clock.now and facts.clock.now - seconds, facts.clock.now]
        observation.ongoing = True
        yield observation


@check("serve-requests-queued")
def full_deployments_in_logs(facts: Facts) -> Iterator[Observation]:
    if optional(deployments, facts):
        return
    last = {refusal.log_name: refusal for refusal in refusals(facts)}
    for name, refusal in last.items():
        if waits := _long_waits(facts, name):
            setting = f"max_ongoing_requests={refusal.limit}"
            observation = _queueing(name, name, setting, waits[-1].time - waits[0].time, waits)
            observation.evidence.append(refusal.hit.cite())
            yield observation


def _seconds_refusing(hits: list[Hit], now: float | None) -> float:
    """Return how long the replicas have refused requests, counting at most a second for each refusal."""
    recent = [hit for hit in hits if now and hit.time and hit.time > now - 300]
    times = [time for hit in recent for time in (hit.time, hit.last_time) if time]
    if not now or not times or max(times) < now - LASTING_SECONDS:
        return 0
    return min(max(times) - min(times), sum(hit.count for hit in recent))


def _long_waits(facts: Facts, log_name: str) -> list[Wait]:
    """Return the last five minutes of requests, if most of them waited longer than they took to handle."""
    waits = recent_waits(facts, log_name)
    waits = [wait for wait in waits if wait.time >= waits[-1].time - 300]
    # The proxy and the network add some milliseconds to every request.
    long = sum(wait.queued >= max(wait.handled, 0.5) for wait in waits)
    return waits if len(waits) >= 10 and long >= 0.7 * len(waits) else []


def _queueing(key: str, name: str, setting: str, seconds: float, waits: list[Wait]) -> Observation:
    lasted = seconds >= LASTING_SECONDS
    summary = f"This was seen over {duration(seconds)}{'' if lasted else ' only, so it may be a burst'}."
    if waits:
        queued, handled = median(w.queued for w in waits), median(w.handled for w in waits)
        summary = (
            f"The median request waits {short_duration(queued)} in the queue, and takes "
            f"{short_duration(handled)} in the replica. {summary}"
        )
    return Observation(
        severity="warning" if lasted else "info",
        title=f"Requests queue for the deployment `{name}`, which is full at `{setting}`",
        summary=summary,
        evidence=list(waits[-1].evidence) if waits else [],
        key=key,
        times=[waits[0].time if waits else None, waits[-1].time if waits else None],
        details={"deployment": name, "seconds": round(seconds)},
    )


@check("serve-event-loop-blocked")
def blocked_event_loops(facts: Facts) -> Iterator[Observation]:
    for deployment in deployments(facts):
        histogram = "event_loop_scheduling_latency_ms"
        counts = deployment.select(facts, f"{histogram}_count")
        if deployment.running and not counts:
            facts.note_partial("the metrics have no event loop latency, which older versions of Serve lack")
        requests = total(deployment.select(facts, "num_ongoing_requests_at_replicas"))
        # With one request at a time, there is no other request to delay.
        if not deployment.running or requests < 2 * len(deployment.running):
            continue
        counts = [series for series in counts if series.labels.get("loop_type") == "user_code"]
        prompt = deployment.select(facts, f"{histogram}_bucket", loop_type="user_code", le="500.0")
        checks = sum(series.increase for series in counts)
        late = checks - sum(series.increase for series in prompt) if prompt else 0
        lasted = late >= max(checks / 2, 3)
        found = next(_blocking_calls(facts, deployment), None)
        if not (lasted or found):
            continue
        summary = (
            f"In {late:.0f} of Serve's {checks:.0f} periodic checks, the loop was over 500 ms late."
            if lasted
            else "This is one moment, and the metrics do not show that it lasts."
        )
        if found:
            summary += f" The loop's thread on node {found[2]} is in {found[0].describe()}."
        elif not stacks_by_process(facts):
            summary += f" {NO_STACKS}"
        yield Observation(
            severity="warning" if lasted else "info",
            title=f"The event loop of the deployment `{deployment.name}` is blocked"
            + (f" at `{found[0].frame}`" if found else ""),
            summary=f"{summary} Its replicas hold {requests:,.0f} requests, which cannot advance meanwhile.",
            evidence=[*([found[1]] if found else []), *(series.evidence for series in counts[:1])],
            key=deployment.log_name,
            subjects=subjects(*(("job", job) for job in deployment.job_ids(facts))),
            ongoing=True,
            details={"deployment": deployment.name, "late_checks": late, "checks": checks},
        )


def _blocking_calls(facts: Facts, deployment: Deployment) -> Iterator[tuple[ThreadPosition, Evidence, str]]:
    """Find the replicas whose event loop runs the user's code. A handler that awaits is not on the stack."""
    for replica in deployment.running:
        for stack in stacks_by_process(facts).get(
            (tables.host_of_node(facts, replica.node_id), replica.pid), []
        ):
            if "_run_user_code_event_loop" in stack.thread_name and (position := position_of(stack)):
                yield position, stack.cite_frames(position.frame), node_label(facts, replica.node_id)
