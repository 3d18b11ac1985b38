"""The losses that a training loop prints or reports.

epoch 3/12 loss=nan
step:15 - actor/pg_loss:0.197
{"training_iteration": 7, "loss": NaN}
"""

import re
from typing import NamedTuple

from raydoctor.text.lazy_regex import lazy_regex

_LOSS = lazy_regex(
    r"(?i)(?<![\w/])(?P<name>[\w/]{0,60}loss[\w/]{0,40})['\"]?(?: {0,40}[:=] ?| {1,60})"
    r"(?:tensor\(|np\.float\d\d\(|')?"
    r"(?P<value>-?(?:nan|inf(?:inity)?|\d{1,40}(?:\.\d{1,40})?(?:e[+-]?\d{1,3})?))(?![\w/])"
)
# These start at infinity, or are settings.
_NO_LOSS = lazy_regex(r"(?i)best|min|max|scale|weight|coef|clip")
# The most exact unit comes first.
_COUNTERS = {
    unit: lazy_regex(rf"(?i)(?<![a-z/])(?:{names})['\"]?[:= ] ?\[?(\d{{1,12}}(?:\.\d\d?)?)\b")
    for unit, names in (
        ("step", "step"),
        ("iteration", "iter(?:ation)?"),
        ("epoch", "epoch"),
        ("report", "result"),
    )
}


class Loss(NamedTuple):
    name: str
    value: float
    # Such as "epoch 3", or "".
    when: str


class Trial(NamedTuple):
    name: str = ""
    when: str = ""
    pid: int = 0
    has_ended: bool = False


def table_heading(line: str) -> Trial | None:
    """Read the line that Tune prints above a table of one trial's result."""
    found = re.match(
        r"Trial \S{0,100}?([0-9a-f]{5,8}(?:_\d{5})?) (finished iteration|completed after) (\d+)", line
    )
    return (
        Trial(found[1], f"iteration {found[3]}", has_ended=found[2] == "completed after") if found else None
    )


def trial_result(line: str) -> Trial | None:
    """Read a line of a trial's `result.json`."""
    name, pid = re.search(r'"trial_id": "(\w{1,40})"', line), re.search(r'"pid": (\d{1,9})', line)
    return Trial(name[1], pid=int(pid[1]) if pid else 0) if name else None


def parse(line: str, when: str = "") -> list[Loss]:
    found = [match for match in _LOSS.finditer(line) if not _NO_LOSS.search(match["name"])]
    counts = (f"{unit} {count[1]}" for unit, regex in _COUNTERS.items() if (count := regex.search(line)))
    when = next(counts, when) if found else ""
    return [Loss(match["name"], float(match["value"]), when) for match in found]
