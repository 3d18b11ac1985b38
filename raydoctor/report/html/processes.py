"""Each host's process tree. Zombies and similar workers are grouped, and busy threads are listed."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.processes.tables import IDLE_TITLE, Process, processes
from raydoctor.facts.state.tables import host_label
from raydoctor.phrases import listing, plural, shorten
from raydoctor.report.html.names import natural_order
from raydoctor.text.lazy_regex import lazy_regex

_MAX_ROWS = 300
_MAX_DEPTH = 12
_BUSY_PERCENT = 5
_FOLD_FROM = 3
# Long options, and the script that `python -c` or `sh -c` runs.
_ARGUMENTS = lazy_regex(r" --|(?<= -c) ")


class ProcessRow(Struct, frozen=True):
    depth: int
    pid: str
    title: str
    note: str = ""
    kind: str = ""
    cpu: float | None = None
    memory: int | None = None
    threads: int | None = None


class Tree(Struct, frozen=True):
    host: str
    overview: str
    rows: list[ProcessRow]


def trees(facts: Facts) -> list[Tree]:
    """Return each host's tree. Hosts with zombies or busy threads come first."""
    by_host: dict[str, dict[int, Process]] = defaultdict(dict)
    for process in processes(facts):
        by_host[process.host or ""][process.pid] = process
    found = [_tree(host_label(facts, host) or "Pasted text", table) for host, table in by_host.items()]
    found.sort(key=lambda tree: (not any(row.kind for row in tree.rows), natural_order(tree.host)))
    return [tree for tree in found if tree.rows]


def _tree(host: str, table: dict[int, Process]) -> Tree:
    children = defaultdict(list)
    for pid in sorted(_relevant(table)):
        parent = table[pid].ppid
        children[parent if parent in table and parent != pid else None].append(table[pid])
    rows = list(_rows(children))
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS:] = [ProcessRow(0, "", f"and {plural(len(rows) - _MAX_ROWS, 'more row')}")]
    zombies = sum(process.is_zombie for process in table.values())
    overview = plural(len(table), "process", "processes") + (f", {plural(zombies, 'zombie')}" * bool(zombies))
    return Tree(host, overview, rows)


def _relevant(table: dict[int, Process]) -> set[int]:
    kept: set[int] = set()
    for process in table.values():
        pid = process.pid if process.role or process.is_zombie or process.title.startswith("ray::") else None
        while pid is not None and pid in table and pid not in kept:
            kept.add(pid)
            pid = table[pid].ppid
    return kept


def _rows(children: dict[int | None, list[Process]]) -> Iterator[ProcessRow]:
    pending = [(0, group) for group in reversed(_folded(children, None))]
    while pending:
        depth, (first, *others) = pending.pop()
        if others or first.is_zombie:
            yield _fold(depth, [first, *others])
            continue
        yield _process(depth, first)
        below = min(depth + 1, _MAX_DEPTH)
        yield from _threads(below, first)
        pending += [(below, group) for group in reversed(_folded(children, first.pid))]


def _folded(children: dict[int | None, list[Process]], parent: int | None) -> list[list[Process]]:
    """Group a parent's children: all zombies, and the quiet, childless processes that share a name."""
    groups: dict[int | str | None, list[Process]] = defaultdict(list, {None: []})
    for child in children.get(parent, ()):
        stands_out = child.pid in children or (child.cpu_percent or 0) >= _BUSY_PERCENT
        groups[None if child.is_zombie else child.pid if stands_out else _title(child)].append(child)
    return [
        part
        for key, group in groups.items()
        for part in ([group] if key is None or len(group) >= _FOLD_FROM else [[child] for child in group])
        if part
    ]


def _fold(depth: int, group: list[Process]) -> ProcessRow:
    if group[0].is_zombie:
        names = listing((process.name for process in group), 3)
        return ProcessRow(depth, "", plural(len(group), "zombie"), f"{names}, not reaped", "warning")
    return ProcessRow(
        depth,
        "",
        f"{len(group):,} × {_title(group[0])}",
        f"pids {listing((process.pid for process in group), 3)}",
        cpu=sum(process.cpu_percent or 0 for process in group),
        memory=sum(process.rss or 0 for process in group),
        threads=sum(process.thread_count or 0 for process in group),
    )


def _process(depth: int, process: Process) -> ProcessRow:
    title = _title(process)
    role = process.role if process.role not in ("worker", "descendant") and process.role not in title else ""
    return ProcessRow(
        depth, str(process.pid), title, role, "", process.cpu_percent, process.rss, process.thread_count
    )


def _threads(depth: int, process: Process) -> Iterator[ProcessRow]:
    for thread in process.threads:
        if thread.cpu_percent >= _BUSY_PERCENT and thread.tid != process.pid:
            mislabelled = thread.name == IDLE_TITLE and not process.is_idle_worker
            note = f"mislabelled: this is {_title(process)}'s work" if mislabelled else ""
            kind = "warning" if mislabelled else ""
            yield ProcessRow(depth, str(thread.tid), f"thread {thread.name}", note, kind, thread.cpu_percent)


def _title(process: Process) -> str:
    """Return the command without its folders and long options, so that the figures stay in view."""
    words = _ARGUMENTS.split(process.title, maxsplit=1)[0].split()
    return shorten(" ".join(word.rpartition("/")[2] or word for word in words), 70)
