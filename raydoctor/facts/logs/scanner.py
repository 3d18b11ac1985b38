"""One Hyperscan pass finds every pattern's anchors; `re` runs only on the lines that hold one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase

import hyperscan

from raydoctor.bundle.model import Member
from raydoctor.facts.clock import Clock
from raydoctor.facts.logs.model import Hit, Line, Origin, Pattern

_COLOUR = re.compile(r"\ufffd?\x1b?\[[\d;]+m")
_PREFIX = re.compile(r"\s*\((?:(?P<name>[^()]*?) )?pid=(?P<pid>\d+)(?:, ip=(?P<ip>[^)]+))?\) ?")
_FILE = re.compile(r"worker-(?P<worker>[0-9a-f]{56})(?:-[0-9a-f]{8})?[-_](?P<pid>\d+)\.")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_MARKERS = (":job_id:", ":actor_name:", ":task_name:")


@dataclass
class Scan:
    hits: dict[Pattern, list[Hit]]
    problems: dict[str, str] = field(default_factory=dict)


def scan(members: Sequence[Member], patterns: Sequence[Pattern], clock: Clock) -> Scan:
    by_anchor: dict[str, list[Pattern]] = defaultdict(list, {marker: [] for marker in _MARKERS})
    for pattern in patterns:
        for anchor in pattern.anchors:
            by_anchor[anchor].append(pattern)
    database = hyperscan.Database()
    database.compile([a.encode() for a in by_anchor], ids=list(range(len(by_anchor))), literal=True)
    result = Scan({pattern: [] for pattern in patterns})
    for member in members:
        try:
            _scan_member(member, database, list(by_anchor.values()), clock, result)
        except OSError as error:
            result.problems[member.cited_as] = f"cannot be read: {error}"
    return result


def _scan_member(
    member: Member, database: hyperscan.Database, by_id: list[list[Pattern]], clock: Clock, result: Scan
) -> None:
    content = member.read()
    found: list[tuple[int, int]] = []
    database.scan(content, lambda anchor, start, end, flags, context: found.append((end, anchor)))
    candidates: dict[int, dict[Pattern, None]] = defaultdict(dict)
    index = position = 0
    for end, anchor in found:
        index += content.count(b"\n", position, end)
        position = end
        candidates[index].update(dict.fromkeys(by_id[anchor]))
    raw_lines = content.decode(errors="replace").split("\n") if found else []
    named = _FILE.search(member.name)
    origin = Origin(pid=int(named["pid"]), worker_id=named["worker"]) if named else Origin()

    def lines(start: int, stop: int) -> list[Line]:
        return [_line(n + 1, raw_lines[n], origin) for n in range(max(start, 0), min(stop, len(raw_lines)))]

    for index, line_patterns in candidates.items():
        (line,) = lines(index, index + 1)
        if line.text.startswith(_MARKERS):
            _, kind, value = line.text.split(":", 2)
            job, name = (value, origin.name) if kind == "job_id" else (origin.job_id, value)
            origin = Origin(origin.pid, origin.ip, origin.worker_id, job, name)
        for pattern in line_patterns:
            if pattern.files and not member.is_pasted:  # noqa: SIM102
                if not any(fnmatchcase(member.name, glob) for glob in pattern.files):
                    continue
            if match := pattern.compiled.search(line.text):
                groups = {name: value for name, value in match.groupdict().items() if value is not None}
                stamp = _TIME.search(line.raw)
                time = clock.from_local(member.host, datetime.fromisoformat(stamp[0])) if stamp else None
                before, after = (
                    lines(index - pattern.before, index),
                    lines(index + 1, index + 1 + pattern.after),
                )
                result.hits[pattern].append(Hit(member, line, groups, before, after, time, 1, time))


def _line(number: int, raw: str, origin: Origin) -> Line:
    text = _COLOUR.sub("", raw.rstrip("\r"))
    while prefix := _PREFIX.match(text):
        origin = Origin(pid=int(prefix["pid"]), ip=prefix["ip"], name=prefix["name"])
        text = text[prefix.end() :]
    return Line(number, raw.rstrip("\r"), text, origin)
