"""A line or record that a finding rests on."""

from msgspec import Struct


class Evidence(Struct, frozen=True):
    file: str
    line: int | None
    text: str
