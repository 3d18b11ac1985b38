"""Cite the line or record that supports a finding."""

from typing import NamedTuple

from msgspec import Struct

MAX_EVIDENCE_LENGTH = 1000
_LEAD = 200


class Position(NamedTuple):
    """Where a line is in its file. One line of a file, such as a JSON record, can hold many of Ray's."""

    # 0 where it is unknown.
    line: int = 0
    part: int = 0

    def lines_to(self, other: "Position") -> int:
        return abs(other.line - self.line) or abs(other.part - self.part)


class Evidence(Struct, frozen=True):
    file: str
    line: int | None
    text: str

    @property
    def position(self) -> Position:
        return Position(self.line or 0)

    @property
    def source(self) -> tuple[str, Position, str]:
        """A key that is equal for two citations of one line. Without a number, the text is compared."""
        return self.file, self.position, "" if self.line else self.text

    def as_reported(self) -> "Evidence":
        return Evidence(self.file, self.line, self.text)


class EvidenceWithin(Evidence, frozen=True):
    """Evidence from one of several log lines that share a line of the file, as in a JSON record."""

    part: int

    @property
    def position(self) -> Position:
        return Position(self.line or 0, self.part)


def excerpt(line: str, *wanted: str) -> str:
    """Return the line. If it is very long, return the part around the first of `wanted` that it contains."""
    # A JSON record's message can come after hundreds of characters of ids.
    if line.startswith("{") and (message := line.find('"message":')) > _LEAD:
        line = line[message:]
    if len(line) <= MAX_EVIDENCE_LENGTH:
        return line
    places = (line.find(text.strip()[:length]) for length in (60, 16) for text in wanted if text.strip())
    place = next((place for place in places if place >= 0), 0)
    start = 0 if place < MAX_EVIDENCE_LENGTH - 2 * _LEAD else place - _LEAD
    return line[start : start + MAX_EVIDENCE_LENGTH]
