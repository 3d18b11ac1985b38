"""Find the work that a program's output shows, and how far its training loop got.

step:15 - critic/kl:0.000 - actor/pg_loss:0.197
Epoch 3/10, loss=0.41
Training Progress:   0%|          | 33/15625 [36:51<289:24:03, 66.82s/it]
Total training steps: 435
generating answer 12 of 9000
"""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from raydoctor.logs.lines.prefixes import RAY_HEADER
from raydoctor.logs.model import Line
from raydoctor.text.lazy_regex import lazy_regex

# The most exact unit comes first.
_UNITS = ("step", "iteration", "round", "epoch")
_MAY_COUNT = lazy_regex(r"(?i)step|iteration|round|epoch|\d(?:%\||/\d| of \d)")
_COUNTER = lazy_regex(
    r"(?<![\w'\"./-])(?:global_|training_)?(?P<unit>step|iteration|round|epoch)(?:[:=] ?| \[?)"
    r"(?P<count>\d{1,9})(?![\w%]|[.,]\d)(?:(?: ?/ ?| of )(?P<total>\d{1,9}))?",
    re.IGNORECASE,
)
# A model's own output says "Step 2: ..." too, and so do a script's stages. A loop's line has a metric.
_METRIC = lazy_regex(
    r"(?i)(?:loss|reward|acc|timing|lr\b)[\w/ '\"]{0,30}[:= ] *\[?-?\d|finished iteration|\[ROUND|\w/\w+:\d"
    r"|^\W*(?:epoch|iteration|round)\W+\d+(?:(?:/| of )\d+|\W+step\W+\d+)|^step \d+/\d+$"
    r"|^ *training_iteration: \d+$"
)
_OF_AN_EPISODE = lazy_regex(r"(?i)\b(?:done|action|obs\w*|turn|episode|terminated)\b[ :=]")
_BAR = lazy_regex(
    r"(?P<percent>\d{1,3})%\|[^|]*\| *(?:(?P<count>\d{1,9})(?:\.0+)?/(?P<total>\d{1,9})(?:\.0+)? )?"
)
_LOOP_LABEL = lazy_regex(
    r"(?i)\W*(?:training(?: progress)?|running step \d"
    r"|(?:train\w* |running |global )?(step|iteration|round|epoch)s?)\W*$"
)
_FRACTION = lazy_regex(r"(?<![\w./-])(?P<count>\d{1,9})(?:/| of )(?P<total>\d{1,9})(?![\w./])")
_VERL_STEP = lazy_regex(r"step:\d+ - ")
_TRANSFORMERS_LOG = lazy_regex(r"\{'loss': .*'epoch': ")
TOTAL_ANCHORS = ("Total training steps: ", "Total steps: ", "num_rounds=")
_TOTAL = lazy_regex(
    r"Total (?:training )?steps: (?P<step>\d{1,9})|config: \S{0,20}num_rounds=(?P<round>\d{1,9})"
)
_REACH = 300


class Tally(Struct):
    """One counter of one process."""

    # Of the training loop, rather than of a download, a load or an evaluation.
    is_loop: bool
    unit: str
    pid: int | None
    is_bar: bool
    count: int = -1
    total: int | None = None
    # It has gone back or changed its total, so it counts a part of the run.
    restarts: bool = False
    # Each line that changed the count.
    lines: list[Line] = []

    @property
    def is_done(self) -> bool:
        """Whether it has reached its total. Many loops count from 0, or leave out their last update."""
        return bool(self.total and self.count >= self.total - (self.is_loop and self.total > 2))


class Progress(Struct):
    # The lines at which the loop advanced, each with whether it cannot have waited in a buffer until the end.
    advances: list[tuple[Line, bool]]
    # Every counter that had not reached its total.
    unfinished: list[Tally]
    # Such as "step 212 of 435".
    reached: str | None


