"""Find how far a training loop or a pipeline got.

step:15 - critic/kl:0.000 - actor/pg_loss:0.197
Epoch 3/10, loss=0.41
Training Progress:   0%|          | 33/15625 [36:51<289:24:03, 66.82s/it]
Total training steps: 435
"""

import re
from collections.abc import Iterable

from msgspec import Struct

from raydoctor.logs.model import Line

# The most exact unit comes first.
_UNITS = ("step", "iteration", "round", "epoch")
_MAY_COUNT = re.compile(r"(?i)step|iteration|round|epoch|train")
_COUNTER = re.compile(
    r"(?<![\w'\"./-])(?:global_|training_)?(?P<unit>step|iteration|round|epoch)(?:[:=] ?| \[?)"
    r"(?P<count>\d{1,9})"
    r"(?![\w.%])(?:(?:/| of )(?P<total>\d{1,9}))?",
    re.IGNORECASE,
)
# A model's own output says "Step 2: ..." too, but gives no total and no metric.
_METRIC = re.compile(r"(?i)loss|reward|acc|timing|lr\b|finished|\[ROUND|\w/\w+:\d")
_BAR = re.compile(
    r"(?i)(?:(?P<unit>step|iteration|epoch)|train)[^|]{0,40}%\|[^|]*\| *"
    r"(?P<count>[\d.]{1,9})/(?P<total>[\d.]{1,9})"
)
_TOTAL = re.compile(r"Total (?:training )?steps: (\d{1,9})")
_REACH = 300


class Progress(Struct):
    unit: str
    count: int = -1
    total: int | None = None
    # Each line that gave a higher count than those before it.
    advances: list[Line] = []

    def __str__(self) -> str:
        total = f" of {self.total:,}" if self.total and self.total >= self.count else ""
        return f"{self.unit} {self.count:,}{total}"


def parse(lines: Iterable[Line]) -> Progress | None:
    found = {unit: Progress(unit) for unit in _UNITS}
    for line in lines:
        text = line.text[:_REACH]
        if not _MAY_COUNT.search(text):
            continue
        if total := _TOTAL.search(text):
            found["step"].total = int(total[1])
        elif (counter := _BAR.search(text) or _counter(text)) and "Error" not in text:
            # A bar that is labelled "Epoch 3" counts the batches of that epoch.
            inner = (
                counter.re is _BAR and (counter["unit"] or "").lower() == "epoch" and _COUNTER.search(text)
            )
            _note(found, inner or counter, line)
    return next((progress for progress in found.values() if progress.advances), None)


def _counter(text: str) -> re.Match[str] | None:
    counters = [found for found in _COUNTER.finditer(text) if found["total"] or _METRIC.search(text)]
    # In "epoch 2, step 40/100" the step begins again with each epoch.
    return max(counters, key=lambda found: _UNITS.index(found["unit"].lower()), default=None)


def _note(found: dict[str, Progress], counter: re.Match[str], line: Line) -> None:
    progress = found[(counter["unit"] or "step").lower()]
    count, total = (int((counter[name] or "").partition(".")[0] or 0) for name in ("count", "total"))
    if count > progress.count:
        progress.count = count
        progress.advances.append(line)
    if count == progress.count:
        progress.total = total or progress.total
