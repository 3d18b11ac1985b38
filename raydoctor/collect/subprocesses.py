"""Start, run and stop the programs that a collection uses on this host, such as ssh, kubectl and srun."""

import shlex
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from raydoctor.bundle.masked_log import get_logger
from raydoctor.collect.transports.base import STOPPED, TransportError
from raydoctor.probe.commands import last_words

_REAP_SECONDS = 1

logger = get_logger(__name__)


class CommandError(TransportError):
    """A program could not start, failed or timed out. `stderr` is all that it wrote there."""

    def __init__(self, message: str, stderr: bytes = b"") -> None:
        super().__init__(message)
        self.stderr = stderr


def start(argv: Sequence[str], **options: Any) -> subprocess.Popen[Any]:
    """Start a program in its own session, so that Ctrl-C reaches only raydoctor, which then calls `stop`."""
    try:
        return subprocess.Popen(argv, **{"start_new_session": True, **options})
    except OSError as error:
        raise CommandError(f"cannot run {argv[0]}: {error.strerror}") from error


def stop(child: subprocess.Popen[Any], grace: float = 0) -> None:
    """Wait up to `grace` seconds for the program to exit, then kill it and its descendants."""
    with suppress(subprocess.TimeoutExpired):
        child.wait(grace)
        return
    import psutil

    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(child.pid).children(recursive=True)
    child.kill()
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_REAP_SECONDS)


class Runner:
    """Runs short commands from any thread. `close` kills those that are running and refuses new ones."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def run(self, argv: Sequence[str], seconds: float, **options: Any) -> bytes:
        """Return the command's standard output, or raise `CommandError`."""
        if self._closed or seconds <= 0:
            raise CommandError(STOPPED if self._closed else "no time was left; a longer --timeout may help")
        started, pipe = time.monotonic(), subprocess.PIPE
        child: subprocess.Popen[bytes] = start(
            argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, **options
        )
        self._running.add(child)
        try:
            output, errors = child.communicate(timeout=0 if self._closed else seconds)
        except subprocess.TimeoutExpired:
            raise CommandError(f"{argv[0]} got no answer in {seconds:.0f} s") from None
        finally:
            stop(child)
            self._running.discard(child)
            for stream in filter(None, (child.stdout, child.stderr)):
                stream.close()
            logger.debug(
                "%s: status %s in %.2f s", shlex.join(argv), child.returncode, time.monotonic() - started
            )
        if child.returncode:
            reason = last_words(errors) or f"{argv[0]} exited with status {child.returncode}"
            raise CommandError(STOPPED if self._closed else reason, errors)
        return output

    def close(self) -> None:
        self._closed = True
        for child in list(self._running):
            stop(child)
