"""What is kept of one followed log: blocks of whole lines, and the gaps between them."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from raydoctor.collect.logs.in_memory import FAST_TOOLS, HeldLog
from raydoctor.probe.excerpts import Cut
from raydoctor.probe.logs import cut_logs
from raydoctor.probe.protocol import Frame, Json

NOT_KEPT = "watch's memory limit"


@dataclass(frozen=True)
class Excerpt:
    """A log as `add_log` takes it. `path` is below the host's folder."""

    host: str
    path: str
    about: Json
    frames: list[Frame]


@dataclass(eq=False)
class Block:
    data: bytes
    received: float
    # The anchors in or near it, each with the count of its occurrences so far.
    marks: dict[bytes, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Gap:
    lines: int | None
    reason: str


@dataclass(eq=False)
class FollowedLog:
    host: str
    name: str
    modified: float = 0
    area: str = "logs"
    parts: list[Block | Gap] = field(default_factory=list)
    # The latest anchors, and how many more bytes count as their context.
    marks: dict[bytes, int] = field(default_factory=dict)
    context_left: int = 0

    @property
    def blocks(self) -> list[Block]:
        return [part for part in self.parts if isinstance(part, Block)]

    def head(self, length: int) -> Iterator[Block]:
        for part in self.parts:
            if isinstance(part, Gap) or length <= 0:
                return
            length -= len(part.data)
            yield part

    def add_gap(self, gap: Gap) -> None:
        if self.parts and isinstance(last := self.parts[-1], Gap):
            lines = None if last.lines is None or gap.lines is None else last.lines + gap.lines
            self.parts[-1] = Gap(lines, last.reason)
        else:
            self.parts.append(gap)

    def keep_only(self, kept: Container[Block]) -> None:
        parts, self.parts = self.parts, []
        for part in parts:
            if isinstance(part, Gap):
                self.add_gap(part)
            elif part in kept:
                self.parts.append(part)
            else:
                self.add_gap(Gap(part.data.count(b"\n"), NOT_KEPT))

    def excerpt(self) -> Excerpt:
        frames: list[Frame] = []
        for part in self.parts:
            if isinstance(part, Gap):
                frames.append(Frame("log_cut", {"lines": part.lines, "reason": part.reason}))
            elif frames and frames[-1].kind == "log_data":
                frames[-1] = Frame("log_data", {}, frames[-1].data + part.data)
            else:
                frames.append(Frame("log_data", {}, part.data))
        return Excerpt(
            self.host, f"{self.area}/{self.name}", {"modified": self.modified, "size": None}, frames
        )


def only_traces(data: bytes) -> Iterator[bytes | Cut]:
    """Return the part of these lines that `--no-user-logs` keeps."""
    log = HeldLog("", data, 1, True, "")
    cut_logs([log], None, (), FAST_TOOLS, math.inf)
    return log.pieces()
