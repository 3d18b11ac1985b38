"""py-spy's dumps of Ray's Python processes."""

import sys
from contextlib import suppress

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, Missing, view
from raydoctor.facts.hosts.packages import packages
from raydoctor.facts.json_files import Record, read_rows
from raydoctor.logs.evidence import Evidence
from raydoctor.text.lazy_regex import lazy_regex

_PRINTED_FRAME = lazy_regex(r"\s*(\S[^(]{0,300}) \(([^()]{1,500}):(\d{1,9})\)")
# Libraries to recognise without a list of packages, or that are installed under another name.
_LIBRARIES = (
    "ray torch numpy pandas pyarrow scipy sklearn PIL cv2 yaml google grpc dateutil jax tensorflow"
    " transformers lightning pytorch_lightning deepspeed accelerate megatron vllm verl"
)


class StackFrame(Struct, frozen=True):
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
    frames: list[StackFrame] = []

    def cite_frames(self, first: StackFrame) -> Evidence:
        """Quote a frame and its two callers."""
        return self.cite(" <- ".join(map(str, self.frames[self.frames.index(first) :][:3])))


def printed_frame(facts: Facts, text: str) -> StackFrame | None:
    """Read a frame as py-spy prints it. Where the path starts at the package, put its folder back."""
    if not (found := _PRINTED_FRAME.match(text)):
        return None
    top = found[2].partition("/")[0].removesuffix(".py")
    is_standard = top in sys.stdlib_module_names
    folder = "/lib/python3/" if is_standard else "site-packages/" if top in _installed(facts) else ""
    return StackFrame(found[1], folder + found[2], int(found[3]))


@view
def _installed(facts: Facts) -> set[str]:
    return {
        *_LIBRARIES.split(),
        *(name.replace("-", "_") for host in packages(facts).values() for name in host),
    }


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
