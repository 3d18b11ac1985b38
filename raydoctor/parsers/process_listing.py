"""Rows of `ps`, `top`, `htop` and psutil, with or without their header.

 PID USER  PR  NI    VIRT    RES   SHR S  %CPU  %MEM    TIME+ COMMAND
4127 ray   35  15   12.1g  98304 41200 R  99.7   0.3  1:02.11 ray::IDLE
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import Struct

from raydoctor.logs.model import Line
from raydoctor.text.lazy_regex import lazy_regex

_MAX_ROW_LENGTH = 500
_STATE = r"(?P<state>[RSDZTIt])"
_CPU = r"(?P<cpu>\d+(?:[.,]\d+)?)"
_AMOUNT = r"\d[\d.,]*[kKmMgGtT]?"
_START = r"(?:[A-Z][a-z]{2} \d+|\S+)"
_CLOCK = r"[\d:.,h-]+"
# The usual layouts, for rows that come without a header.
_LAYOUTS = (
    # top and htop
    rf"(?P<pid>\d+) \S+ (?:rt|RT|-?\d+) -?\d+ {_AMOUNT} (?P<rss>{_AMOUNT}) (?P<shared>{_AMOUNT}) "
    rf"{_STATE} {_CPU} [\d.,]+ {_CLOCK} (?P<command>.+)",
    # ps aux
    rf"\S+ (?P<pid>\d+) {_CPU} [\d.,]+ \d+ (?P<rss>\d+) \S+ {_STATE}\S* {_START} {_CLOCK} (?P<command>.+)",
    # ps -ef
    rf"\S+ (?P<pid>\d+) (?P<ppid>\d+) \d+ {_START} \S+ \d+[:-]{_CLOCK} (?P<command>.+)",
    # ps -el and ps -elf
    rf"\d {_STATE} \S+ (?P<pid>\d+) (?P<ppid>\d+) \d+ -?\d+ \S+ - \d+ .*? \d\d:\d\d:\d\d (?P<command>.+)",
    # ps axjf
    rf"(?P<ppid>\d+) (?P<pid>\d+) \d+ \d+ \S+ -?\d+ {_STATE}\S* \d+ {_CLOCK} (?P<command>.+)",
    # ps ax and plain ps
    rf"(?P<pid>\d+) (?:\?+|pts/\d+|tty\w*|s\d+) (?:{_STATE}\S* )?\d+[:-]{_CLOCK} (?P<command>.+)",
    # BusyBox top
    rf"(?P<pid>\d+) (?P<ppid>\d+) \S+ {_STATE}\S* {_AMOUNT} \d+% (?:\d+ )?{_CPU}% (?P<command>.+)",
    # Any other columns before a command that only a process list shows.
    r"(?:[a-z_][\w+-]* )?(?P<pid>\d+) (?:[\w?/:.,+<-]+ ){0,10}?(?P<command>\[?\S+ <defunct>|ray::IDLE\w*)",
)
# What pstree draws before a pid.
_BRANCHES = lazy_regex(r"^[|│├└─`\\+= -]*[|│├└─`+=-] ")
_PSUTIL = lazy_regex(
    r"(?:psutil\.Process|(?P<raised>a zombie ))\(pid=(?P<pid>\d{1,9}), (?:ppid=(?P<ppid>\d{1,9}), )?"
    r"name='(?P<command>[^']*)'(?(raised)|, status='(?P<status>\w+)')"
)
# The table in Ray's out-of-memory message: a pid, gigabytes and a command.
_MEMORY_RANKING = lazy_regex(r"\d+ \d+\.\d+(?:GiB)? \D")
_COLUMNS = {
    **dict.fromkeys(("COMMAND", "CMD", "ARGS", "COMM"), "command"),
    **dict.fromkeys(("S", "STAT", "STATE"), "state"),
    **dict.fromkeys(("%CPU", "CPU%"), "cpu"),
    **dict.fromkeys(("RES", "RSS"), "rss"),
    "PID": "pid",
    "PPID": "ppid",
    "SHR": "shared",
}
_THREAD_COLUMNS = ("LWP", "SPID", "TID")
_TREE_DRAWING = lazy_regex(r"^(?:[|│├└─` ]|\\_|- )+")
# Only a list of threads shows these names.
_THREAD_NAME = lazy_regex(
    r"worker\.io|(?:client|server)\.poll\d|event_engine|grpc_global_tim|task_event_buff"
)


class Row(Struct):
    line: Line
    pid: int
    ppid: int | None
    name: str
    command: str
    state: str
    cpu_percent: float | None
    rss: int | None
    shared: int | None


class Listing(Struct):
    rows: list[Row]
    # From `top -H` or `ps -L`: each row is a thread, under the thread's name.
    of_threads: bool


def parse(lines: Iterable[Line]) -> list[Listing]:
    """If a pid comes again, as in repeated runs of `top`, its last row is kept."""
    by_kind: dict[bool, dict[int, Row]] = {False: {}, True: {}}
    header: list[str] = []
    threads = False
    for line in lines:
        words = line.text[:_MAX_ROW_LENGTH].split()
        if words[:1] in (["Threads:"], ["Tasks:"]) and "total," in words:
            threads = words[0] == "Threads:"
        elif "PID" in words and _COLUMNS.get(words[-1].upper()) == "command":
            header = words
        elif fields := _fields(words, header):
            process = _row(fields, line)
            in_thread_table = threads or any(column in header for column in _THREAD_COLUMNS)
            by_kind[in_thread_table][len(by_kind[True]) if in_thread_table else process.pid] = process
        elif "(pid=" in line.text:
            by_kind[False] |= {process.pid: process for process in _from_psutil(line)}
    if any(_THREAD_NAME.fullmatch(process.command or process.name) for process in by_kind[False].values()):
        by_kind = {True: by_kind[False]}
    return [Listing(list(rows.values()), of_threads) for of_threads, rows in by_kind.items() if rows]


def _from_psutil(line: Line) -> Iterator[Row]:
    """Read psutil's descriptions of processes. `ray stop` prints several on one line."""
    for match in _PSUTIL.finditer(line.text):
        state = "Z" if match["raised"] or match["status"] == "zombie" else "S"
        yield _row(match.groupdict("") | {"state": state}, line)


