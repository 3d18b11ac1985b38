"""The records that the traceback parser returns."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from raydoctor.logs.model import Line
from raydoctor.text.lazy_regex import lazy_regex

RAY, STANDARD_LIBRARY = "ray", "Python"

_PACKAGE = lazy_regex(r"(?s:.*)(?:site|dist)-packages/(\w+)|(?:\./)?(\w+)/[\w/]+\.p(?:yx|xi)$")
_RAY_SOURCE = lazy_regex(
    r"(?:^|/)python/ray/|/bin/(?:ray|serve)$|/ray/(?:_private|air|autoscaler|dashboard|rllib|serve|tune)/"
)
# People run these from a git checkout. Only a library's own folders count, not scripts that lie beside them.
_CHECKOUT = lazy_regex(
    r"(?s:.*/)?(?:(verl)/(?:trainer|workers|utils|single_controller|models|third_party|experimental|protocol)"
    r"|(vllm)/(?:v1|engine|executor|entrypoints|workers?|model_executor|distributed|config|utils|platforms)"
    r"|(openrlhf)/(?:cli|trainer|models|utils|datasets)|(sglang)/srt|(megatron)/(?:core|training|bridge)"
    r"|src/(transformers)|(deepspeed)/(?:runtime|comm|ops)|(nemo_rl|skyrl_train|flwr)|(slime)/(?:ray|backends))"
    r"(?:/|\.py$)"
)
_STANDARD = lazy_regex(r"/[Ll]ib/python\d[\d.]*/|/Python\d+/[Ll]ib/|/Lib/|^<(?:frozen|string|__array)")
_UPLOADED = lazy_regex(r"(?s:.*)/_ray_pkg_\w+/")


@dataclass(frozen=True)
class Frame:
    file: str
    line: int | None = None
    function: str = ""
    printed: Line | None = field(default=None, compare=False, repr=False)
    # The line of source code that ran.
    source: Line | None = field(default=None, compare=False, repr=False)

    @cached_property
    def _path(self) -> str:
        return re.sub(r"\\+", "/", self.file)

    @cached_property
    def package(self) -> str | None:
        """The installed package that holds the file, `STANDARD_LIBRARY`, or None for the user's code."""
        if _RAY_SOURCE.search(self._path):
            return RAY
        # Cython names a function with its module, and often its file without a folder.
        if self._path.endswith((".pyx", ".pxi")) and "/" not in self._path and "." in self.function:
            return self.function.partition(".")[0]
        if installed := _PACKAGE.match(self._path):
            return installed[1] or installed[2]
        return STANDARD_LIBRARY if _STANDARD.search(self._path) else self.checkout

    @cached_property
    def checkout(self) -> str | None:
        """The known library from whose source folder the file runs."""
        found = None if "-packages/" in self._path else _CHECKOUT.match(self._path)
        return found[found.lastindex or 0] if found else None

    def __str__(self) -> str:
        path = "/".join(_UPLOADED.sub("", self._path, 1).split("/")[-2:])
        place = f"{path}:{self.line}" if self.line else path
        return f"{self.function} ({place})" if self.function and self.function != "<module>" else place


@dataclass(frozen=True)
class NamedTask:
    """The task or actor method that Ray names in `ray::Trainer.step() (pid=7, ip=10.0.0.1)`."""

    name: str
    pid: int | None = None
    ip: str | None = None
    actor_id: str | None = None
    # The actor's repr. For a Tune trial or a Serve replica, it holds the user's name for it.
    label: str = ""

    @property
    def is_constructor(self) -> bool:
        return self.name.endswith(".__init__")


class Relation(Enum):
    """How an exception relates to the one that is printed before it."""

    FIRST = auto()
    # `raise this from earlier`
    RAISED_FROM = auto()
    # "During handling of the above exception"
    WHILE_HANDLING = auto()
    # The earlier one only carries this one, as RayTaskError or an exception group does.
    WRAPPED = auto()
    # The second or a later member of an exception group.
    SIBLING = auto()


@dataclass(eq=False)
class PrintedException:
    relation: Relation = Relation.FIRST
    # Without its module. It is empty where the traceback is cut off before the exception.
    type: str = ""
    # Outermost first.
    frames: list[Frame] = field(default_factory=list)
    task: NamedTask | None = None
    # From Ray Train's "[Rank 1 Error Snippet]:", or torch's "-- Process 1 terminated with".
    rank: int | None = None
    # The line that names the exception, then the further lines of its message and its notes.
    lines: list[Line] = field(default_factory=list)
    message: str = ""

    def __str__(self) -> str:
        """The type and the start of the message, on one line."""
        first, *rest = self.message.strip().split("\n")
        if rest and (first.endswith(":") or (len(first) < 12 < len(rest[0]) and rest[0][0].isspace())):
            # The first line of a repr or a list says nothing.
            first = (
                first.rstrip(":")
                if rest[0].rstrip().endswith(tuple("<([{"))
                else f"{first} {rest[0].strip()}"
            )
        return f"{self.type}: {first}" if first else self.type


@dataclass(eq=False)
class ExceptionChain:
    """One traceback as a process printed it, with every chained and wrapped exception."""

    first_line: Line
    last_line: Line
    # What was logged just before it, such as "Exception in thread Thread-1:".
    introduction: str = ""
    # Printed by IPython, where a traceback ends the cell.
    from_notebook: bool = False
    exceptions: list[PrintedException] = field(default_factory=list)
    # Source code that it quotes. An error message in there did not happen.
    source_lines: list[Line] = field(default_factory=list)
    # The exception to report. `root.py` chooses it.
    root: PrintedException = field(default_factory=PrintedException)
    # Exceptions that the program expected and recovered from, such as a failed optional import.
    expected: list[PrintedException] = field(default_factory=list)

    @property
    def surfaced(self) -> PrintedException:
        """The last exception, which is the one that the caller saw."""
        return next((e for e in reversed(self.exceptions) if e.type), self.root)

    @property
    def task(self) -> NamedTask | None:
        return self.root.task

    @cached_property
    def place(self) -> Frame | None:
        """The innermost frame in the user's code, else in a library, in the process that raised."""
        later = self.exceptions[self.exceptions.index(self.root) :]
        frames = [frame for e in later if e.task == self.root.task for frame in reversed(e.frames)]
        order = {None: 0, STANDARD_LIBRARY: 2}
        return min(frames, key=lambda frame: (order.get(frame.package, 1), not frame.checkout), default=None)

    @property
    def raised_by(self) -> Frame | None:
        """The innermost frame outside the standard library. Its package is the one that raised."""
        return next((f for f in reversed(self.root.frames) if f.package != STANDARD_LIBRARY), None)
