"""Send a log folder's new lines. Files are tracked by inode, so a rotated one is read to its end.

Each frame's meta has the file's `id`, its current `name` and when it was `modified`. The kinds are
"lines" (whole ones from `offset` on, perhaps none), "gap" (`lines` were skipped; null if not counted)
and "gone".
"""

from __future__ import annotations

import itertools
import os
import time
from contextlib import suppress
from typing import IO, Callable, Iterator

from ..protocol import WireFrame

# One pass reads about this much. If a file has more than its share, its middle is skipped.
LOOK_BYTES = 8 << 20
_LEAST_SHARE = 4 << 10
# This log starts with the autoscaler's config, so it gets a larger share.
_CONFIG_LOG, _CONFIG_SHARE = "monitor.log", 1 << 20
_MAX_COUNTED = 16 << 20
_FINGERPRINT_BYTES = 256
# Most of a large folder belongs to dead workers, so quiet files are not looked at every time.
_QUIET_SECONDS, _SWEEP_SECONDS = 600, 30
_SAFELY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class _FollowedFile:
    _ids = itertools.count()

    def __init__(self, name: str) -> None:
        self.id, self.name = next(self._ids), name
        self.head = b""
        self.offset = self.size = 0
        self.modified = 0.0
        self.missed = False


class Follower:
    def __init__(self, folder: str, send: Callable[[WireFrame], None]) -> None:
        self._folder, self._send = folder, send
        self._files: dict[int, _FollowedFile] = {}
        self._swept = time.monotonic()

    def look(self) -> None:
        entries = {entry.inode(): entry for entry in _entries(self._folder)}
        self._report_missing(entries)
        changed = sorted(self._changed(entries), key=lambda change: change[0])
        left = LOOK_BYTES
        for index, (backlog, entry) in enumerate(changed):
            least = _CONFIG_SHARE if entry.name == _CONFIG_LOG else _LEAST_SHARE
            share = max(left // (len(changed) - index), least)
            left -= min(backlog, share)
            with suppress(OSError), open(os.open(entry.path, os.O_RDONLY | _SAFELY), "rb") as stream:
                self._read(entry, stream, share)

    def _report_missing(self, entries: dict[int, os.DirEntry[str]]) -> None:
        for inode, file in list(self._files.items()):
            # One listing can miss a file that is being renamed.
            if inode not in entries and file.missed:
                self._emit("gone", self._files.pop(inode))
            file.missed = inode not in entries

    def _changed(self, entries: dict[int, os.DirEntry[str]]) -> Iterator[tuple[int, os.DirEntry[str]]]:
        """Yield each file that has changed, with the number of its unread bytes."""
        quiet_since = time.time() - _QUIET_SECONDS
        if time.monotonic() - self._swept > _SWEEP_SECONDS:
            self._swept, quiet_since = time.monotonic(), 0
        for inode, entry in entries.items():
            file = self._files.get(inode)
            known = file if file and file.name == self._name(entry) else None
            if known and known.modified < quiet_since:
                continue
            with suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                if not known or (known.size, known.modified) != (status.st_size, status.st_mtime):
                    read = file.offset if file and file.offset <= status.st_size else 0
                    yield status.st_size - read, entry

    def _read(self, entry: os.DirEntry[str], stream: IO[bytes], share: int) -> None:
        status = os.fstat(stream.fileno())
        if status.st_ino != entry.stat(follow_symlinks=False).st_ino:
            return
        file, head = self._files.get(entry.inode()), stream.read(_FINGERPRINT_BYTES)
        # It was truncated, or a new file has been given its inode.
        if file and (status.st_size < file.offset or not head.startswith(file.head)):
            self._emit("gone", file)
            file = None
        file = self._files[entry.inode()] = file or _FollowedFile(self._name(entry))
        file.name, file.head, file.size, file.modified = (
            self._name(entry),
            head,
            status.st_size,
            status.st_mtime,
        )
        if file.size - file.offset <= share:
            self._send_lines(file, _between(stream, file.offset, file.size))
            return
        self._send_lines(file, _between(stream, file.offset, file.offset + share // 4))
        _, newline, tail = _between(stream, file.size - share * 3 // 4, file.size).partition(b"\n")
        if newline:
            resume = file.size - len(tail)
            counted = resume - file.offset <= _MAX_COUNTED
            self._emit(
                "gap", file, lines=_between(stream, file.offset, resume).count(b"\n") if counted else None
            )
            file.offset = resume
            self._send_lines(file, tail)

    def _send_lines(self, file: _FollowedFile, data: bytes) -> None:
        # Half a line could hold half a secret, which the redactor would not recognise.
        data = data[: data.rfind(b"\n") + 1]
        self._emit("lines", file, data, offset=file.offset)
        file.offset += len(data)

    def _emit(self, kind: str, file: _FollowedFile, data: bytes = b"", **meta: object) -> None:
        name = file.name.encode(errors="replace").decode()
        self._send(WireFrame(kind, {"id": file.id, "name": name, "modified": file.modified, **meta}, data))

    def _name(self, entry: os.DirEntry[str]) -> str:
        return entry.path[len(self._folder) + 1 :]


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            if entry.is_dir(follow_symlinks=False):
                yield from _entries(entry.path)
            # Ray rewrites its debug dumps whole every few seconds.
            elif entry.is_file(follow_symlinks=False) and not entry.name.startswith("debug_state"):
                yield entry


def _between(stream: IO[bytes], start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(end - start)
