"""`ray status`, as pasted or as autoscaler v1 logs it, from Ray 1.x on and with or without its headings.

Usage:
 0.0/8.0 CPU (0.0 used of 4.0 reserved in placement groups)
Demands:
 {'GPU': 1.0} * 2 (PACK): 1+ pending placement groups
"""

import re
from collections.abc import Callable, Iterable

from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Line
from raydoctor.parsers.autoscaler.snapshot import Demand, GroupDemand, Launch, NodeState, Snapshot, Usage
from raydoctor.parsers.resource_shapes import NUMBER, parse_shapes
from raydoctor.text.lazy_regex import lazy_regex

_MAX_LINE = 20_000

_SECTIONS = {
    "Healthy": "active",
    "Active": "active",
    "Idle": "idle",
    "Pending": "pending",
    "Recent failures": "failures",
    "Usage": "usage",
    "Total Usage": "usage",
    "Activity": "activity",
    "Demands": "demands",
    "Total Demands": "demands",
    "Pending Demands": "demands",
    "Constraints": "demands",
    "Total Constraints": "demands",
    "From request_resources": "demands",
}
_UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_AMOUNT = rf"{NUMBER}(?: ?(?:[KMGT]i)?B\b)?"
USAGE = (
    rf"(?P<used>{_AMOUNT})/(?P<total>{_AMOUNT}) (?P<name>[^\s,]+)"
    rf"(?: \((?P<group_used>{_AMOUNT}) used(?: of|,) (?P<reserved>{_AMOUNT}) reserved in placement groups\))?"
)
_LOG_HEADER = lazy_regex(r"autoscaler\.py:\d+ --")
_STANDARD_RESOURCES = ("CPU", "GPU", "TPU", "memory", "object_store_memory")
_COUNT = r"(?P<count>\d{1,9})"
_HEADING = "|".join(sorted(_SECTIONS, key=len, reverse=True))
# Where to split a status that was pasted without its newlines.
_JOINT = (
    rf"(?<!Total)(?<!Pending) (?=(?:{_HEADING}):|Node status|Resources -|Node: )|(?<=[a-z]:) (?=[\d({{-])"
    rf"|(?<!of) (?={_AMOUNT}/\d)|(?<=[a-z)]) (?=\{{'|\d+ [A-Za-z][\w.-]+(?: |$))"
)


def parse_status(lines: Iterable[Line], cite: Callable[[Line], Evidence]) -> list[Snapshot]:
    """Return every status in the lines, in order."""
    reader = _Reader(cite)
    for line in lines:
        if line.text and len(line.text) < _MAX_LINE:
            for text in _split_joined(line.text.strip()):
                reader.read(text, line)
    return [
        s
        for s in reader.snapshots
        if any(
            (s.usage, s.node_counts, s.nodes, s.pending, s.failed_launches, s.demands, s.groups, s.requests)
        )
    ]


def _split_joined(text: str) -> list[str]:
    joined = ": " in text and re.search(rf"\b(?:{_HEADING}): +(?:[({{]|{_AMOUNT}/|\d+ (?!ms))", text)
    if joined and not re.search(r"ResourceUsage|resource usage", text):
        return [part.strip() for part in re.split(_JOINT, " ".join(text.split()))]
    return [text]


def amount(text: str, unit_of: str = "") -> float:
    """Parse a number with an optional unit. Old releases print the unit only after the total, `unit_of`."""
    unit = re.search(r"[A-Za-z]*B$", text) or re.search(r"[A-Za-z]*B$", unit_of)
    return float(text.rstrip("KMGTiB ")) * (_UNITS[unit[0]] if unit else 1)


def _usage_of(match: re.Match[str], evidence: Evidence) -> Usage:
    usage = Usage(evidence, amount(match["used"], match["total"]), amount(match["total"]))
    if match["reserved"]:
        usage.reserved = amount(match["reserved"])
        usage.reserved_used = amount(match["group_used"], match["reserved"])
    return usage


