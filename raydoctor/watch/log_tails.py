"""Keep the followed logs in bounded memory, cut as `collect` cuts them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from raydoctor.bundle import cuts
from raydoctor.collect.logs.in_memory import FAST_TOOLS, HeldLog
from raydoctor.collect.logs.selection import is_user_output, weight
from raydoctor.probe.log_files.excerpts import Log, Omission, merged
from raydoctor.probe.protocol import Json, WireFrame
from raydoctor.probe.steps.logs import USER_OUTPUT, cut_logs, excerpt_frames
from raydoctor.text.multisearch import Scanner

BUDGET = 1_500_000
# Each file in a checkpoint costs as much work as this many bytes.
_FILE_BYTES = 4 << 10
# monitor.log begins with the autoscaler's config, which holds for the whole session.
_CONFIG_LOG, _CONFIG_BYTES = "logs/monitor.log", 128 << 10
_NOVEL_SECONDS = 600
# The budget is memory, so nothing counts as compressed.
_TOOLS = FAST_TOOLS._replace(compress=lambda data, level: data)


@dataclass(frozen=True)
class TailExcerpt:
    """A log as `add_log` takes it. `path` is below the host's folder."""

    host: str
    path: str
    about: Json
    frames: list[WireFrame]


@dataclass(eq=False)
class _Followed:
    host: str
    path: str = ""
    modified: float = 0
    # Whole lines, and markers for those that were cut.
    content: bytes = b""

    @property
    def has_lines(self) -> bool:
        return any(part and isinstance(part, bytes) for part in cuts.split_at_markers(self.content))


class LogTails:
    """The kept parts of all followed logs. Lines with one of the `anchors` are the last to go."""

    def __init__(self, anchors: Sequence[str], user_logs: bool, budget: int = BUDGET) -> None:
        self._anchors, self._user_logs, self._budget = anchors, user_logs, budget
        self._scanner = Scanner([anchor.encode() for anchor in anchors], literal=True, first_only=True)
        self._host = ""
        self._open: dict[int, _Followed] = {}
        self._closed: list[_Followed] = []
        self._last_seen: dict[int, float] = {}
        self._added = self._deleted = 0
        # Set when an anchor appears that has not been seen for a while. The reader clears it.
        self.novelty = False

    def take(self, frame: WireFrame) -> None:
        """Add one frame from `probe.follow`."""
        log = self._open.setdefault(frame.meta["id"], _Followed(self._host))
        log.path, log.modified = f"logs/{frame.meta['name']}", frame.meta["modified"]
        if frame.kind == "gone":
            self._deleted += 1
            log.path = f"logs/deleted/{self._deleted}/{frame.meta['name']}"
            self._closed.append(self._open.pop(frame.meta["id"]))
            return
        data = cuts.marker(frame.meta["lines"]) if frame.kind == "gap" else frame.data
        if self._is_private(log):
            cut_logs([traces := HeldLog("", data, 1, True, "")], None, (), _TOOLS, math.inf)
            data = _kept(traces)
        now = time.monotonic()
        for _, anchor in self._scanner.scan(data):
            self.novelty |= self._last_seen.get(anchor, -math.inf) + _NOVEL_SECONDS <= now
            self._last_seen[anchor] = now
        log.content += data
        self._added += len(data)
        if self._added > self._budget:
            self._shrink()

    def start_again(self, host: str, *, new_session: bool) -> None:
        """Prepare for the probe to send the whole log folder again."""
        if new_session or host != self._host:
            self._closed += self._open.values()
        if new_session:
            self._closed = [log for log in self._closed if log.path.startswith("logs/")]
            for log in self._closed:
                log.path = f"previous-{log.path}"
        self._host, self._open = host, {}

    def excerpts(self) -> list[TailExcerpt]:
        return [
            TailExcerpt(
                log.host, log.path, {"modified": log.modified, "size": None}, list(excerpt_frames(held))
            )
            for log, held in self._shrink().items()
            if held.kept
        ]

    def _is_private(self, log: _Followed) -> bool:
        return not self._user_logs and is_user_output(log.path)

    def _shrink(self) -> dict[_Followed, HeldLog]:
        logs, self._added = [log for log in (*self._closed, *self._open.values()) if log.has_lines], 0
        newest = max((log.modified for log in logs), default=0)
        held = {
            log: HeldLog(
                log.path,
                log.content,
                weight(log.path) / (_NOVEL_SECONDS + newest - log.modified),
                False,
                USER_OUTPUT if self._is_private(log) else "watch's memory limit",
            )
            for log in logs
        }
        ranked = sorted(
            held.values(), key=lambda each: (not self._scanner.scan(each.content, 1), -each.weight)
        )
        chosen = [each for each in ranked if each.name == _CONFIG_LOG] + ranked[: self._budget // _FILE_BYTES]
        cut_logs(list(dict.fromkeys(chosen)), self._budget, self._anchors, _TOOLS, math.inf)
        for log, each in held.items():
            if log.path == _CONFIG_LOG:
                each.kept = merged([(0, min(_CONFIG_BYTES, each.size)), *each.kept])
            log.content = _kept(each)
        self._closed = [log for log in self._closed if log in held and held[log].kept]
        for log, each in held.items():
            each.content, each.size = log.content, len(log.content)
            each.kept = each.kept and [(0, each.size)]
        return held


def _kept(log: Log) -> bytes:
    """Return the kept lines, with one marker for each run of cuts."""
    parts: list[bytes | int | None] = []
    for piece in filter(None, log.pieces()):
        if not isinstance(piece, Omission):
            parts.append(piece)
        elif parts and not isinstance(last := parts[-1], bytes):
            parts[-1] = None if last is None or piece.lines is None else last + piece.lines
        else:
            parts.append(piece.lines)
    return b"".join(part if isinstance(part, bytes) else cuts.marker(part) for part in parts)
