"""The parts that all Kubernetes objects share. Field names follow the API, in snake case."""

import re
from collections.abc import Sequence

from msgspec import Struct, field

from raydoctor.bundle.model import Member
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Line


class Part(Struct, kw_only=True, rename="camel"):
    """A part of an object. Every field has a default, since a paste can show any subset."""


class Metadata(Part):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    generation: int = 0
    # Seconds since it was created, when it was collected or printed. This is not an API field.
    age: float | None = None


class Condition(Part):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""

    @property
    def holds(self) -> bool:
        return self.status.lower() == "true"


class Status(Part):
    reason: str = ""
    message: str = ""
    conditions: list[Condition] = []

    def condition(self, condition_type: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == condition_type), None)

    def holds(self, condition_type: str) -> bool:
        return any(each.holds for each in self.conditions if each.type == condition_type)


class ReadFrom:
    """Where an object was read: a row of a bundle's table, or lines of pasted text."""

    def __init__(self, member: Member, row: int | None = None, lines: Sequence[Line] = ()) -> None:
        self.member, self.row, self.lines = member, row, lines

    def search(self, regex: str) -> bool:
        return any(re.search(regex, line.text) for line in self.lines)


class ApiObject(Part, dict=True):
    kind: str = ""
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def source(self) -> ReadFrom:
        source: ReadFrom = self.__dict__["source"]
        return source

    def read_from(self, source: ReadFrom) -> None:
        self.__dict__["source"] = source

    def label(self, name: str) -> str:
        return self.metadata.labels.get(name, "")

    def cite(self, description: str, *wanted: str) -> Evidence:
        """Cite a row by `description`, or the first pasted line that holds one of `wanted`."""
        member, lines = self.source.member, self.source.lines
        if not lines:
            return Evidence(member.cited_as, self.source.row, description[:1000])
        starts = [text.strip().partition("\n")[0][:24] for text in wanted if text.strip()]
        line = next((line for start in starts for line in lines if start in line.text), lines[0])
        return line.cite(member)
