"""Put lines from several files in order of time, with each of Ray's copies of a line once."""

from collections import Counter, defaultdict
from itertools import groupby

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.logs.lines.prefixes import PYTHON_HEADER
from raydoctor.logs.model import Line
from raydoctor.report.views.writers import Writer, relays
from raydoctor.text.lazy_regex import lazy_regex

_ROTATION = lazy_regex(r"\.\d{1,3}(?=\.(?:out|err|log)$|$)")
_HEADER = lazy_regex(rf"^{PYTHON_HEADER} ")
_WORKER = "worker-"


class MergedLine(Struct, eq=False):
    member: Member
    line: Line
    text: str
    # Its own time if `is_dated`, else the nearest time before it.
    time: float | None
    is_dated: bool
    writer: Writer | None = None
    # How often its writer printed it in a row.
    count: int = 1

    @property
    def order(self) -> tuple[str, tuple[int, int]]:
        return self.member.path, self.line.position

    @property
    def message(self) -> tuple[object, str]:
        """The same for every copy: the process, and the text without the header that a library adds."""
        writer = self.writer
        if writer and (writer.pid or writer.name):
            who = writer.pid or (writer.name, writer.name == "driver" and writer.job)
            return (who, writer.node, self.member.area == "previous-logs"), _HEADER.sub("", self.text.strip())
        return self.member, self.text


def without_copies(lines: list[MergedLine]) -> list[MergedLine]:
    """Keep one copy of each line, with the best time that any copy has. A writer's lines keep their order."""
    lines.sort(key=lambda each: each.order)
    kept = set()
    for alike in _copies(lines):
        best = max(alike, key=lambda each: (each.is_dated, each.time or 0))
        for each in alike:
            each.time, each.is_dated = best.time, best.is_dated
        # The driver's log has all its workers' lines, and the shortest name.
        kept.add(max(alike, key=lambda each: (relays(each.member), each.member.name.startswith(_WORKER))))
    times: dict[MergedLine, float] = {}
    for _, of_file in groupby(lines, lambda each: each.member):
        latest, of_writer = 0.0, defaultdict[object, float](float)
        for each in of_file:
            latest = max(latest, each.time or 0)
            each.time = each.time if each.is_dated else latest or None
            times[each] = of_writer[each.writer] = max(of_writer[each.writer], each.time or 0)
    merged: list[MergedLine] = []
    for each in sorted(filter(kept.__contains__, lines), key=times.__getitem__):
        if merged and (merged[-1].writer, merged[-1].text) == (each.writer, each.text):
            merged[-1].count += 1
        else:
            merged.append(each)
    return merged


def _copies(lines: list[MergedLine]) -> list[list[MergedLine]]:
    """Match the nth time that one file has a message with the nth time that another has it."""
    messages = [(each.message, _ROTATION.sub("", each.member.path), each) for each in lines]
    # A line that a worker writes to both its streams is relayed twice.
    in_files = {(message, file) for message, file, each in messages if each.member.name.startswith(_WORKER)}
    streams = Counter(message for message, _ in in_files)
    seen: Counter[object] = Counter()
    copies: dict[object, list[MergedLine]] = defaultdict(list)
    for message, file, each in messages:
        times = max(streams[message], 1) if relays(each.member) else 1
        copies[message, seen[file, message] // times].append(each)
        seen[file, message] += 1
    return list(copies.values())
