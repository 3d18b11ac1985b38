"""Step: send the chosen logs, cut on the node to fit their budget. Every other cut also uses `cut_logs`."""

from __future__ import annotations

import os
import tempfile
import time
import zlib
from contextlib import suppress
from itertools import chain, islice
from typing import Callable, Iterator, NamedTuple, Sequence

from .. import commands
from ..log_files.excerpts import BANNERS, MARKERS, Compress, Log, Omission, choose, fits_whole
from ..log_files.traces import TRACEBACKS, traces
from ..protocol import Json, Output, WireFrame
from ..sources import SourceError

SIZE_CAP, USER_OUTPUT = "size cap", "--no-user-logs"
# Of the step's time: searching must end, and then counting the lines that are cut.
_SEARCH_SHARE, _COUNT_SHARE = 0.45, 0.7
_FILES_PER_GREP = 200
_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_RDONLY", "O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class FileLog(Log):
    def __init__(self, entry: Json, stop_counting_at: float) -> None:
        super().__init__(entry["name"], entry["size"], entry["weight"], entry["traces_only"])
        self.path = bytes.fromhex(entry["path"])
        self.modified: float = entry["modified"]
        self.error: OSError | None = None
        self._stop_counting_at = stop_counting_at

    def read(self, start: int, end: int) -> bytes:
        try:
            descriptor = self._open()
            try:
                if start:
                    os.lseek(descriptor, start, os.SEEK_SET)
                return os.read(descriptor, end - start)
            finally:
                os.close(descriptor)
        except OSError as error:
            self.error = error
            return b""

    def count_lines(self, start: int, end: int) -> int | None:
        lines = 0
        for chunk in self.chunks(start, end):
            if time.monotonic() > self._stop_counting_at:
                return None
            lines += chunk.count(b"\n")
        return lines

    def _open(self) -> int:
        try:
            return os.open(self.path, _OPEN_FLAGS)
        except FileNotFoundError:
            # Ray moves a dead worker's output to old/ at any time.
            folder, name = os.path.split(self.path)
            return os.open(os.path.join(folder, b"old", name), _OPEN_FLAGS)


def _grep(logs: Sequence[Log], literals: Sequence[bytes], deadline: float) -> bool:
    files = [log for log in logs if isinstance(log, FileLog)]
    with suppress(SourceError, OSError), tempfile.TemporaryFile() as patterns:
        patterns.write(b"\n".join(literals) + b"\n")
        while files and time.monotonic() < deadline:
            batch = {log.path: log for log in files[:_FILES_PER_GREP]}
            del files[:_FILES_PER_GREP]
            patterns.seek(0)
            argv = ["grep", "-FaobHZ", "-f", "-", "--", *map(os.fsdecode, batch)]
            environment = {**os.environ, "LC_ALL": "C"}
            with commands.stream(argv, deadline - time.monotonic(), environment, stdin=patterns) as matches:
                for match in matches:
                    path, _, rest = match.partition(b"\0")
                    offset, _, found = rest.partition(b":")
                    if found.endswith(b"\n") and path in batch and int(offset) < batch[path].size:
                        # grep reports only the longest literal, which may hold a banner.
                        literal = next((banner for banner in BANNERS if banner in found), found[:-1])
                        batch[path].note(literal, int(offset))
        return time.monotonic() < deadline
    return False


class Tools(NamedTuple):
    """A node has only grep and zlib. The collector has faster libraries."""

    # Notes each literal's offsets in the logs. Returns False if it could not finish by the deadline.
    search: Callable[[Sequence[Log], Sequence[bytes], float], bool]
    compress: Compress


_NODE_TOOLS = Tools(_grep, zlib.compress)


def run(request: Json, output: Output, tools: Tools = _NODE_TOOLS) -> None:
    started, seconds = time.monotonic(), request["seconds"]
    logs = [FileLog(entry, started + _COUNT_SHARE * seconds) for entry in request["logs"]]
    problems = cut_logs(
        logs, request["budget"], request["literals"], tools, started + _SEARCH_SHARE * seconds
    )
    for log in logs:
        frames = excerpt_frames(log)
        first = list(islice(frames, 1)) if log.kept else []
        if log.kept and not log.error:
            output.log_start(log.name, log.size, log.modified, whole=log.kept == [(0, log.size)])
            for frame in chain(first, frames):
                output.send(frame)
            output.log_end()
    if unreadable := [log for log in logs if log.error]:
        problems.append(f"{len(unreadable)} files cannot be read, such as {unreadable[0].error}")
    output.outcome("logs", "partial" if problems else "ok", "; ".join(problems), time.monotonic() - started)


def cut_logs(
    logs: Sequence[Log], budget: int | None, literals: Sequence[str], tools: Tools, deadline: float
) -> list[str]:
    """Set each log's `kept`, for the size cap and --no-user-logs. Return what the user should be told."""

    def search(searched: list[Log], *wanted: bytes) -> bool:
        searched = sorted((log for log in searched if log.size), key=lambda log: (-log.weight, log.size))
        return not searched or tools.search(searched, sorted({*wanted, *BANNERS, *MARKERS}), deadline)

    private = [log for log in logs if log.traces_only]
    search(private, *TRACEBACKS)
    for log in private:
        log.kept = traces(log)
    public, problems = [log for log in logs if not log.traces_only], []
    if budget is None or fits_whole(public, budget):
        for log in public:
            log.kept = [(0, log.size)]
        return []
    if not search(public, *map(str.encode, literals)):
        problems.append("not every log could be searched in time, so some have only their head and tail")
    choose(public, budget, tools.compress)
    if left_out := sum(1 for log in public if log.size and not log.kept):
        problems.append(f"{left_out} files did not fit the {SIZE_CAP}")
    return problems


def excerpt_frames(log: Log) -> Iterator[WireFrame]:
    """Yield the frames that go between the log's "log_start" and "log_end"."""
    for piece in log.pieces():
        if isinstance(piece, Omission):
            reason = piece.reason or (USER_OUTPUT if log.traces_only else SIZE_CAP)
            yield WireFrame("log_cut", {"lines": piece.lines, "reason": reason})
        else:
            yield WireFrame("log_data", {}, piece)
