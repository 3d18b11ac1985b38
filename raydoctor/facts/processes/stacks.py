"""py-spy's dumps of Ray's Python processes."""

from contextlib import suppress

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, Missing, view
from raydoctor.facts.records import Record, read_rows
from raydoctor.logs.evidence import Evidence


class Frame(Struct, frozen=True):
    name: str = ""
    filename: str = ""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.name.rpartition('<locals>.')[2]} ({self.filename.rpartition('/')[2]}:{self.line})"


class Stack(Record):
    """One thread's frames, innermost first."""

    pid: int
    host: str | None = None
    os_thread_id: int | None = None
    thread_name: str = ""
    active: bool = False
    frames: list[Frame] = []

    def cite_frames(self, first: Frame) -> Evidence:
        """Quote a frame and its two callers."""
        return self.cite(" <- ".join(map(str, self.frames[self.frames.index(first) :][:3])))


@view
def stacks(facts: Facts) -> list[Stack]:
    dumps = [member for member in facts.bundle.members if member.area == "stacks"]
    if not dumps:
        raise Absent("stacks")
    found = []
    for member in dumps:
        with suppress(Missing):
            for stack in read_rows(facts, member.path, Stack):
                stack.host = member.host
                found.append(stack)
    return found
