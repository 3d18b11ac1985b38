"""Run the command, and decide when to write a bundle: on a failure, on SIGTERM or on a stall."""

import errno
import logging
import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from raydoctor import phrases
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.masked_log import get_logger
from raydoctor.facts.runs.command_record import CommandRecord
from raydoctor.run.output import Transcript, open_relays, say
from raydoctor.run.saving import Saver, SaveRequest
from raydoctor.run.sessions import ProcessTree
from raydoctor.run.signals import FORWARDED, STOPPING, Forwarder, Inbox, signal_name, stop_until_continued

_log = get_logger(__name__)

_TICK = 0.25
# A scan reads every process of the host, so scans become rarer as the command ages.
_SLOWEST_SCAN = 2
# Slurm and Kubernetes send SIGKILL 30 s after SIGTERM. The command gets the first 4 s to end by itself,
# and collecting stops after 20 s, to leave time for the diagnosis and the zip.
_TERM_WAIT, _TERM_DEADLINE, _TERM_SAMPLE = 4, 20, 0.5
# Slurm signals children before their parents, so the command can end before raydoctor gets SIGTERM.
_TERM_LAG = 2
# A command that ends this soon after Ctrl-C was stopped on purpose, whatever its exit status.
_INTERRUPT_WINDOW = 30
_ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_NOT_FAILURES = (0, -signal.SIGINT, 128 + signal.SIGINT, -signal.SIGPIPE, 128 + signal.SIGPIPE)


