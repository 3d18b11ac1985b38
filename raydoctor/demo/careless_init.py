"""Stands in for a container's PID 1: it adopts orphans and never reaps them.

It runs the commands given as JSON, one after the other, and when its standard input closes it ends all of
its descendants and nothing else.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

_SET_NAME, _SET_CHILD_SUBREAPER = 15, 36


def main() -> None:
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(_SET_NAME, b"careless-init", 0, 0, 0)
    threading.Thread(target=_run_all, args=(json.loads(sys.argv[1]),), daemon=True).start()
    try:
        sys.stdin.read()
    finally:
        _end_descendants()


def _run_all(commands: list[list[str]]) -> None:
    for command in commands:
        if subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
            break
    print("FAILED", flush=True)


def _end_descendants() -> None:
    """Each child's own children are adopted as it dies, so this ends with none left."""
    while children := [child.pid for child in psutil.Process().children()]:
        for pid in children:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
