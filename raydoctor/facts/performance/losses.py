"""Losses that became NaN or infinite and stayed so, in logs and in Tune's results."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, view
from raydoctor.logs.evidence import Evidence, excerpt
from raydoctor.logs.lines.cleaning import clean
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers import losses

_NOT_FINITE = scan_for(
    *(f"{before}{word}" for before in " =:(" for word in ("nan", "NaN")),
    *("=inf", ":inf", "oss inf", "oss: inf", "oss = inf", "': inf", "'nan'", "Infinity"),
    regex=r"(?i)loss.{0,110}\b(?:nan|inf|infinity)\b",
)
_MAX_FILES, _MAX_LINE = 24, 20_000
# A larger log is followed only if one of its last losses is not finite.
_SMALL_BYTES, _LAST_LINES = 5_000_000, 200


class LossSeries(Struct):
    """One loss of one process. Only what is needed to judge its end is kept."""

    name: str
    member: Member
    pid: int = 0
    trial: str = ""
    last_finite: tuple[losses.Loss, Evidence] | None = None
    # The values that are not finite: the first of the present run of them, its length, and the longest
    # run that ended.
    first: tuple[losses.Loss, Evidence] | None = None
    length: int = 0
    longest_ended: int = 0
    last: losses.Loss | None = None
    # By default, Tune prints only that of each trial.
    is_last_result: bool = False

    def add(self, loss: losses.Loss, cited: Evidence) -> None:
        if math.isfinite(loss.value):
            self.longest_ended = max(self.longest_ended, self.length if self.last_finite else 0)
            self.last_finite, self.first, self.length = (loss, cited), None, 0
        elif not (self.first and self.last and loss.when and loss.when == self.last.when):
            self.first, self.length = self.first or (loss, cited), self.length + 1
        self.last = loss


@view
def diverged_losses(facts: Facts) -> list[tuple[LossSeries, Hit | None]]:
    """Return the losses that end without a finite value. The hit says which job wrote the file."""
    hits = {hit.member: hit for hit in facts.hits(_NOT_FINITE) if hit.member.area != "previous-logs"}
    # A worker's own log has every line, where the driver's leaves out repeats.
    logs = sorted(hits, key=lambda member: not member.name.startswith("worker-"))
    trials = [member for member in facts.bundle.members if member.area == "trials"]
    found = []
    for member in (*trials[:_MAX_FILES], *logs[:_MAX_FILES]):
        with suppress(OSError):
            if member.size > _SMALL_BYTES and not any(
                _NOT_FINITE.compiled.search(line) for _, line in deque(_lines_with_loss(member), _LAST_LINES)
            ):
                continue
            for together in _series(member):
                found += [
                    (series, hits.get(member)) for series in together if _has_diverged(series, together)
                ]
    return found


def _has_diverged(series: LossSeries, together: list[LossSeries]) -> bool:
    if series.last_finite:
        return series.length > max(series.longest_ended, 1)
    # A loss that has had no value yet is normal beside others that have.
    return (series.length > 2 or series.is_last_result) and all(other.first for other in together)


def _series(member: Member) -> list[list[LossSeries]]:
    """Return the losses of each process or trial."""
    found: dict[tuple[int, str], dict[str, LossSeries]] = {}
    heading = losses.Trial()
    for number, raw in _lines_with_loss(member):
        heading = losses.table_heading(raw) or heading
        result = losses.trial_result(raw) if member.name == "result.json" else None
        for text, writer, _ in [(raw, None, 1)] if result else clean(raw):
            trial = result or (heading if raw.startswith(("│", "|")) else losses.Trial())
            pid = trial.pid or (writer and writer.pid) or 0
            for loss in losses.parse(text, trial.when):
                own = found.setdefault((pid, trial.name), {})
                series = own.setdefault(loss.name, LossSeries(loss.name, member, pid, trial.name))
                series.add(loss, Evidence(member.cited_as, number, excerpt(raw, loss.name)))
                series.is_last_result = trial.has_ended
    return [list(own.values()) for own in found.values()]


def _lines_with_loss(member: Member) -> Iterator[tuple[int, str]]:
    """Finite losses are too common to be anchors of the one pass over the logs."""
    number, rest = 0, b""
    for chunk in chain(member.chunks(), [b"\n"]):
        *lines, rest = (rest[-_MAX_LINE:] + chunk).split(b"\n")
        for offset, line in enumerate(lines, 1):
            if b"oss" in line or b"OSS" in line or line.startswith(b"Trial "):
                yield number + offset, line[-_MAX_LINE:].decode(errors="replace")
        number += len(lines)
