"""loss-not-finite: a loss that became NaN or infinite and stayed so."""

import math
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.performance.jobs import job_of
from raydoctor.facts.performance.losses import LossSeries, diverged_losses
from raydoctor.facts.processes.identity import ProcessIdentity
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.rules.base import Observation, check, subjects


@check("loss-not-finite")
def diverged(facts: Facts) -> Iterator[Observation]:
    seen = set()
    for series, hit in diverged_losses(facts):
        if hit:
            job = job_of(facts, hit)
        else:
            host = series.member.host or ""
            alive = roster(facts).running(series.pid, host=host)
            job = alive.job or roster(facts).complete(ProcessIdentity(pid=series.pid, host=host)).job
        job = roster(facts).job_labels.get(job, job)
        # Every rank, every other loss and every copy of the log follows the first.
        if (job, series.trial) not in seen:
            seen |= {(job, series.trial), (job, "")}
            yield _observation(series, job)


def _observation(series: LossSeries, job: str) -> Observation:
    assert series.first
    (first, cited), before = series.first, series.last_finite
    kind = "NaN" if math.isnan(first.value) else "infinite"
    then = ", then NaN," if kind == "infinite" and series.last and math.isnan(series.last.value) else ""
    whose = f"`{series.name}`" + (f" of trial {series.trial}" if series.trial else "")
    whose += f" of process {series.pid}" * bool(series.pid and not series.trial)
    at = f" at {first.when}" if first.when else ""
    title, summary = f"was {kind}{at}{then} and stayed so", "Its process gave no finite value of it."
    if before:
        title = f"became {kind}{at}{then} and stayed so"
        summary = (
            f"None of its last {series.length:,} values is finite. The last that was is {before[0].value:.4g}"
            + (f", at {before[0].when}." if before[0].when else ".")
        )
    elif series.length == 1:
        title = f"was {kind} in its last result,{at}"
    return Observation(
        severity="warning",
        title=f"The metric {whose} {title}",
        summary=f"{summary} An optimizer step on such a loss ruins the weights, and every later checkpoint.",
        evidence=[cited, *([before[1]] if before else [])],
        subjects=subjects(("job", job)),
        details={"metric": series.name, "since": first.when, "values": series.length},
    )
