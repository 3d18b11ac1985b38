"""Ray Train: ranks that wait for data, and workers that keep restarting."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.performance.jobs import may_be_running
from raydoctor.facts.performance.pipelines import pipelines
from raydoctor.facts.performance.restarts import last_error, train_restarts
from raydoctor.facts.performance.tasks import seconds_since
from raydoctor.logs.model import Hit
from raydoctor.phrases import duration, shorten
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance import data
from raydoctor.rules.performance.common import LASTING_SECONDS

_RESTARTS, _RESTART_WINDOW_SECONDS = 3, 1800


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
    for restarts in train_restarts(facts):
        hits = restarts.hits
        last = hits[-1].last_time or 0
        recent = [hit for hit in hits if (hit.last_time or 0) >= last - _RESTART_WINDOW_SECONDS]
        if sum(hit.count for hit in recent) >= _RESTARTS and not restarts.gave_up:
            observation = _restarting(facts, restarts.job, recent)
            observation.repeats = list(restarts.error_lines())
            yield observation


def _restarting(facts: Facts, job: str, hits: list[Hit]) -> Observation:
    count, start, end = sum(hit.count for hit in hits), hits[0].time, hits[-1].last_time
    seconds = end - start if start and end else 0
    # A group that has outlived several of its earlier lifetimes has recovered.
    quiet = seconds_since(facts, 1000 * (end or 0))
    ongoing = may_be_running(facts, job) and quiet < max(4 * LASTING_SECONDS, 3 * seconds / count)
    recovered = facts.bundle.manifest.live and not ongoing
    chain = last_error(hits)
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
        evidence=[hits[-1].cite(), hits[0].cite()],
        key=job,
        subjects=subjects(("job", job)),
        times=[start, end],
        ongoing=ongoing,
        details={"restarts": count},
    )
