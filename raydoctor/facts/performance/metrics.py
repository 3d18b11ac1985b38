"""The nodes' Prometheus metrics. Each series has two or more readings."""

import math
from collections import defaultdict
from contextlib import suppress

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, Missing, view
from raydoctor.facts.history.trends import Point
from raydoctor.facts.json_files import read_text
from raydoctor.logs.evidence import Evidence

# Ray's processes update their metrics only every 10 s.
_RATE_SECONDS = 30
# The first has the earlier readings of `raydoctor watch`.
_FILES = ("metrics-history.txt", "metrics.txt")


class Series(Struct):
    labels: dict[str, str]
    # The line of the last reading.
    evidence: Evidence
    points: list[Point] = []

    @property
    def value(self) -> float:
        return self.points[-1][1]

    @property
    def seconds(self) -> float:
        return self.points[-1][0] - self.points[0][0]

    @property
    def increase(self) -> float:
        """A counter's rise between the readings, or since its start if they are too close together."""
        rise = self.value - self.points[0][1]
        return rise if self.seconds >= _RATE_SECONDS and rise >= 0 else self.value


@view
def metrics(facts: Facts) -> dict[str, list[Series]]:
    """Return the series of all hosts, by the metric's name."""
    members = [member for name in _FILES for member in facts.bundle.members if member.area == name]
    if not members:
        raise Absent("metrics")
    # The import takes 50 ms, and most inputs have no metrics.
    from prometheus_client.parser import text_string_to_metric_families as parse

    found: dict[str, dict[object, Series]] = defaultdict(dict)
    for member in members:
        with suppress(Missing):
            for number, line in enumerate(read_text(facts, member.path).split("\n"), 1):
                try:
                    samples = [sample for family in parse(line) for sample in family.samples]
                except (ValueError, IndexError):
                    facts.problems.setdefault(member.cited_as, f"line {number} is not a Prometheus sample")
                    continue
                for name, labels, value, time, *_ in samples:
                    if time and math.isfinite(value + float(time)):
                        cited = Evidence(member.cited_as, number, line)
                        series = found[name].setdefault((member.host, *labels.items()), Series(labels, cited))
                        series.evidence = cited
                        series.points.append((facts.clock.from_epoch(member.host, float(time)), value))
    # A series that has left the latest file belongs to a process that has ended.
    latest = {member.cited_as for member in members if member.area == _FILES[-1]}
    return {name: [s for s in each.values() if s.evidence.file in latest] for name, each in found.items()}


def select(facts: Facts, name: str, **labels: str) -> list[Series]:
    """Return the series of one metric that have these labels. Without metrics there are none."""
    try:
        return [s for s in metrics(facts).get(name, []) if labels.items() <= s.labels.items()]
    except Missing:
        return []


def total(series: list[Series]) -> float:
    return sum(each.value for each in series)
