"""Step: list a session's logs, and send those from which the redactor learns secrets."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import Iterator, Sequence

from ..log_files.secret_sources import logs_with_secrets
from ..protocol import Json, Output
from ..sources import Partial, Skipped, Sources

_SECRET_SOURCE_BYTES = 16 << 20


def run(request: Json, output: Output) -> None:
    sources = Sources(output, request["seconds"])
    sources.start("log list", lambda: list_logs(request["logs"], request.get("previous_logs"), output))
    sources.finish()


def list_logs(folder: str, previous_folder: str | None, output: Output, earlier: Sequence[str] = ()) -> None:
    unreadable: list[OSError] = []
    logs = list(_files(folder, "logs", unreadable))
    if previous_folder:
        logs += _files(previous_folder, "previous-logs", unreadable)
    for session in earlier:
        logs += _files(f"{session}/logs", f"previous-logs/{os.path.basename(session)}", unreadable)
    output.info(logs=logs, previous_logs=previous_folder)
    _send_logs_with_secrets(logs, output)
    if unreadable:
        raise Partial(f"cannot read {unreadable[0].filename}: {unreadable[0].strerror}")
    if not logs:
        raise Skipped("the log folder is empty")


def _files(root: str, area: str, unreadable: list[OSError]) -> Iterator[Json]:
    for folder, _, names in os.walk(root, onerror=unreadable.append):
        prefix = area + folder[len(root) :].replace(os.sep, "/")
        for name in sorted(names):
            path = os.path.join(folder, name)
            with suppress(OSError):
                status = os.lstat(path)
                # A link could lead anywhere, and a FIFO would block.
                if stat.S_ISREG(status.st_mode):
                    yield {
                        "name": f"{prefix}/{name}",
                        "path": os.fsencode(path).hex(),
                        "size": status.st_size,
                        "modified": round(status.st_mtime, 3),
                    }


def _send_logs_with_secrets(logs: list[Json], output: Output) -> None:
    allowance = _SECRET_SOURCE_BYTES
    for log, length in logs_with_secrets(logs):
        if allowance > 0:
            with suppress(OSError), open(bytes.fromhex(log["path"]), "rb") as file:
                head = file.read(length)
                allowance -= len(head)
                output.learn(head.decode(errors="replace"))
