"""Keep the followed logs in bounded memory: the lines around the rules' anchors, and the newest lines."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from raydoctor.collect.logs.selection import is_user_output, weight
from raydoctor.probe.excerpts import MARKERS, Cut
from raydoctor.probe.logs import USER_OUTPUT
from raydoctor.probe.protocol import Frame
from raydoctor.watch.followed_log import NOT_KEPT, Block, Excerpt, FollowedLog, Gap, only_traces

BUDGET = 1_500_000
_BLOCK_BYTES, _CONTEXT_BYTES = 4 << 10, 12 << 10
# Each file in a checkpoint costs as much work as this many bytes.
_FILE_BYTES = 4 << 10
_EVIDENCE_SHARE = 0.7
# monitor.log begins with the autoscaler's config, which holds for the whole session.
_CONFIG_LOG, _CONFIG_BYTES = "monitor.log", 128 << 10
_NOVEL_SECONDS = 600


class LogTails:
    """The kept parts of all followed logs. `find` returns the anchors in a piece of text."""

    def __init__(
        self, find: Callable[[bytes], Iterable[bytes]], user_logs: bool, budget: int = BUDGET
    ) -> None:
        self._find, self._user_logs, self._budget = find, user_logs, budget
        self._host = ""
        self._open: dict[int, FollowedLog] = {}
        self._closed: list[FollowedLog] = []
        self._occurrences: Counter[bytes] = Counter()
        self._last_seen: dict[bytes, float] = {}
        self._added = self._deleted = 0
        # Set when an anchor appears that has not been seen for a while. The reader clears it.
        self.novelty = False

    def take(self, frame: Frame) -> None:
        """Add one frame from `probe.follow`."""
        log = self._open.setdefault(frame.meta["id"], FollowedLog(self._host, frame.meta["name"]))
        log.name, log.modified = frame.meta["name"], frame.meta["modified"]
        if frame.kind == "gone":
            self._deleted += 1
            log.name = f"deleted/{self._deleted}/{log.name}"
            self._closed.append(self._open.pop(frame.meta["id"]))
        elif frame.kind == "gap":
            log.add_gap(Gap(frame.meta["lines"], NOT_KEPT))
        else:
            private = not self._user_logs and is_user_output(log.name)
            for piece in only_traces(frame.data) if private else [frame.data]:
                if isinstance(piece, Cut):
                    log.add_gap(Gap(piece.lines, USER_OUTPUT))
                else:
                    self._add_lines(log, piece)
        if self._added > self._budget:
            self._shrink()

    def start_again(self, host: str, *, new_session: bool) -> None:
        """Prepare for the probe to send the whole log folder again."""
        if new_session or host != self._host:
            self._closed += self._open.values()
        if new_session:
            self._closed = [log for log in self._closed if log.area == "logs"]
            for log in self._closed:
                log.area = "previous-logs"
        self._host, self._open = host, {}

    def excerpts(self) -> list[Excerpt]:
        self._shrink()
        return [log.excerpt() for log in self._logs()]

    def _logs(self) -> list[FollowedLog]:
        return [log for log in (*self._closed, *self._open.values()) if log.blocks]

    def _add_lines(self, log: FollowedLog, data: bytes) -> None:
        now = time.monotonic()
        self._added += len(data)
        for piece in _pieces(data):
            if found := [anchor for anchor in self._find(piece) if anchor not in MARKERS]:
                self._note_anchors(log, found, now)
            last = log.parts[-1] if log.parts else None
            if not isinstance(last, Block) or len(last.data) >= _BLOCK_BYTES:
                log.parts.append(last := Block(b"", now))
            last.data, last.received = last.data + piece, now
            if log.context_left > 0:
                last.marks = log.marks | last.marks
                log.context_left -= len(piece)

    def _note_anchors(self, log: FollowedLog, anchors: list[bytes], now: float) -> None:
        self._occurrences.update(anchors)
        self.novelty |= any(self._last_seen.get(a, -_NOVEL_SECONDS) + _NOVEL_SECONDS <= now for a in anchors)
        self._last_seen.update(dict.fromkeys(anchors, now))
        log.marks = {anchor: self._occurrences[anchor] for anchor in anchors}
        log.context_left = _BLOCK_BYTES + _CONTEXT_BYTES
        for part in log.parts[-2:]:
            if isinstance(part, Block):
                part.marks = log.marks | part.marks

    def _shrink(self) -> None:
        logs, self._added = self._logs(), 0
        kept = {
            block
            for log in self._open.values()
            if log.name == _CONFIG_LOG
            for block in log.head(_CONFIG_BYTES)
        }
        paid: set[FollowedLog] = set()
        spent = 0
        for ranked, limit in ((self._evidence(logs), _EVIDENCE_SHARE), (_newest(logs), 1)):
            for log, block in ranked:
                # A file's first lines name the job and the actor that wrote it.
                wanted = {block, log.parts[0] if isinstance(log.parts[0], Block) else block} - kept
                cost = sum(len(each.data) for each in wanted) + (log not in paid) * _FILE_BYTES
                if spent + cost <= self._budget * limit:
                    kept |= wanted
                    paid.add(log)
                    spent += cost
        for log in logs:
            log.keep_only(kept)
        self._closed = [log for log in self._closed if log.blocks]

    def _evidence(self, logs: list[FollowedLog]) -> list[tuple[FollowedLog, Block]]:
        """Order blocks with anchors: each anchor's first and last occurrence, then the next ones inwards."""

        def rank(entry: tuple[FollowedLog, Block]) -> int:
            return min(min(n - 1, self._occurrences[anchor] - n) for anchor, n in entry[1].marks.items())

        return sorted(((log, block) for log in logs for block in log.blocks if block.marks), key=rank)


def _newest(logs: list[FollowedLog]) -> list[tuple[FollowedLog, Block]]:
    """Order blocks from the end of each log, preferring important logs and recent lines."""
    now, ranked = time.monotonic(), []
    for log in logs:
        depth, share = _FILE_BYTES, weight(f"{log.area}/{log.name}")
        for block in reversed(log.blocks):
            ranked.append(
                (depth / share * (_NOVEL_SECONDS + now - block.received), -log.modified, log, block)
            )
            depth += len(block.data)
    return [(log, block) for *_, log, block in sorted(ranked, key=lambda entry: entry[:2])]


def _pieces(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        yield data[start:end]
        start = end