@cache
def _layouts() -> list[re.Pattern[str]]:
    return list(map(re.compile, _LAYOUTS))


def _fields(words: list[str], header: list[str]) -> dict[str, str] | None:
    row = _BRANCHES.sub("", " ".join(words))
    if not any(word.isdecimal() for word in words[:4]) or _MEMORY_RANKING.match(row):
        return None
    values = row.split(" ", len(header) - 1)
    if header and len(values) == len(header):
        fields = {
            _COLUMNS[c.upper()]: v for c, v in zip(header, values, strict=True) if c.upper() in _COLUMNS
        }
        # A start time such as "Mar 3" shifts the columns after it.
        if (
            fields["pid"].isdecimal()
            and not re.match(r"\d+[:-][\d:.]+ ", fields["command"])
            and _numeric(fields)
        ):
            return fields
    for layout in _layouts():
        if match := layout.fullmatch(row):
            return {name: value for name, value in match.groupdict().items() if value}
    return None


def _numeric(fields: dict[str, str]) -> bool:
    return all(re.fullmatch(f"{_AMOUNT}%?", fields.get(name, "0")) for name in ("ppid", "cpu", "rss"))


def _row(fields: dict[str, str], line: Line) -> Row:
    command = _TREE_DRAWING.sub("", fields["command"])
    defunct = command.endswith("<defunct>")
    command = command.removesuffix("<defunct>").strip()
    name = command.strip("[]()").split(" ")[0]
    name = name if name.startswith("ray::") else name.rpartition("/")[2]
    return Row(
        line=line,
        pid=int(fields["pid"]),
        ppid=int(fields["ppid"]) if fields.get("ppid", "").isdecimal() else None,
        name=name,
        command=command,
        state="Z" if defunct else fields.get("state", "")[:1],
        cpu_percent=_number(fields.get("cpu")),
        rss=_bytes(fields.get("rss")),
        shared=_bytes(fields.get("shared")),
    )


def _number(text: str | None) -> float | None:
    match = re.match(r"\d{1,15}(?:\.\d+)?", (text or "").replace(",", "."))
    return float(match[0]) if match else None


def _bytes(text: str | None) -> int | None:
    """Convert a size to bytes. `ps` and `top` count in KiB unless there is a suffix."""
    number = _number(text)
    if text is None or number is None:
        return None
    return int(number * 1024 ** (max("kmgt".find(text[-1].lower()), 0) + 1))
