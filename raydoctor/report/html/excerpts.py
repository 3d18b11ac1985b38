"""Lines of evidence, with the lines around them."""

from collections import defaultdict

from msgspec import Struct

from raydoctor.diagnosis.model import Report
from raydoctor.facts.base import Facts
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.excerpts import lines_around
from raydoctor.phrases import shorten

_RADIUS = 3
_MAX_NEIGHBOUR_LENGTH = 300


class ShownLine(Struct, frozen=True):
    number: int | None
    text: str
    cited: bool
    after_gap: bool


class ShownExcerpt(Struct, frozen=True):
    file: str
    lines: list[ShownLine]


class Excerpts:
    def __init__(self, facts: Facts, report: Report) -> None:
        cited = [item for finding in report.findings for item in finding.evidence]
        cited += [item for error in report.unexplained for item in error.evidence]
        # The rows around a table row are unrelated to it.
        logs = {member.cited_as for member in facts.bundle.members if member.is_log}
        self._around = lines_around(facts.bundle, (item for item in cited if item.file in logs), _RADIUS)

    def of(self, evidence: list[Evidence]) -> list[ShownExcerpt]:
        """Return one excerpt for each file. Ranges that overlap are merged."""
        by_file = defaultdict(list)
        for item in evidence:
            by_file[item.file].append(item)
        return [ShownExcerpt(file, self._lines(items)) for file, items in by_file.items()]

    def _lines(self, items: list[Evidence]) -> list[ShownLine]:
        neighbours = {number: text for item in items for number, text in self._around.get(item, ())}
        rows = [(item.line, item.text, True) for item in items]
        uncited = neighbours.keys() - {item.line for item in items}
        rows += [(n, shorten(neighbours[n], _MAX_NEIGHBOUR_LENGTH), False) for n in uncited]
        rows.sort(key=lambda row: row[0] or 0)
        lines: list[ShownLine] = []
        for number, text, cited in rows:
            after_gap = bool(neighbours and lines and (number or 0) - (lines[-1].number or 0) > 1)
            lines.append(ShownLine(number, text, cited, after_gap))
        return lines
