"""What a watch shows: a live table on a terminal, and a line for each sample elsewhere."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from raydoctor import phrases
from raydoctor.diagnosis.model import Finding
from raydoctor.facts.history.samples import ClusterSample, HostSample, NodeSample
from raydoctor.facts.state.tables import short_id
from raydoctor.report.safe_text import one_line
from raydoctor.resources import OBJECT_STORE
from raydoctor.watch.history import History

_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}
_COUNTS = ("processes", "zombies", "threads", "descriptors")
_LINES_BESIDE_NODES, _MAX_NODES = 10, 20


class Display:
    """Prints a watch's progress, masked. If the reader closes the pipe, the watch continues."""

    def __init__(self, file: TextIO, mask: Callable[[str], str]) -> None:
        self._file, self._mask = file, mask
        self._console = _Console(file=file, highlight=False, force_jupyter=False)
        self._live: Live | None = None
        if file.isatty() and self._console.is_interactive:
            self._live = Live(
                console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
            )

    def close(self) -> None:
        if self._live:
            with self._writing():
                self._live.stop()

    def say(self, moment: float, text: str) -> None:
        self._print(Text.assemble((f"{_clock(moment)}  ", "dim"), self._safe(text)))

    def finding(self, moment: float, finding: Finding) -> None:
        label = (f"{finding.severity.upper()} {finding.rule}: ", _STYLES[finding.severity])
        self._print(Text.assemble((f"{_clock(moment)}  ", "dim"), label, self._safe(finding.title)))
        if finding.severity != "info":
            self._print(Text(f"    {self._safe(finding.summary)}"))

    def samples(self, moment: float, history: History) -> None:
        if not self._live:
            self.say(moment, "; ".join(_summary(history)))
            return
        lines = [Text(self._safe(line)) for line in _summary(history)]
        footer = Text(f"{_clock(moment)}  Ctrl-C writes the bundle and ends the watch.", "dim")
        with self._writing():
            self._live.start()
            self._live.update(Group(Text(), *self._nodes(history), *lines, footer), refresh=True)

    def _nodes(self, history: History) -> Iterator[RenderableType]:
        if history.outage or not history.nodes:
            return
        nodes = sorted(
            history.nodes.values(), key=lambda node: (not node.is_head, node.address, node.node_id)
        )
        room = min(max(self._console.height - _LINES_BESIDE_NODES, 1), _MAX_NODES)
        table = Table(box=None, pad_edge=False)
        for heading in ("Node", "CPU", "GPU", "Object store", "Activity"):
            table.add_column(heading, no_wrap=True, overflow="crop")
        for node in nodes[:room]:
            name = f"{node.address} ({'head' if node.is_head else short_id(node.node_id)})"
            cells = (name, _use(node, "CPU"), _use(node, "GPU"), _use(node, OBJECT_STORE), _activity(node))
            table.add_row(*(Text(self._safe(cell)) for cell in cells))
        yield table
        yield Text(f"and {len(nodes) - room:,} more\n" if len(nodes) > room else "")

    def _safe(self, text: str) -> str:
        encoding = self._console.encoding
        shown = phrases.shorten(one_line(self._mask(text)), 3000)
        return shown.encode(encoding, "backslashreplace").decode(encoding)

    def _print(self, line: Text) -> None:
        with self._writing():
            self._console.print(line, soft_wrap=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            with suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._file.fileno())


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich's default is to exit.
        raise BrokenPipeError


def _summary(history: History) -> Iterator[str]:
    if history.outage:
        yield f"no answer from the cluster since {_clock(history.outage.time)}"
    elif cluster := history.cluster:
        idle = f" ({cluster.idle_nodes:,} idle)" if cluster.idle_nodes else ""
        names = {"CPU": "CPU", "GPU": "GPU", OBJECT_STORE: "object store"}
        uses = [f"{word} {_use(cluster, name)}" for name, word in names.items() if name in cluster.total]
        yield ", ".join([phrases.plural(cluster.nodes, "node") + idle, *uses, f"{cluster.pending:,} pending"])
    if host := history.host:
        yield f"{host.host}: " + ", ".join(_host_figures(host, history.first_host or host))


def _host_figures(host: HostSample, first: HostSample) -> Iterator[str]:
    for name in _COUNTS:
        count, change = getattr(host, name), getattr(host, name) - getattr(first, name)
        yield f"{name} {count:,}" + (f" ({change:+,})" if change else "")
    if host.memory_used and host.memory_limit:
        yield f"memory {phrases.size(host.memory_used)}/{phrases.size(host.memory_limit)}"


def _use(sample: NodeSample | ClusterSample, resource: str) -> str:
    if resource not in sample.total:
        return "-"
    amounts = (sample.used.get(resource, 0), sample.total[resource])
    return "/".join(phrases.size(amount) if resource == OBJECT_STORE else f"{amount:g}" for amount in amounts)


def _activity(node: NodeSample) -> str:
    if node.idle_seconds:
        return f"idle for {phrases.duration(node.idle_seconds)}"
    if node.workless_since is None:
        return "working"
    return f"no work for {phrases.duration(node.time - node.workless_since)}"


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(moment))
