"""The process table as a tree. process-tree.txt shows it to a reader who only unzips the bundle."""

from collections import Counter, defaultdict

from raydoctor import phrases
from raydoctor.probe.protocol import Json

_KERNEL_THREADS = "kthreadd"
_MAX_INDENT = 30


def with_descendants(pids: set[int], processes: list[Json]) -> set[int]:
    found = pids
    while found := {process["pid"] for process in processes if process.get("ppid") in found} - pids:
        pids = pids | found
    return pids


def render_tree(processes: list[Json]) -> str:
    children = defaultdict(list)
    for process in processes:
        children[process["ppid"]].append(process)
    known = {process["pid"] for process in processes}
    pending = [(0, process) for process in reversed(processes) if process["ppid"] not in known]
    lines = [_row("PID", "STATE", "CPU%", "MEMORY", "THREADS", "ROLE", "COMMAND")]
    while pending:
        depth, process = pending.pop()
        indent = "  " * min(depth, _MAX_INDENT)
        memory = phrases.size(process["rss"]) if process.get("rss") else ""
        command = " ".join((process.get("command") or process["name"]).split())
        figures = (process.get("cpu_percent") or "", memory, process.get("thread_count", ""))
        lines.append(_row(process["pid"], process["state"], *figures, process["role"], indent + command))
        below = [] if process["name"] == _KERNEL_THREADS else children[process["pid"]]
        for name, count in Counter(child["name"] for child in below if child["state"] == "Z").items():
            lines.append(_row("", "Z", "", "", "", "", f"{indent}  {count} x {name} <defunct>"))
        pending += [(depth + 1, child) for child in reversed(below) if child["state"] != "Z"]
    return "\n".join(lines) + "\n"


def _row(*cells: object) -> str:
    return "{:>8} {:5} {:>6} {:>9} {:>7} {:17} {}".format(*map(str, cells))