def parse(lines: Iterable[Line]) -> Progress:
    found: dict[object, Tally] = {}
    declared: tuple[str, int] | None = None
    declarers, highest = set(), dict[str, int]()
    advances: dict[object, tuple[Line, bool]] = {}
    # A buffer is flushed in one piece, so standard error between two steps shows that they came as they ran.
    has_stderr = False
    for line in lines:
        text = line.text[:_REACH]
        has_stderr = has_stderr or bool("%|" in text or "Warning: " in text or RAY_HEADER.match(text))
        if not _MAY_COUNT.search(text) or "Error" in text:
            continue
        if match := _TOTAL.search(text):
            # A worker's total is its optimizer's, which may take several steps for each of the run's.
            if not (declared and "Total steps" in text):
                declared = str(match.lastgroup), int(match["step"] or match["round"])
                declarers.add(line.origin.pid)
            continue
        is_verls = bool(_VERL_STEP.match(text))
        for is_loop, unit, is_bar, count, total in _counts(text):
            key = (is_loop, unit, line.origin.pid, is_bar)
            series = found.get((key, is_verls)) or found.setdefault((key, is_verls), Tally(*key))
            if declared and unit == declared[0] and (is_verls or line.origin.pid in declarers):
                total = total or declared[1]
            # Ray prints a line that it has held back as a repeat long after it was written.
            if count != series.count and not (line.repeats > 1 and count < series.count):
                series.restarts |= count < series.count or bool(total and series.total not in (None, total))
                series.count, series.total = count, total or series.total
                series.lines += [line] * (line.repeats == 1 or is_loop)
                # Many ranks report one step, and some are a step behind.
                if is_loop and count - highest.get(unit, -2) not in (0, -1):
                    advances.setdefault(line.position, (line, has_stderr))
                    highest[unit], has_stderr = count, False
    # One fraction alone may be a score.
    moving = [s for s in found.values() if s.lines and (s.is_loop or s.is_bar or len(s.lines) > 1)]
    return Progress(list(advances.values()), [s for s in moving if not s.is_done], _reached(moving, declared))


def has_counter(text: str) -> bool:
    return bool(_COUNTER.search(text, 0, _REACH) or _BAR.search(text, 0, _REACH))


def _counts(text: str) -> Iterator[tuple[bool, str, bool, int, int | None]]:
    """Yield whether each counter is a loop's, its unit or label, whether it is a bar, its count and total."""
    if bar := _BAR.search(text):
        label = text[: bar.start()]
        if (loop := _LOOP_LABEL.match(label)) and bar["count"]:
            yield True, (loop[1] or "step").lower(), True, int(bar["count"]), int(bar["total"])
            return
        yield False, re.sub(r"[\d\s]+", "", label), True, int(bar["percent"]), 100
        # A bar that is labelled "Epoch 3" counts the batches of that epoch.
        counters = [found for found in _COUNTER.finditer(label) if found["unit"].lower() == "epoch"]
    elif _TRANSFORMERS_LOG.match(text):
        yield True, "", False, hash(text), None
        return
    else:
        is_loop = _METRIC.search(text) and not _OF_AN_EPISODE.search(text)
        counters = list(_COUNTER.finditer(text)) if is_loop else []
    for found in {found["unit"].lower(): found for found in reversed(counters)}.values():
        yield True, found["unit"].lower(), False, int(found["count"]), int(found["total"] or 0) or None
    if not bar and not counters and (part := _FRACTION.search(text)):
        label = re.sub(r"[\d\s]+", "", text[: part.start()]) + part["total"]
        if not label.startswith(("Numberoftrials", "Resources", "Logicalresource")):
            yield False, label, False, int(part["count"]), int(part["total"])


def _reached(series: list[Tally], declared: tuple[str, int] | None) -> str | None:
    """Choose the counter that the run's total belongs to, else the most exact one that never restarts."""
    counters = [
        s for s in series if s.is_loop and s.unit and not s.restarts and s.count <= (s.total or s.count)
    ]
    if declared:
        counters = [s for s in counters if (s.unit, s.total) == declared]
    # Within the first epoch, a step that begins again with each one has not yet done so.
    elif any(s.unit == "epoch" and s.total for s in counters):
        counters = [s for s in counters if s.unit == "epoch"]
    if not counters:
        return None
    last = max(counters, key=lambda s: (bool(s.total), -_UNITS.index(s.unit), s.lines[-1].position))
    alike = [s for s in counters if (s.unit, s.total) == (last.unit, last.total)]
    # Processes that count one after another each do a part of the run.
    if not declared and any(len(s.lines) > 1 and s.count > last.count + 1 and s.is_done for s in alike):
        return None
    count = max(s.count for s in alike) if declared else last.count
    return f"{last.unit} {count:,}" + (f" of {last.total:,}" if last.total else "")
