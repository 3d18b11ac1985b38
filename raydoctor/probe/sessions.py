"""Find Ray's session folders."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import time

# How the path of a log starts, in a session that the command of `run` started before its last one.
EARLIER_LOGS = "previous-logs/session_"
_NAME = re.compile(r"session_(\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d)_\d+_\d+")


def temp_dirs() -> list[str]:
    """List the folders that may hold sessions. The first is where Ray would put a new one."""
    default = tempfile.gettempdir() if sys.platform == "win32" else "/tmp"
    # Ray follows TMPDIR by itself only on Linux.
    own = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    roots = filter(None, [os.environ.get("RAY_TMPDIR"), own, default, os.environ.get("TMPDIR")])
    return list(dict.fromkeys(os.path.join(root, "ray") for root in roots))


def is_session(path: str) -> bool:
    """Return True if the folder has a logs folder, or if this user may not look into it."""
    try:
        os.stat(os.path.join(path, "logs"))
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def sessions_in(temp_dir: str) -> list[str]:
    """List the session folders in one of Ray's temp folders, oldest first."""
    try:
        names = sorted(filter(_NAME.fullmatch, os.listdir(temp_dir)))
    except OSError:
        return []
    return list(filter(is_session, (os.path.realpath(os.path.join(temp_dir, name)) for name in names)))


def previous_logs(session_dir: str, running: list[str]) -> str | None:
    """Return the log folder of the last session that ended before this one."""
    temp_dir, name = os.path.split(session_dir)
    folders = {
        os.path.basename(path): f"{path}/logs" for path in sessions_in(temp_dir) if path not in running
    }
    # KubeRay's history collector moves older logs to prev-logs/<session>/<node id>/logs.
    moved = os.path.join(temp_dir, "prev-logs")
    for session in _listing(moved):
        for node in _listing(f"{moved}/{session}"):
            if not _listing(folders.get(session, "")):
                folders[session] = f"{moved}/{session}/{node}/logs"
    earlier = [session for session in folders if session < name]
    return folders[max(earlier)] if earlier else None


def start_time(session_dir: str) -> float | None:
    match = _NAME.fullmatch(os.path.basename(session_dir))
    return time.mktime(time.strptime(match[1], "%Y-%m-%d_%H-%M-%S")) if match else None


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
