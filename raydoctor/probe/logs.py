"""Step: send the chosen logs, cut here on the node to fit their budget."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import suppress
from itertools import chain, islice
from typing import Iterable, Sequence

from . import commands
from .excerpts import MARKERS, Cut, Log, choose, fits_whole
from .protocol import Json, Output
from .sources import SourceError
from .traces import BANNERS, crash_traces

SIZE_CAP, USER_OUTPUT = "size cap", "--no-user-logs"
_FILES_PER_GREP = 200
_SAFELY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class FileLog(Log):
    def __init__(self, entry: Json, stop_counting_at: float) -> None:
        super().__init__(entry["name"], entry["size"], entry["weight"])
        self.path = bytes.fromhex(entry["path"])
        self.modified: float = entry["modified"]
        self.traces_only: bool = entry["traces_only"]
        self.error: OSError | None = None
        self._stop_counting_at = stop_counting_at

    def read(self, start: int, end: int) -> bytes:
        try:
            with open(self._open(), "rb", buffering=0) as file:
                file.seek(start)
                return file.read(end - start) or b""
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
            return os.open(self.path, os.O_RDONLY | _SAFELY)
        except FileNotFoundError:
            # Ray moves a dead worker's output to old/ at any time.
            folder, name = os.path.split(self.path)
            return os.open(os.path.join(folder, b"old", name), os.O_RDONLY | _SAFELY)


def sends_all(request: Json) -> bool:
    """Then nothing is searched, and so no other program is started."""
    return request["budget"] is None and not any(log["traces_only"] for log in request["logs"])


def run(request: Json, output: Output) -> None:
    started, seconds, budget = time.monotonic(), request["seconds"], request["budget"]
    logs = [FileLog(entry, started + 0.7 * seconds) for entry in request["logs"]]
    private = [log for log in logs if log.traces_only]
    public: list[Log] = [log for log in logs if not log.traces_only]
    problems = []

    _search(private, BANNERS + MARKERS, started + 0.2 * seconds)
    for log in private:
        log.kept = crash_traces(log)
    if budget is None or fits_whole(public, budget):
        for whole in public:
            whole.kept = [(0, whole.size)]
    else:
        literals = [literal.encode() for literal in request["literals"]]
        searched = _search(
            [log for log in logs if not log.traces_only], [*literals, *MARKERS], started + 0.45 * seconds
        )
        choose(public, budget)
        if not searched:
            problems.append("not every log could be searched in time, so some have only their head and tail")
        left_out = sum(1 for log in public if log.size and not log.kept)
        if left_out:
            problems.append(f"{left_out} files did not fit the size cap")

    for log in logs:
        if log.kept:
            _send(log, output)
    unreadable = [log for log in logs if log.error]
    if unreadable:
        problems.append(f"{len(unreadable)} files cannot be read, such as {unreadable[0].error}")
    output.outcome("logs", "partial" if problems else "ok", "; ".join(problems), time.monotonic() - started)


def _send(log: FileLog, output: Output) -> None:
    pieces = log.pieces()
    first = list(islice(pieces, 1))
    if log.error:
        return
    output.log_start(log.name, log.size, log.modified, whole=log.kept == [(0, log.size)])
    for piece in chain(first, pieces):
        if isinstance(piece, Cut):
            output.log_cut(piece.lines, USER_OUTPUT if log.traces_only else SIZE_CAP)
        else:
            output.log_data(piece)
    output.log_end()


def _search(logs: Sequence[FileLog], literals: Iterable[bytes], deadline: float) -> bool:
    """Note where the literals stand, weightiest logs first. False if time ran out or there is no grep."""
    pending = sorted((log for log in logs if log.size), key=lambda log: (-log.weight, log.size))
    with suppress(SourceError, OSError), tempfile.TemporaryFile() as patterns:
        patterns.write(b"\n".join(literals) + b"\n")
        while pending and time.monotonic() < deadline:
            batch = {log.path: log for log in pending[:_FILES_PER_GREP]}
            del pending[:_FILES_PER_GREP]
            patterns.seek(0)
            argv = ["grep", "-FaobHZ", "-f", "-", "--", *map(os.fsdecode, batch)]
            environment = {**os.environ, "LC_ALL": "C"}
            with commands.stream(argv, deadline - time.monotonic(), environment, stdin=patterns) as matches:
                for match in matches:
                    path, _, rest = match.partition(b"\0")
                    offset, _, literal = rest.partition(b":")
                    if literal.endswith(b"\n") and path in batch and int(offset) < batch[path].size:
                        batch[path].note(literal[:-1], int(offset))
        return time.monotonic() < deadline
    return False
