"""Ray Train: a rank that the others wait for, ranks that wait for data, and workers that keep restarting."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.performance.jobs import job_of, may_be_running, of_this_session
from raydoctor.facts.performance.pipelines import pipelines
from raydoctor.facts.performance.tasks import seconds_since
from raydoctor.facts.performance.train import Rank, WorkerGroup, worker_groups
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.traceback.chains import parse_lines
from raydoctor.parsers.traceback.model import ExceptionChain
from raydoctor.parsers.traceback.root import WRAPPERS
from raydoctor.phrases import duration, listing, plural, shorten
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance import data
from raydoctor.rules.performance.common import LASTING_SECONDS, NO_STACKS, node_label

_RETRY = scan_for("[FailurePolicy] RETRY", after=80)
_GAVE_UP = scan_for("[FailurePolicy] RAISE")
# A rank that saves a checkpoint or validates keeps the others waiting for minutes. NCCL gives up after ten.
_HUNG_SECONDS = 600
_RESTARTS, _RESTART_WINDOW_SECONDS = 3, 1800
_MAX_CITED = 20


@check("train-rank-stuck")
def stuck_ranks(facts: Facts) -> Iterator[Observation]:
    for group in worker_groups(facts):
        waiting = [rank for rank in group.ranks if rank.waits]
        missing = [rank for rank in group.ranks if rank.waits is False]
        if group.calls:
            seconds = seconds_since(
                facts, min(call.start_time_ms or call.creation_time_ms for call in group.calls)
            )
            is_stuck = len(group.calls) < len(group.ranks) and seconds >= LASTING_SECONDS
        else:
            # Ranks enter a collective all the time. Only reports that have stopped show that this lasts.
            seconds = seconds_since(facts, 1000 * group.reports[-1]) if len(group.reports) >= 3 else 0
            overdue = seconds >= max(2 * LASTING_SECONDS, 5 * group.seconds_between_reports)
            is_stuck = overdue and 0 < len(missing) <= len(waiting)
        if is_stuck:
            yield _stuck(facts, group, waiting, missing, seconds)


def _stuck(
    facts: Facts, group: WorkerGroup, waiting: list[Rank], missing: list[Rank], seconds: float
) -> Observation:
    count = len(group.calls) or len(waiting)
    call = next((rank.position.call for rank in waiting if rank.position), "")
    call = f"`{call}`" if call else "`ray.train.report` or a barrier"
    names = listing(rank.name for rank in missing)
    who = f"Rank {names} has" if len(missing) == 1 else f"Ranks {names} have"
    who = who if missing else plural(len(group.ranks) - count, "rank has", "ranks have")
    sentences = [
        f"The wait has lasted {duration(seconds)}, for {count:,} of {len(group.ranks):,} ranks."
        if group.calls
        else f"The ranks last called `ray.train.report` {duration(seconds)} ago.",
        *(
            f"Rank {rank.name} (pid {rank.actor.pid} on {node_label(facts, rank.actor.node_id)})"
            + (f" is in {rank.position.describe()}." if rank.position else " is elsewhere.")
            for rank in missing[:2]
        ),
        "" if any(rank.position for rank in group.ranks) else NO_STACKS,
        "Ray Train waits without a time limit by default." if group.calls else "",
        "A long checkpoint or validation on one rank looks the same." if seconds < _HUNG_SECONDS else "",
    ]
    by_place = defaultdict(list)
    for rank in (*missing, *waiting):
        place = rank.position.describe().replace("`", "") if rank.position else ""
        by_place["waiting" if rank.waits else "not there", place].append(rank.name)
    return Observation(
        severity="error" if seconds >= _HUNG_SECONDS else "warning",
        title=f"{who} not reached {call}, where {plural(count, 'other rank waits', 'other ranks wait')}",
        summary=" ".join(filter(None, sentences)),
        remedy="",
        evidence=[
            *(rank.stack for rank in (*missing[:2], *waiting[:1]) if rank.stack),
            *(task.cite(task.description) for task in group.calls[:1]),
        ],
        table=[
            ("Ranks", "State", "Where"),
            *((listing(ranks), *place) for place, ranks in list(by_place.items())[:8]),
        ]
        if by_place
        else [],
        key=f"{group.job_id} {group.ranks[0].actor.placement_group_id}",
        subjects=subjects(("job", group.job_id), *(("actor", rank.actor.actor_id) for rank in missing)),
        nodes=[node_label(facts, rank.actor.node_id) for rank in missing],
        first_seen=facts.clock.now and facts.clock.now - seconds,
        last_seen=facts.clock.now,
        ongoing=True,
        details={
            "missing_ranks": [rank.number for rank in missing],
            "waiting": count,
            "seconds": round(seconds),
        },
    )


@check("train-waiting-for-data")
def waiting_for_data(facts: Facts) -> Iterator[Observation]:
    for pipeline in pipelines(facts):
        if pipeline.is_split and pipeline.ongoing and not pipeline.consumer:
            facts.note_partial("the metrics do not say how long the ranks wait for data")
        if not data.ranks_wait_for(facts, pipeline):
            continue
        consumer, limiting = pipeline.consumer, pipeline.limiting
        operator = limiting or max(pipeline.operators, key=lambda each: each.busy)
        share, summary = "", "The ranks read each block as soon as it is ready."
        if consumer:
            share = f" {consumer.waiting_share:.0%} of the time"
            summary = (
                f"The rank that waits most spent {duration(consumer.waiting)} waiting for batches and "
                f"{duration(consumer.working)} training, not counting its first batch."
            )
        cause = data.describe_limit(operator) if limiting else "That operator does most of the work."
        observation = data.observe(
            pipeline,
            "warning",
            f"The ranks wait{share} for data from `{operator.name}`",
            f"{summary} {cause}",
            data.how_to_widen(operator) if limiting else "",
            operator,
        )
        observation.evidence += consumer.evidence if consumer else []
        yield observation


@check("train-workers-restarting")
def restarting_workers(facts: Facts) -> Iterator[Observation]:
    by_file = defaultdict(list)
    for hit in of_this_session(facts.hits(_RETRY)):
        # The controller also retries while it waits for resources, which `placement-group-pending` reports.
        if any("Source: worker group" in line.text for line in hit.after[:2]):
            by_file[hit.member].append(hit)
    # Several logs have a copy. The driver's has no times, and Ray splits the tracebacks in it.
    best: dict[str, list[Hit]] = {}
    for hits in sorted(by_file.values(), key=lambda hits: hits[0].member.name.startswith("ray-train-")):
        best[job_of(facts, hits[0])] = hits
    if len(best) > 1:
        best.pop("", None)
    for job, hits in best.items():
        last = hits[-1].last_time or 0
        recent = [hit for hit in hits if (hit.last_time or 0) >= last - _RESTART_WINDOW_SECONDS]
        gave_up = any(hit.member is hits[-1].member and hit.follows(hits[-1]) for hit in facts.hits(_GAVE_UP))
        if sum(hit.count for hit in recent) >= _RESTARTS and not gave_up:
            observation = _restarting(facts, job, recent)
            copies = (copy for copy in by_file.values() if job_of(facts, copy[0]) in (job, ""))
            observation.repeats = [cited for copy in copies for cited in _error_lines(copy)]
            yield observation


def _names_error(chain: ExceptionChain) -> bool:
    return bool(chain.root.type) and chain.root.type not in WRAPPERS


def _error_lines(hits: list[Hit]) -> Iterator[Evidence]:
    for hit in hits[:_MAX_CITED] + hits[_MAX_CITED:][-_MAX_CITED:]:
        yield hit.cite()
        for chain in parse_lines(hit.after)[:2]:
            yield from (hit.cite(line) for exception in chain.exceptions for line in exception.lines[:1])


def _restarting(facts: Facts, job: str, hits: list[Hit]) -> Observation:
    count, start, end = sum(hit.count for hit in hits), hits[0].time, hits[-1].last_time
    seconds = end - start if start and end else 0
    # A group that has outlived several of its earlier lifetimes has recovered.
    quiet = seconds_since(facts, 1000 * (end or 0))
    ongoing = may_be_running(facts, job) and quiet < max(4 * LASTING_SECONDS, 3 * seconds / count)
    recovered = facts.bundle.manifest.live and not ongoing
    chain = next(
        (chain for hit in hits[::-1][:5] for chain in parse_lines(hit.after) if _names_error(chain)), None
    )
    error = f"`{shorten(str(chain.root), 120)}`" if chain else ""
    place = f" in `{chain.place}`" if chain and chain.place else ""
    return Observation(
        severity="info" if recovered else "warning",
        title=f"Ray Train has restarted its workers {count:,} times"
        + (f", last after {error}" if error else ""),
        summary=f"The worker group failed {count:,} times"
        + (f" in {duration(seconds)}" if seconds else "")
        + ". Each restart loses the work since the last checkpoint."
        + (f" The last error was raised{place}." if place else ""),
        remedy="",
        evidence=[hits[-1].cite(), hits[0].cite()],
        key=job,
        subjects=subjects(("job", job)),
        first_seen=start,
        last_seen=end,
        ongoing=ongoing,
        details={"restarts": count},
    )
