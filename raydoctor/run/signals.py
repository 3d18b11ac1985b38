"""Make sure that the command gets each signal exactly once, and end as the command ended."""

import os
import resource
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

FORWARDED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGWINCH}
STOPPING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
# raydoctor's own faults and writes raise these too, so they are blocked except while it waits.
_ALSO_OWN = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGPIPE, signal.SIGTTOU}
_IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}
_WITNESS = 'trap exit "$@"; while read line; do echo; done; kill -KILL "$0"'
# Slurm and `ray job stop` signal a job's processes one after another.
_SPREAD_SECONDS = 0.05


class Inbox:
    """Queues the signals that this process receives, so that the main loop can handle them in order."""

    def __init__(self) -> None:
        # Python writes each signal's number to this pipe, whichever thread the signal interrupts.
        self._reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (*FORWARDED, signal.SIGWINCH, signal.SIGCHLD):
            # What `nohup` or `&` ignores must stay ignored, so that the command inherits it.
            if number in {signal.SIGCHLD, *_IGNORED_BY_PYTHON} or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)

    def take(self, seconds: float) -> list[int]:
        """Wait up to `seconds` for a signal, and return all that have arrived."""
        with _unblocked():
            has_signals = select.select([self._reader], [], [], seconds)[0]
        return list(os.read(self._reader, 1 << 16)) if has_signals else []


@contextmanager
def _unblocked() -> Iterator[None]:
    if signal.SIGPIPE in signal.sigpending():
        # It came from a write of raydoctor's own.
        signal.sigwait({signal.SIGPIPE})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ALSO_OWN)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, _ALSO_OWN)


class Forwarder:
    """Passes on the signals that were sent to raydoctor alone.

    The command shares raydoctor's process group, so it has already got those that a terminal, `timeout` or
    Slurm sent to the whole group. A second SIGINT or SIGTERM would interrupt its clean-up. To tell the two
    cases apart, an idle shell in the same group acts as a witness: a signal to the group ends it too.
    The shell also kills the command if raydoctor is killed with SIGKILL, which cannot be passed on.
    """

    def __init__(self, command: subprocess.Popen[bytes]) -> None:
        self._command = command
        self._witness = self._start_witness()

    def forward(self, numbers: list[int]) -> None:
        time.sleep(_SPREAD_SECONDS)
        if self._witness and not self._answers(self._witness):
            self.close()
            self._witness = self._start_witness()
            # `timeout` starts a group of its own. Without raydoctor, it would have led the signalled one.
            if os.getpgrp() == os.getpid() and os.getpgid(self._command.pid) == self._command.pid:
                for number in numbers:
                    os.killpg(self._command.pid, number)
        else:
            for number in numbers:
                self._command.send_signal(number)

    def close(self) -> None:
        if self._witness:
            self._witness.kill()
            self._witness.communicate()

    def _start_witness(self) -> subprocess.Popen[bytes] | None:
        argv = ["/bin/sh", "-c", _WITNESS, *(str(int(number)) for number in (self._command.pid, *FORWARDED))]
        with suppress(OSError), _unblocked():
            pipe = subprocess.PIPE
            return subprocess.Popen(
                argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env={}
            )
        return None

    @staticmethod
    def _answers(witness: subprocess.Popen[bytes]) -> bool:
        assert witness.stdin is not None
        assert witness.stdout is not None
        with suppress(OSError):
            witness.stdin.write(b"\n")
            return bool(witness.stdout.read(1))
        return False


def stop_until_continued(number: int) -> None:
    """Stop as the command did, so that the shell sees its job stop."""
    handler = signal.signal(number, signal.SIG_DFL)
    with _unblocked():
        signal.raise_signal(number)
    signal.signal(number, handler)


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def exit_like(returncode: int) -> NoReturn:
    """End this process with the command's exit status, or by the signal that killed the command."""
    if returncode < 0:
        # A core dump of raydoctor would overwrite the command's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-returncode, signal.SIG_DFL)
        with _unblocked():
            os.kill(os.getpid(), -returncode)
    # A container's PID 1 cannot be killed by its own signal, so it exits as a shell would.
    os._exit(returncode if returncode >= 0 else 128 - returncode)
