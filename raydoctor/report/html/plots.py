"""Line charts over time, drawn as SVG paths."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, groupby

from msgspec import Struct

from raydoctor.facts.history.trends import Point
from raydoctor.logs.lines.clock import Clock
from raydoctor.report.html.axes import Tick, TimeAxis, round_top

# More colours than this cannot be told apart.
_MAX_CURVES = 6
_COLUMNS = 300
# Beyond any real figure; it also keeps out infinity and NaN.
_ABSURD = 1e30


class Scale(Struct, frozen=True):
    label: Callable[[float], str]
    # A name and a value, drawn as a line across the plot.
    limit: tuple[str, float] | None = None
    # Trouble is at zero, as with free space.
    runs_out: bool = False


class Curve(Struct, frozen=True):
    label: str
    path: str


class Plot(Struct, frozen=True):
    title: str
    description: str
    is_empty: bool
    axis: TimeAxis
    levels: list[Tick]
    limit: Tick | None
    curves: list[Curve]
    left_out: int


def plot(
    title: str,
    series: Mapping[str, Sequence[Point]],
    clock: Clock,
    scale: Scale,
    outages: Sequence[float] = (),
) -> Plot | None:
    """Plot the series that matter most, with gaps at `outages`. Return None without two points."""
    usable = {
        label: sorted((time, value) for time, value in points if 0 <= value < _ABSURD and clock.iso(time))
        for label, points in series.items()
    }
    peaks = {label: max(value for _, value in points) for label, points in usable.items() if len(points) > 1}
    if not peaks:
        return None
    lows = {label: min(value for _, value in usable[label]) for label in peaks}
    worst = sorted(peaks, key=lambda label: lows[label] if scale.runs_out else -peaks[label])
    # A small process that grows says more than a large one that does not.
    moved = sorted(worst, key=lambda label: lows[label] - peaks[label])
    chosen = list(dict.fromkeys(chain(*zip(worst, moved, strict=True))))[:_MAX_CURVES]
    shown = {label: points for label, points in usable.items() if label in chosen}
    extreme = (
        f"lowest {scale.label(lows[worst[0]])}"
        if scale.runs_out
        else f"highest {scale.label(peaks[worst[0]])}"
    )
    axis = TimeAxis(clock, min(p[0][0] for p in shown.values()), max(p[-1][0] for p in shown.values()))
    peak = max(peaks[label] for label in chosen)
    limit = scale.limit if scale.limit and 0 < scale.limit[1] < _ABSURD else None
    top = round_top(max(peak, limit[1] * 1.15 if limit else 0))

    def height(value: float) -> float:
        return round(100 - 100 * value / top, 1)

    def path(points: list[Point]) -> str:
        runs = groupby(points, lambda point: bisect_left(outages, point[0]))
        return " ".join(_stroke([(axis.at(time), height(value)) for time, value in run]) for _, run in runs)

    return Plot(
        title=title,
        description=f"{axis.caption}; {extreme} ({worst[0]})",
        is_empty=not peak and not scale.runs_out,
        axis=axis,
        levels=[Tick(height(value), scale.label(value)) for value in (0, top / 2, top)],
        limit=Tick(height(limit[1]), f"{limit[0]}, {scale.label(limit[1])}") if limit else None,
        curves=[Curve(label, path(points)) for label, points in shown.items()],
        left_out=len(peaks) - len(shown),
    )


def _stroke(points: list[Point]) -> str:
    """Draw a line. Each column keeps its lowest and highest point, so that no spike is lost."""
    kept: list[Point] = []
    for _, group in groupby(points, lambda point: int(point[0] * _COLUMNS / 100)):
        column = sorted(group, key=lambda point: point[1])
        kept += sorted({column[0], column[-1]})
    # A closing step of zero length makes a single point visible.
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in kept) + "h0"
