"""Ray Data's progress reports.

Every 5 s in `logs/ray-data/`, after a line of metrics for each operator:

    MapBatches(Embed): {'average_bytes_per_output': 80.0, 'block_generation_time': 42.1, ...}
    ... -- Execution Progress:
    ... -- 3: MapBatches(Embed) - Tasks: 1; Actors: 1; Queued blocks: 9 (720.0B); Resources: 1.0 CPU, ...

Every 10 s in the driver's output:

    ... -- ======= Running Dataset: dataset_7_0 =======
    ... -- Active & requested resources: 2/8 CPU, 1.2KiB/15.9MiB object store
    ... -- MapBatches(Embed): 210/10000
    ... --   Tasks: 1; Actors: 1; Queued blocks: 9 (720.0B); Resources: 1.0 CPU, 240.0B object store
"""

from collections.abc import Sequence

from msgspec import Struct

from raydoctor.logs.model import Line
from raydoctor.text.lazy_regex import lazy_regex

_NUMBER = r"\d{1,15}(?:\.\d{1,20})?(?:e-\d{1,2})?"
_STATUS = lazy_regex(
    r"Tasks: (?P<tasks>\d{1,9})(?: \[(?P<backpressure>backpressured[^\]]*)\])?"
    r"(?:; Actors: (?P<actors>\d{1,9})[^;]*)?; Queued blocks: (?P<queued>\d{1,12})[^;]*"
    rf"; Resources: (?P<cpus>{_NUMBER}) CPU(?:, [\w.]+ memory)?(?:, (?P<gpus>{_NUMBER}) GPU)?"
)
# Ray 2.39 writes `3: - NAME: Tasks`.
_NUMBERED = lazy_regex(r"(?:^|-- )\d{1,3}: (?:- )?(?P<name>.{1,300}?)(?: -|:) Tasks: ")
_BLOCKS_DONE = lazy_regex(r"Blocks Outputted: (\d{1,15})/")
_ROWS_DONE = lazy_regex(r"(?:^|-- )(?!.* -- )(?P<name>\S.{0,300}?): (?P<done>\d{1,15})/\S+\s*$")
_LIMIT = lazy_regex(rf"(?:{_NUMBER})/({_NUMBER}) (CPU|GPU)")
# The line is not a Python literal: its histograms are printed as `(samples: 11, avg: 0.93)`.
_METRIC = lazy_regex(
    rf"'(block_generation_time|average_bytes_per_output|num_external_outqueue_blocks)': ({_NUMBER})"
)


class OperatorStatus(Struct):
    name: str
    line: Line
    tasks: int
    actors: int
    # Blocks that wait for this operator.
    queued: int
    cpus: float
    gpus: float
    # Ray's words for why it may not start more tasks, or "".
    backpressure: str
    # Finished tasks in Ray Data's own log, and rows in the driver's output.
    done: int
    metrics: dict[str, float] = {}


def parse_log_report(before: Sequence[Line], after: Sequence[Line]) -> list[OperatorStatus]:
    """Read the lines around `Execution Progress:`. The `Input` operator runs nothing and is left out."""
    operators = []
    for line in after:
        numbered, done = _NUMBERED.search(line.text), _BLOCKS_DONE.search(line.text)
        if numbered and done and (status := _status(numbered["name"], line, int(done[1]))):
            operators.append(status)
        elif "Execution Progress:" in line.text:
            break
    # Two operators can have one name, so the lines are paired in order, from the end.
    rows = [line.text for line in before if ": {'" in line.text]
    for operator, row in zip(operators[::-1], rows[::-1], strict=False):
        if row.startswith(f"{operator.name}: "):
            operator.metrics = {name: float(value) for name, value in _METRIC.findall(row)}
    return [operator for operator in operators if operator.name != "Input"]


def parse_driver_report(after: Sequence[Line]) -> tuple[list[OperatorStatus], dict[str, float]]:
    """Read the lines after `Running Dataset:`. Also return the CPUs and GPUs that the dataset may use."""
    operators, limits, progress = [], {}, None
    for line in after:
        if "=======" in line.text:
            break
        if "requested resources:" in line.text:
            limits = {name: float(amount) for amount, name in _LIMIT.findall(line.text)}
        elif progress and (status := _status(progress["name"], line, int(progress["done"]))):
            operators.append(status)
        progress = _ROWS_DONE.search(line.text[:500]) or progress
    return operators, limits


def _status(name: str, line: Line, done: int) -> OperatorStatus | None:
    if not (match := _STATUS.search(line.text)):
        return None
    tasks, actors, queued = (int(match[key] or 0) for key in ("tasks", "actors", "queued"))
    cpus, gpus = float(match["cpus"]), float(match["gpus"] or 0)
    return OperatorStatus(name, line, tasks, actors, queued, cpus, gpus, match["backpressure"] or "", done)
