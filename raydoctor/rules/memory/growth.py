"""oom-ray-monitor: steady memory growth, recorded by `raydoctor watch`, that will lead to kills."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.history.samples import (
    HostSample,
    ProcessSample,
    growth_until,
    host_history,
    process_history,
    series,
)
from raydoctor.facts.history.trends import Trend, steady_growth
from raydoctor.facts.processes.identity import ProcessIdentity
from raydoctor.phrases import duration, size
from raydoctor.rules.base import Observation, check, subjects

# Loading a model or a data set also grows steadily for a while.
_LASTING_SECONDS, _NOTICEABLE_BYTES = 1800, 200_000_000
_HORIZON_SECONDS = 2 * 86400
# Ray's default `memory_usage_threshold`.
_KILLS_AT = 0.95


@check("oom-ray-monitor")
def growing_memory(facts: Facts) -> Iterator[Observation]:
    """Report a process that grows with its host. A host alone also grows as its object store fills."""
    for host, samples in host_history(facts).items():
        growing = [
            (life, growth)
            for life in process_history(facts)
            if life[-1].host == host
            and (growth := steady_growth(series(life, lambda sample: sample.memory), _LASTING_SECONDS))
            and growth.last - growth.first >= _NOTICEABLE_BYTES
        ]
        overall = steady_growth(series(samples, lambda sample: sample.memory_used), _LASTING_SECONDS)
        if growing and overall:
            life, growth = max(growing, key=lambda pair: pair[1].per_hour)
            left = overall.seconds_until(_KILLS_AT * (samples[-1].memory_limit or 0))
            if left is not None and left < _HORIZON_SECONDS:
                yield _observation(facts, samples[-1], life, growth, left)


def describe_growth(facts: Facts, who: ProcessIdentity, time: float | None) -> str:
    """Return a phrase such as "grew from 1.0 GB to 9.0 GB in 5 min", if `watch` saw that."""
    if not (samples := growth_until(facts, who.host, who.pid, time)):
        return ""
    low, peak = samples
    return f"grew from {size(low.memory)} to {size(peak.memory)} in {duration(peak.time - low.time)}"


def _observation(
    facts: Facts, host: HostSample, life: list[ProcessSample], growth: Trend, left: float
) -> Observation:
    first, last = next(sample for sample in life if sample.time >= growth.start), life[-1]
    level = f"{size(host.memory_used or 0)} of {size(host.memory_limit or 0)}"
    when = f"In about {duration(left)} it will be" if left else "It is already"
    return Observation(
        severity="warning",
        title=f"`{last.title}` keeps gaining memory, and its node will run out",
        summary=f"In {duration(growth.seconds)}, process {last.pid} went from {size(growth.first)} to "
        f"{size(growth.last)} without levelling off, about {size(growth.per_hour)} an hour. That suggests a "
        f"leak. The node has used {level}. {when} at 95%, where Ray by default starts to kill workers.",
        remedy="Find what the process keeps, with `memray attach` or `tracemalloc`. Until that is fixed, "
        "`@ray.remote(max_calls=1)` gives each task a fresh worker, and actors can be replaced in turn."
        if last.role == "worker"
        else "Find what the process keeps, and restart it before the node fills.",
        knows_fix=True,
        evidence=[
            *(
                sample.cite(f"{sample.title}, pid {sample.pid}: {size(sample.memory)}")
                for sample in (first, last)
            ),
            host.cite(f"{host.host}: {level} in use"),
        ],
        key=f"growth {host.host}",
        subjects=subjects(("host", host.host), ("pid", last.pid)),
        times=[growth.start, growth.end],
        ongoing=True,
        details={"bytes_per_hour": round(growth.per_hour), "seconds_to_limit": round(left)},
    )
