"""Events and findings in lanes: the cluster's first, then one for each node."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timezone

from msgspec import Struct

from raydoctor.diagnosis.model import Report
from raydoctor.facts.base import Facts
from raydoctor.facts.state.timeline import Kind, TimelineEvent, events
from raydoctor.phrases import plural, shorten
from raydoctor.report import outline
from raydoctor.report.html.axes import TimeAxis
from raydoctor.report.html.names import natural_order, node_name

_MAX_MARKS = 2000
_NODES_PER_FINDING = 10
_QUIET_LANES = 8
_JOB_LANES = 6
_CLUSTER, _JOBS, _SCALING = "Cluster", "Jobs", "Autoscaler"
# Symbol, tone and meaning. The shapes differ, for readers who cannot tell the colours apart.
_Look = tuple[str, str, str]
_LOOKS: dict[Kind, _Look] = {
    "node-joined": ("●", "clear", "node joined"),
    "node-left": ("○", "unknown", "node left"),
    "node-died": ("■", "error", "node died"),
    "worker-died": ("✕", "error", "worker died"),
    "scaled-up": ("▲", "info", "scaling up"),
    "scaled-down": ("▼", "info", "scaling down"),
    "watched": ("◇", "warning", "seen by watch"),
}
_JOB_TONES = {"FAILED": "error", "SUCCEEDED": "clear", "STOPPED": "unknown"}


class _Entry(Struct, frozen=True):
    lane: str
    start: float
    end: float | None
    look: _Look
    text: str
    finding: str = ""


class Mark(Struct, frozen=True):
    lane: str
    at: float
    length: float | None
    symbol: str
    tone: str
    when: str
    text: str
    finding: str


class Lane(Struct, frozen=True):
    name: str
    marks: list[Mark]


class Timeline(Struct, frozen=True):
    axis: TimeAxis
    lanes: list[Lane]
    marks: list[Mark]
    legend: list[_Look]
    left_out: int


def timeline(facts: Facts, report: Report) -> Timeline | None:
    """Return None for fewer than two events. If there are too many, keep findings and the latest events."""
    entries = [*_findings(facts, report), *(_entry(facts, event) for event in reversed(events(facts)))]
    if len({(entry.start, entry.text) for entry in entries}) < 2:
        return None
    shown = sorted(entries[:_MAX_MARKS], key=lambda entry: entry.start)
    axis = TimeAxis(facts.clock, shown[0].start, max(max(e.start, e.end or 0) for e in shown))
    marks = [_mark(facts, axis, entry) for entry in shown]
    legend = sorted({entry.look for entry in shown}, key=lambda look: look[2])
    legend = [(symbol or "▬", tone, meaning) for symbol, tone, meaning in legend]
    return Timeline(axis, _lanes(marks), marks, legend, len(entries) - len(shown))


def _findings(facts: Facts, report: Report) -> Iterator[_Entry]:
    for finding in report.findings:
        if first := finding.first_seen or finding.last_seen:
            start, end = _seconds(first), _seconds(finding.last_seen or first)
            look = ("◆", finding.severity, f"finding: {finding.severity}")
            text = f"{finding.id} {finding.title.replace('`', '')}"
            nodes = finding.nodes if 0 < len(finding.nodes) <= _NODES_PER_FINDING else [_CLUSTER]
            for lane in dict.fromkeys(node_name(facts, node) for node in nodes):
                yield _Entry(lane, start, end if end > start else None, look, text, finding.id)


def _seconds(iso: str) -> float:
    return datetime.fromisoformat(iso.removesuffix("Z")).replace(tzinfo=timezone.utc).timestamp()


def _entry(facts: Facts, event: TimelineEvent) -> _Entry:
    if event.kind == "job":
        tone = _JOB_TONES.get(event.status, "info")
        state = event.status.lower() if event.status in _JOB_TONES else "not finished"
        return _Entry(_JOBS, event.time, event.end or event.time, ("", tone, f"job {state}"), event.text)
    lane = _SCALING if event.kind.startswith("scaled") else node_name(facts, event.node_id) or _CLUSTER
    return _Entry(lane, event.time, None, _LOOKS[event.kind], event.text)


def _mark(facts: Facts, axis: TimeAxis, entry: _Entry) -> Mark:
    at = axis.at(entry.start)
    length = None if entry.end is None else round(max(axis.at(entry.end) - at, 0.2), 2)
    when = outline.period(facts.clock.iso(entry.start), facts.clock.iso(entry.end))
    return Mark(entry.lane, at, length, *entry.look[:2], when, shorten(entry.text, 200), entry.finding)


def _lanes(marks: list[Mark]) -> list[Lane]:
    """Give each node a lane. In a large cluster, the nodes that only joined share one."""
    by_name = defaultdict(list)
    for mark in marks:
        by_name[mark.lane].append(mark)
    lanes = [Lane(name, by_name.pop(name)) for name in (_CLUSTER, _SCALING) if name in by_name]
    lanes += _job_lanes(by_name.pop(_JOBS, []))
    joined = _LOOKS["node-joined"][0]
    quiet = [name for name, theirs in by_name.items() if all(mark.symbol == joined for mark in theirs)]
    if len(quiet) > _QUIET_LANES:
        lanes.append(Lane(plural(len(quiet), "quiet node"), [m for name in quiet for m in by_name.pop(name)]))
    return lanes + [Lane(name, by_name[name]) for name in sorted(by_name, key=natural_order)]


def _job_lanes(jobs: list[Mark]) -> list[Lane]:
    """Put jobs that overlap in separate lanes, up to the limit on lanes."""

    def end(lane: Lane) -> float:
        return lane.marks[-1].at + (lane.marks[-1].length or 0)

    lanes: list[Lane] = []
    for job in jobs:
        earliest = min(lanes, key=end, default=None)
        if earliest and (end(earliest) <= job.at or len(lanes) == _JOB_LANES):
            earliest.marks.append(job)
        else:
            lanes.append(Lane("" if lanes else _JOBS, [job]))
    return lanes
