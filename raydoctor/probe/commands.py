"""Child processes: each has a deadline, and none outlives the probe."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from typing import IO, Any, Iterator, Mapping, Sequence

from .operating_system.system import own_uid
from .sources import SourceError, TimedOut

# This must be less than the one second that the collector gives a probe to stop.
_START_SECONDS = 0.5

_running: set[subprocess.Popen[bytes]] = set()
# The threads that are starting a child. With a lock, one program on a dead mount would block all others.
_starting: set[int] = set()
_ending = threading.Event()


@contextmanager
def _child(argv: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
    _starting.add(threading.get_ident())
    try:
        if _ending.is_set():
            raise SourceError("the collection was stopped")
        # Run in the root folder, so that `python -c` imports nothing from the user's folder.
        child = subprocess.Popen(argv, cwd="/", **options)
        _running.add(child)
    except OSError as error:
        raise SourceError(f"cannot run {argv[0]}: {error.strerror}") from error
    finally:
        _starting.discard(threading.get_ident())
    try:
        yield child
    finally:
        _end(child)
        _running.discard(child)


def capture(argv: Sequence[str], seconds: float, **options: Any) -> subprocess.CompletedProcess[bytes]:
    """Run a command, whatever its exit status. Raises `SourceError` if it cannot start or is too slow."""
    with _child(argv, stderr=subprocess.PIPE, **options) as child:
        try:
            output, errors = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"no answer in {seconds:.0f} s") from None
    return subprocess.CompletedProcess(argv, child.returncode, output or b"", errors)


def run(argv: Sequence[str], seconds: float, env: Mapping[str, str] | None = None, **options: Any) -> str:
    """Return a command's output. If it fails, raise `SourceError` with the last lines that it printed."""
    result = capture(argv, seconds, env=env, **options)
    if result.returncode:
        message = last_words(result.stderr or result.stdout)
        raise SourceError(message or f"{argv[0]} ended with status {result.returncode}")
    return result.stdout.decode(errors="replace")


@contextmanager
def stream(
    argv: Sequence[str], seconds: float, env: Mapping[str, str] | None = None, **options: Any
) -> Iterator[IO[bytes]]:
    """Yield a command's output as a stream. At the deadline the command is killed, and the stream ends."""
    options.setdefault("stderr", subprocess.DEVNULL)
    with _child(argv, env=env, **options) as child:
        assert child.stdout
        timer = threading.Timer(seconds, child.kill)
        timer.daemon = True
        timer.start()
        try:
            with child.stdout:
                yield child.stdout
        finally:
            timer.cancel()


def last_words(output: bytes) -> str:
    """Return the last three lines of a failed command's output, as one line for a message."""
    lines = output.decode(errors="replace").split("Stack backtrace:")[0].splitlines()
    return " ".join([line.strip() for line in lines if line.strip()][-3:])[-500:]


def end_all() -> None:
    """Kill every child and prevent new ones. Call this before the probe exits."""
    _ending.set()
    deadline = time.monotonic() + _START_SECONDS
    while _starting and time.monotonic() < deadline:
        time.sleep(0.005)
    for child in list(_running):
        _end(child)


def _end(child: subprocess.Popen[bytes]) -> None:
    # Wait for it, or it stays a zombie under a PID 1 that never reaps.
    with suppress(OSError, subprocess.TimeoutExpired):
        child.kill()
        child.wait(1)


def as_user(uid: int, gid: int) -> dict[str, Any]:
    """Return the `Popen` options that run a program as the cluster's owner.

    Anyone can start a process that looks like a raylet, so the interpreter that it names must never
    run with more rights than its owner has.
    """
    if uid in (0, own_uid()):
        return {}
    if own_uid() != 0:
        raise SourceError(f"the cluster belongs to uid {uid}: run raydoctor as that user or as root")

    def drop_privileges() -> None:
        os.setgroups([])
        os.setgid(gid)
        os.setuid(uid)

    return {"preexec_fn": drop_privileges}
