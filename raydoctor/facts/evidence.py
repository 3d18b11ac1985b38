"""A line or record that a finding rests on."""

from msgspec import Struct

MAX_EVIDENCE_LENGTH = 1000
_LEAD = 200


class Evidence(Struct, frozen=True):
    file: str
    line: int | None
    text: str


def excerpt(line: str, *wanted: str) -> str:
    """The line, or of a very long one the part around the first of `wanted` that it holds."""
    # A JSON record's message can come after hundreds of characters of ids.
    if line.startswith("{") and (message := line.find('"message":')) > _LEAD:
        line = line[message:]
    if len(line) <= MAX_EVIDENCE_LENGTH:
        return line
    places = (line.find(text.strip()[:length]) for length in (60, 16) for text in wanted if text.strip())
    place = next((place for place in places if place >= 0), 0)
    start = 0 if place < MAX_EVIDENCE_LENGTH - 2 * _LEAD else place - _LEAD
    return line[start : start + MAX_EVIDENCE_LENGTH]