def run_command(argv: Sequence[str], options: CollectOptions, stall: float | None) -> int:
    """Run the command to its end and return its `returncode`. This takes over the process's signals."""
    for descriptor in (0, 1, 2):
        # A pipe must not take the number of a closed standard stream.
        if not os.path.exists(f"/dev/fd/{descriptor}"):
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    try:
        supervisor = _Supervisor(list(argv), options, stall)
    except OSError as error:
        say(f"cannot run {argv[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126
    return supervisor.run()


class _Supervisor:
    def __init__(self, argv: list[str], options: CollectOptions, stall: float | None) -> None:
        self._argv, self._options, self._stall = argv, options, stall
        self._inbox, self._transcript = Inbox(), Transcript()
        (self._relays, streams), started = open_relays(self._transcript), time.time()
        self._command = _start(argv, *streams)
        self._forwarder = Forwarder(self._command)
        self._processes = ProcessTree(self._command.pid, started, {self._command.pid})
        self._next_scan = started + _TICK
        self._ended: float | None = None
        # When each signal last arrived; for SIGTERM, when it first did.
        self._received: dict[int, float] = {}
        # The signal that has asked the job to stop, until SIGCONT.
        self._stop_signal: int | None = None
        self._saver: Saver | None = None
        # Waits from SIGTERM on, in case SIGKILL comes early. `ray job stop` sends it after 3 s.
        self._standby: Saver | None = None
        # SIGTERM is the reason for the command's end.
        self._terminated = False
        self._saved_for_sigterm = False

    def run(self) -> int:
        for relay in self._relays:
            relay.start()
        while self._command.poll() is None:
            with _never_fatal():
                self._handle_signals(_TICK)
                self._watch()
        with _never_fatal():
            self._forwarder.close()
            self._handle_signals(0)
        self._ended = time.time()
        with _never_fatal():
            self._finish()
        if self._standby:
            self._standby.cancel()
        return self._command.returncode

    def _handle_signals(self, seconds: float) -> list[int]:
        numbers = self._inbox.take(seconds)
        for number in numbers:
            if number != signal.SIGTERM or number not in self._received:
                self._received[number] = time.monotonic()
            if number in STOPPING or number == signal.SIGCONT:
                self._stop_signal = number if number in STOPPING else None
        if signal.SIGTERM in numbers and time.time() < (self._ended or math.inf) + _TERM_LAG:
            self._terminated = True
        if self._command.poll() is None:
            if forwarded := [number for number in numbers if number in FORWARDED]:
                self._forwarder.forward(forwarded)
            if signal.SIGWINCH in numbers:
                for relay in self._relays:
                    relay.copy_window_size()
                self._command.send_signal(signal.SIGWINCH)
        if (stop := self._stop_signal) and self._has_stopped():
            self._stop_signal = None
            stop_until_continued(stop)
        return numbers

    def _has_stopped(self) -> bool:
        """A command that catches SIGTSTP may stop later, or never."""
        has_ended = self._command.poll() is not None
        return has_ended or psutil.Process(self._command.pid).status() == psutil.STATUS_STOPPED

    def _watch(self) -> None:
        if self._command.poll() is not None:
            return
        if (now := time.time()) >= self._next_scan:
            self._next_scan = now + min(_TICK + (now - self._processes.started) / 60, _SLOWEST_SCAN)
            self._processes.update()
        silence = time.monotonic() - self._transcript.last_output
        if self._saved_for_sigterm:
            return
        if signal.SIGTERM in self._received:
            if self._since(signal.SIGTERM) > _TERM_WAIT:
                self._save("received SIGTERM")
            elif self._standby:
                self._standby.send(self._request())
            else:
                self._standby = Saver(self._request())
        elif self._stall and silence >= self._stall:
            self._stall = None
            self._save(f"has printed nothing for {phrases.duration(silence)}; it keeps running", silence)

    def _finish(self) -> None:
        for relay in self._relays:
            relay.stop()
        # A reader that has stopped reading holds the output up, but must not make raydoctor unkillable.
        while not all(relay.is_done(_TICK) for relay in self._relays):
            if set(self._handle_signals(0)) & _ENDING or self._terminated:
                break
        if self._since(signal.SIGINT) < _INTERRUPT_WINDOW and signal.SIGTERM not in self._received:
            if self._saver:
                self._saver.cancel()
            return
        failed = self._terminated or self._command.returncode not in _NOT_FAILURES
        if not self._wait_for_saver() or not failed or self._saved_for_sigterm:
            return
        self._save("received SIGTERM" if self._terminated else "failed")
        if self._wait_for_saver() and signal.SIGTERM in self._received and not self._saved_for_sigterm:
            self._save("failed, and SIGTERM leaves little time")
            self._wait_for_saver()

    def _wait_for_saver(self) -> bool:
        """Return False on Ctrl-C. SIGTERM cancels a collection that could outlast the grace period."""
        while self._saver and self._saver.is_running():
            interrupted = signal.SIGINT in self._handle_signals(_TICK)
            if interrupted or (signal.SIGTERM in self._received and not self._saved_for_sigterm):
                self._saver.cancel()
                return not interrupted
        return True

    def _save(self, event: str, silence: float | None = None) -> None:
        self._saved_for_sigterm = signal.SIGTERM in self._received
        if self._saver:
            self._saver.cancel()
        say(f"the command {event}. Collecting a bundle...")
        self._saver = Saver(self._request(silence))
        if self._standby:
            self._standby.cancel()
        self._saver.start()

    def _request(self, silence: float | None = None) -> SaveRequest:
        options, code = self._options, self._command.returncode
        if signal.SIGTERM in self._received:
            seconds = max(_TERM_DEADLINE - self._since(signal.SIGTERM), _TERM_WAIT)
            options = replace(options, timeout=seconds, sample=_TERM_SAMPLE)
        record = CommandRecord(
            argv=self._argv,
            started=self._processes.started,
            ended=self._ended,
            exit_code=None if code is None or code < 0 else code,
            signal=signal_name(-code) if code and code < 0 else None,
            terminated=self._terminated,
            silent_seconds=silence,
        )
        verbose = _log.isEnabledFor(logging.DEBUG)
        return SaveRequest(options, record, self._transcript.content(), self._processes, verbose)

    def _since(self, number: int) -> float:
        """Return the seconds since the signal arrived, or infinity if it has not."""
        return time.monotonic() - self._received.get(number, -math.inf)


def _start(argv: list[str], stdout: int | None, stderr: int | None) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(argv, stdout=stdout, stderr=stderr, close_fds=False, env=_environment())
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # A shell runs a script that has no "#!" line, so this must too.
        return _start(["/bin/sh", "-c", '"$@"', "sh", *argv], stdout, stderr)


def _environment() -> dict[str, str]:
    """Undo the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environ)
    with suppress(psutil.Error):
        if "LC_CTYPE" in environment and "LC_CTYPE" not in psutil.Process().environ():
            del environment["LC_CTYPE"]
    return environment


@contextmanager
def _never_fatal() -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.debug("ignored an error while watching the command", exc_info=True)
