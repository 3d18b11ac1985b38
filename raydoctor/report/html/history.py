"""Plots of what `watch` and the autoscaler recorded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.snapshots import idle_samples
from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.history import samples as history
from raydoctor.facts.history.samples import S, series
from raydoctor.facts.history.trends import Point
from raydoctor.facts.state.tables import host_label, short_id
from raydoctor.phrases import shorten, size
from raydoctor.report.html.plots import Plot, Scale, plot
from raydoctor.resources import OBJECT_STORE

_COUNT = Scale("{:,.0f}".format)
_BYTES = Scale(size)


def history_plots(facts: Facts) -> list[Plot]:
    """Plot each recorded figure, unless it was always zero."""
    plots: list[Plot | None] = []
    for part in (_processes, _hosts, _cluster, _nodes):
        with suppress(Missing):
            plots += part(facts)
    return [chart for chart in plots if chart and not chart.is_empty]


def idle_plot(facts: Facts) -> Plot | None:
    timed = [(sample.time, sample) for sample in idle_samples(facts) if sample.time]
    curves: dict[str, list[Point]] = {
        "Max": [(time, sample.maximum) for time, sample in timed],
        "Mean": [(time, sample.mean) for time, sample in timed],
        "Min": [(time, sample.minimum) for time, sample in timed],
    }
    return plot("NodeIdleSeconds", curves, facts.clock, _idle_scale(facts))


def _idle_scale(facts: Facts) -> Scale:
    """Return a scale in seconds, with the idle timeout as its limit if the autoscaler logged one."""
    config = autoscaler_config(facts)
    timeout = config.idle_timeout() if config and config.autoscales else None
    return Scale("{:,.0f} s".format, ("idle timeout", timeout) if timeout else None)


def _cluster(facts: Facts) -> Iterator[Plot | None]:
    samples = history.cluster_history(facts)

    def resource(name: str) -> dict[str, list[Point]]:
        return {
            "in use": series(samples, lambda sample: sample.used.get(name, 0)),
            "total": series(samples, lambda sample: sample.total.get(name, 0)),
        }

    nodes = {"idle": series(samples, lambda s: s.idle_nodes), "alive": series(samples, lambda s: s.nodes)}
    for title, curves, scale in (
        ("Nodes", nodes, _COUNT),
        ("CPUs", resource("CPU"), _COUNT),
        ("GPUs", resource("GPU"), _COUNT),
        ("Object store", resource(OBJECT_STORE), _BYTES),
        ("Requests waiting for resources", {"cluster": series(samples, lambda s: s.pending)}, _COUNT),
    ):
        yield plot(title, curves, facts.clock, scale, _outages(facts))


def _nodes(facts: Facts) -> Iterator[Plot | None]:
    nodes = {
        f"{life[-1].address} ({short_id(key)})": life for key, life in history.node_history(facts).items()
    }
    curves = _each(nodes, lambda sample: sample.idle_seconds)
    yield plot("Idle time by node", curves, facts.clock, _idle_scale(facts), _outages(facts))


def _hosts(facts: Facts) -> Iterator[Plot | None]:
    hosts = {host_label(facts, host): life for host, life in history.host_history(facts).items()}
    for title, curves, scale in (
        ("Zombies", _each(hosts, lambda s: s.zombies), _COUNT),
        ("Processes", _each(hosts, lambda s: s.processes), _COUNT),
        ("Threads", _each(hosts, lambda s: s.threads), _COUNT),
        ("Open files of Ray's processes", _each(hosts, lambda s: s.descriptors), _COUNT),
        ("Host memory in use", _each(hosts, lambda s: s.memory_used), _BYTES),
        ("Host CPU load", _each(hosts, lambda s: s.cpu_percent), Scale("{:.0f}%".format)),
        (
            "Free disk under Ray's session folder",
            _each(hosts, lambda s: s.disk_free),
            Scale(size, runs_out=True),
        ),
    ):
        yield plot(title, curves, facts.clock, scale)


def _processes(facts: Facts) -> Iterator[Plot | None]:
    lives = history.process_lives(facts)
    is_spread = len({life[-1].host for life in lives}) > 1
    named = {}
    for life in lives:
        where = f" on {host_label(facts, life[-1].host)}" if is_spread else ""
        named[f"{shorten(life[-1].title, 40)} (pid {life[-1].pid}{where})"] = life
    yield plot("Memory by process", _each(named, lambda s: s.memory), facts.clock, _BYTES)
    yield plot("Open files by process", _each(named, lambda s: s.descriptors), facts.clock, _COUNT)


def _each(lives: Mapping[str, Sequence[S]], figure: Callable[[S], float | None]) -> dict[str, list[Point]]:
    return {label: series(samples, figure) for label, samples in lives.items()}


def _outages(facts: Facts) -> list[float]:
    return [event.time for event in optional(history.history_events, facts) if event.kind == "outage"]