class _Reader:
    def __init__(self, cite: Callable[[Line], Evidence]) -> None:
        self._cite = cite
        self.snapshots = [Snapshot()]
        self._section = self._previous = ""
        self._node: NodeState | None = None

    @property
    def _current(self) -> Snapshot:
        return self.snapshots[-1]

    def read(self, text: str, line: Line) -> None:
        if "Autoscaler status:" in text or "== Cluster status:" in text:
            self._begin(line.time)
            self._current.from_log = bool(_LOG_HEADER.search(self._previous + text))
        elif text.endswith(":") and text[:-1] in _SECTIONS:
            self._current.is_recent_format |= text in ("Active:", "Total Usage:")
            self._enter(_SECTIONS[text[:-1]], line)
        elif node := re.fullmatch(r"Node: (\S+)(?: \((\S+)\))?", text):
            self._node = NodeState(evidence=self._cite(line), address=node[1], node_type=node[2] or "")
            self._section = "node"
        elif ("/" in text and self._usage(text, line)) or (
            "{" in text and (self._demand(text, line) or self._sized_nodes(text, line))
        ):
            pass
        elif self._node:
            self._node_detail(self._node, text)
        elif self._section or "latest_attempt" in text:
            self._node_summary(text, line)
        self._previous = text

    def _begin(self, time: float | None) -> None:
        self.snapshots.append(Snapshot(time=time))
        self._section, self._node = "", None

    def _enter(self, section: str, line: Line) -> None:
        if section == "active" and (self._current.active_counts or self._current.usage):
            self._begin(line.time)
        if section == "idle":
            self._current.idle_counts = {}
        elif section == "demands":
            self._current.has_demand_section = True
        self._section = section

    def _usage(self, text: str, line: Line) -> bool:
        match = re.fullmatch(USAGE, text)
        if not match or not (self._section == "usage" or match["name"] in _STANDARD_RESOURCES):
            return False
        name, usage = match["name"], _usage_of(match, self._cite(line))
        if self._node and name not in self._node.total:
            if not self._node.total:
                self._current.nodes.append(self._node)
            self._node.total[name], self._node.available[name] = usage.total, usage.free
            return True
        if self._node or name in self._current.usage:
            self._begin(line.time)
        self._section = "usage"
        self._current.usage[name] = usage
        return True

    def _sized_nodes(self, text: str, line: Line) -> bool:
        """Read the node list that Ray 1.x prints for a cluster without an autoscaler."""
        match = re.match(r"(\d{1,3}) node\(s\) with resources: ", text)
        for total, _ in parse_shapes(text) if match else ():
            node = NodeState(evidence=self._cite(line), total=total, available=total)
            self._current.nodes += [node] * int(text.partition(" ")[0])
        return bool(match)

    def _demand(self, text: str, line: Line) -> bool:
        kinds = "pending tasks/actors|pending placement groups|from request_resources"
        match = re.search(rf"(?: \((?P<strategy>[A-Z_]+)\))?: {_COUNT}\+? (?P<kind>{kinds})", text)
        shapes = parse_shapes(text[: match.start()]) if match else []
        if not match or not shapes:
            return False
        evidence, count = self._cite(line), int(match["count"])
        if match["kind"].endswith("groups"):
            group = GroupDemand(
                evidence=evidence, bundles=shapes, strategy=match["strategy"] or "", count=count
            )
            self._current.groups.append(group)
        else:
            demands = self._current.requests if "request" in match["kind"] else self._current.demands
            in_group = "using placement groups" in text
            demands.append(Demand(evidence=evidence, shape=shapes[0][0], count=count, in_group=in_group))
        return True

    def _node_detail(self, node: NodeState, text: str) -> None:
        if found := re.fullmatch(r"Id: ([0-9a-f]+)", text):
            node.node_id, node.idle_seconds = found[1], 0
        elif found := re.fullmatch(r"Idle: (\d{1,15}) ms", text):
            node.idle_seconds = int(found[1]) / 1000
        elif self._section == "activity" and text.startswith(("Busy workers", "Resource: ")):
            node.activity.append(text)

    def _node_summary(self, text: str, line: Line) -> None:
        snapshot = self._current
        if found := re.fullmatch(r"(\S+): (.+?) \(latest_attempt: [\d:]+\)(?: -(.*))?", text):
            detail = (found[3] or "").strip()
            snapshot.failed_launches.append(Launch(self._cite(line), found[1], 1, found[2], detail))
        elif self._section in ("active", "idle") and (found := re.fullmatch(rf"{_COUNT} (\S+)", text)):
            counts = snapshot.active_counts if self._section == "active" else snapshot.idle_counts
            if counts is not None:
                counts[found[2]] = int(found["count"])
        elif self._section != "pending":
            pass
        elif found := re.fullmatch(rf"(\S+), {_COUNT} launching", text):
            snapshot.pending.append(Launch(self._cite(line), found[1], int(found["count"]), "launching"))
        elif found := re.fullmatch(r"([^:]{0,80}): (\S+),(.*)", text):
            snapshot.pending.append(Launch(self._cite(line), found[2], 1, found[3].strip(), address=found[1]))
