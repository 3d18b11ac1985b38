"""Count a Tune run's trials by status.

Number of trials: 10/10 (1 ERROR, 9 TERMINATED)
Trial status: 9 TERMINATED | 1 ERROR
| train_480b9_00003 | ERROR | 127.0.0.1:27727 | 250 |
2025-10-01 18:03:29,107 ERROR tune.py:1037 -- Trials did not complete: [train_480b9_00003]
"""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from raydoctor.logs.model import Line
from raydoctor.phrases import plural
from raydoctor.text.lazy_regex import lazy_regex

_STATUS = "PENDING|RUNNING|PAUSED|TERMINATED|ERROR"
_SUMMARY = lazy_regex(r"(?:Number of trials|Trial status): ")
_PLANNED = lazy_regex(r"[|│ ]*Number of trials(?:: \d+/|  +)(\d{1,9})\b")
_RESULT = lazy_regex(
    r"Result for |Trial \S+ (?:reported|finished iteration|completed)|[|│ ]*Trial name .* iter "
)
_COUNT = lazy_regex(rf"(\d{{1,9}}) ({_STATUS})\b")
_ROW = lazy_regex(rf"[|│ ]*(\S{{1,200}}_[0-9a-f]{{5,8}}(?:_\d{{5}})?)\*?[| ]+({_STATUS})\b")
_INCOMPLETE = lazy_regex(r"Trials did not complete'?[:,] \[([^\]]*)")
NEVER_STARTED = "never started"
_NO_START = lazy_regex(r'"start_time\\?": null')
# Tune numbers the trials of a grid or a random search from 0.
_NUMBER = lazy_regex(r"_(\d{5})$")


class Trials(Struct, frozen=True):
    failed: int = 0
    finished: int = 0
    unfinished: int = 0
    # False if the output names only the trials that failed.
    is_complete: bool = True
    last_line: Line | None = None
    # Each status that shows more finished trials than those before it.
    advances: tuple[Line, ...] = ()
    # How many trials the search will make in all.
    planned: int | None = None
    # False if its tables of trials never got the columns for results.
    has_results: bool = True
    # The output shows other searches before it.
    is_last_of_several: bool = False
    # The id of one trial.
    example: str = ""

    @property
    def total(self) -> int:
        return self.failed + self.finished + self.unfinished

    def __str__(self) -> str:
        if not self.is_complete:
            return f"{plural(self.failed, 'trial')} failed"
        failed = f", {self.failed:,} failed" if self.failed else ""
        failed += " in its last search" * self.is_last_of_several
        return f"{self.finished:,} of {plural(max(self.total, self.planned or 0), 'trial')} finished{failed}"


def parse(lines: Iterable[Line]) -> Trials | None:
    """Return the latest counts, or None if the lines hold no status from Tune."""
    summary: Counter[str] = Counter()
    rows: dict[str, str] = {}
    incomplete: list[str] = []
    last_line = planned = None
    has_results = is_repeated = False
    closings = 0
    advances: dict[int, Line] = {}
    for line in lines:
        text = line.text
        if "rial" in text and (found := _PLANNED.match(text)):
            planned = int(found[1])
        closings += "Total run time: " in text
        has_results = has_results or bool(_RESULT.match(text))
        if _SUMMARY.match(text) and (counts := _COUNT.findall(text)):
            ended = summary["TERMINATED"] + summary["ERROR"]
            summary, incomplete = Counter({status: int(count) for count, status in counts}), []
            is_repeated |= summary["TERMINATED"] + summary["ERROR"] < ended
            advances.setdefault(summary["TERMINATED"], line)
        elif "_" in text and (row := _ROW.match(text)):
            if rows and row[1].endswith("_00000") and row[1] not in rows and _NUMBER.search(min(rows)):
                # A table can list its first trial late, but another search has another prefix.
                own = {name: status for name, status in rows.items() if name[-11:-6] == row[1][-11:-6]}
                rows, is_repeated = own, is_repeated or len(own) < len(rows)
            rows[row[1]] = row[2]
        elif "Trials did" in text and (names := _INCOMPLETE.search(text)):
            incomplete = names[1].replace(",", " ").split()
        else:
            continue
        last_line = line
    if last_line is None:
        return None
    statuses = summary or Counter(rows.values())
    failed = max(statuses["ERROR"], len(incomplete))
    numbers = [int(found[1]) + 1 for name in incomplete if (found := _NUMBER.search(name))]
    total = max([statuses.total(), failed, *numbers])
    # Tune lists the incomplete trials at its very end, so all the others finished.
    finished = total - failed if incomplete else statuses["TERMINATED"]
    return Trials(
        failed,
        finished,
        total - failed - finished,
        bool(statuses),
        last_line,
        tuple(advances.values())[1:],
        planned,
        has_results or finished > 0 or not rows,
        is_repeated or closings > 1,
        next(iter(trial_ids(next(reversed(rows), ""))), ""),
    )


def trial_ids(text: str) -> list[str]:
    """Return the ids in the names of trials or their folders, or in an experiment's saved state."""
    return re.findall(r'(?:_|trial_id\\?": \\?")([0-9a-f]{5}_\d{5}|[0-9a-f]{8})(?![0-9a-z])', text)


def saved_statuses(state: bytes) -> list[str]:
    """Return each trial's status in `experiment_state-*.json`, which holds its trials as JSON in strings."""
    _, *parts = re.split(rf'\\?"status\\?": \\?"({_STATUS})', state.decode(errors="replace"))
    # A search that is cut short also marks the trials that were still waiting as TERMINATED.
    return [
        NEVER_STARTED if status == "TERMINATED" and _NO_START.search(rest) else status
        for status, rest in zip(parts[::2], parts[1::2], strict=True)
    ]


def ends_done(results: bytes) -> bool:
    """Return whether the last line of a trial's `result.json` says that the trial is done."""
    return b'"done": true' in results.rstrip().rpartition(b"\n")[2]
