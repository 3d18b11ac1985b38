"""The stretch at the end of the autoscaler's output in which the use of resources does not change."""

from dataclasses import dataclass
from itertools import takewhile

from raydoctor.facts.autoscaler.debug import IdleSample, idle_series
from raydoctor.facts.autoscaler.printed import printed_snapshots
from raydoctor.facts.base import Facts
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import plural


@dataclass
class Lull:
    # Its `NodeIdleSeconds` samples, if they show workers' clocks held at 0.
    samples: list[IdleSample]
    start: float | None
    end: float | None
    timeout: float

    @property
    def seconds(self) -> float | None:
        return self.end - self.start or None if self.start and self.end else None

    @property
    def outlasts_timeout(self) -> bool:
        return (self.seconds or 0) > self.timeout

    @property
    def all_at_zero(self) -> bool:
        return bool(self.samples) and self.samples[-1].maximum <= 1

    @property
    def sentence(self) -> str:
        count = sum(sample.count for sample in self.samples)
        return (
            f"`NodeIdleSeconds` shows idle clocks held at 0, in {plural(count, 'sample')}. " if count else ""
        )

    @property
    def evidence(self) -> list[Evidence]:
        return [sample.evidence for sample in self.samples[:1] + self.samples[-1:]]


def find_lull(facts: Facts, timeout: float) -> Lull | None:
    """None where nodes may simply not have been idle for long enough.

    A short excerpt is pasted because it goes on like that. A log has to show the whole timeout itself.
    """
    series = [sample for sample in idle_series(facts) if sample.cluster.usage][::-1]
    statuses = [status for status in printed_snapshots(facts) if status.usage][::-1]
    steady = list(takewhile(lambda sample: sample.cluster.in_use == series[0].cluster.in_use, series))
    held = list(takewhile(_is_held, steady))[::-1]
    alike = list(takewhile(lambda status: status.in_use == statuses[0].in_use, statuses))
    times = [time for sample in held for time in (sample.time, sample.last_time) if time]
    times = times or [status.time for status in alike if status.time]
    lull = Lull(held, min(times, default=None), max(times, default=None), timeout)
    changed = len(steady) < len(series) or any(status.from_log for status in statuses[len(alike) :])
    pasted = any(member.is_pasted for member in facts.bundle.members)
    return lull if lull.outlasts_timeout or (pasted and not changed) else None


def _is_held(sample: IdleSample) -> bool:
    """All clocks are at 0, or all but one: the mean is then that one's share, however alarming it looks."""
    nodes = (sample.workers or 0) + 1
    all_but_one = nodes >= 3 and sample.mean * nodes < 1.2 * sample.maximum
    return sample.minimum == 0 and (sample.maximum <= 1 or all_but_one)
