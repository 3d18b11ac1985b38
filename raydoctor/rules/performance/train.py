"""Ray Train: ranks that wait for data, and workers that keep restarting."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.performance.jobs import job_of, may_be_running, of_this_session
from raydoctor.facts.performance.pipelines import pipelines
from raydoctor.facts.performance.tasks import seconds_since
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.traceback.chains import parse_lines
from raydoctor.parsers.traceback.model import ExceptionChain
from raydoctor.parsers.traceback.root import WRAPPERS
from raydoctor.phrases import duration, shorten
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance import data
from raydoctor.rules.performance.common import LASTING_SECONDS

_RETRY = scan_for("[FailurePolicy] RETRY", after=80)
_GAVE_UP = scan_for("[FailurePolicy] RAISE")
_RESTARTS, _RESTART_WINDOW_SECONDS = 3, 1800
_MAX_CITED = 20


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
        evidence=[hits[-1].cite(), hits[0].cite()],
        key=job,
        subjects=subjects(("job", job)),
        times=[start, end],
        ongoing=ongoing,
        details={"restarts": count},
    )
