"""Write the bundle in a subprocess, where no crash or hang of raydoctor's can affect the command."""

import os
import pickle
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from raydoctor.api.options import CollectOptions
from raydoctor.bundle.masked_log import get_logger
from raydoctor.errors import RaydoctorError, WriteError
from raydoctor.facts.runs.command_record import CommandRecord
from raydoctor.run.output import say
from raydoctor.run.signals import signal_name

if TYPE_CHECKING:
    from raydoctor.run.sessions import ProcessTree

# The path is passed on because `-c` would let a module in the working directory shadow one of raydoctor's.
_START = "import sys; sys.path[:] = sys.argv[1:]; from raydoctor.run.saving import main; main()"
# Time for the diagnosis and the zip, after the collection's own timeout.
_EXTRA_SECONDS = 120


@dataclass(frozen=True)
class SaveRequest:
    options: CollectOptions
    record: CommandRecord
    output: bytes
    processes: "ProcessTree"
    verbose: bool


class Saver:
    """Saves the last request that it was sent, once `start` is called or the supervisor has been killed."""

    def __init__(self, request: SaveRequest) -> None:
        self._deadline = time.monotonic() + request.options.timeout + _EXTRA_SECONDS
        # In its own session, a signal for the command's process group does not reach it.
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        self.send(request)

    def send(self, request: SaveRequest) -> None:
        with suppress(BrokenPipeError):
            pickle.dump(request, self._pipe)
            self._pipe.flush()

    def start(self) -> None:
        with suppress(BrokenPipeError):
            self._pipe.close()

    def is_running(self) -> bool:
        """Also say why there is no bundle, if the subprocess hangs or has just crashed."""
        if self._process.returncode is None:
            if (status := self._process.poll()) is None and time.monotonic() > self._deadline:
                say("could not write a bundle: it took too long.")
                self.cancel()
            elif status and status < 0:
                say(f"could not write a bundle: the collection was killed by {signal_name(-status)}.")
        return self._process.returncode is None

    def cancel(self) -> None:
        self._process.kill()
        self._process.wait()


def main() -> None:
    # Slurm signals every process of a job. The supervisor decides whether this one goes on.
    for number in signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(number, lambda *_: None)
    try:
        request = pickle.load(sys.stdin.buffer)
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                request = pickle.load(sys.stdin.buffer)
        _save(request)
    except Exception as error:
        get_logger(__name__).debug("saving failed", exc_info=True)
        # Only raydoctor's own errors are known to be masked.
        cause = (
            error if isinstance(error, RaydoctorError) else f"{type(error).__name__}; --verbose shows more."
        )
        say(f"could not write a bundle: {cause}")
        sys.exit(1)


def _save(request: SaveRequest) -> None:
    from raydoctor.api.verbose import log_to_stderr
    from raydoctor.report.markdown import render_markdown
    from raydoctor.report.safe_text import one_line, printable
    from raydoctor.run.commands import collect_command

    if request.verbose:
        log_to_stderr(request.record.argv)
    try:
        written = collect_command(request.options, request.record, request.output, request.processes)
    except WriteError as error:
        say(f"{error} This bundle goes to a temporary folder.")
        options = replace(request.options, output=tempfile.mkdtemp(prefix="raydoctor-"))
        written = collect_command(options, request.record, request.output, request.processes)
    assert written.report
    say(one_line(written.report.verdict))
    for note in written.notes:
        for line in note.splitlines():
            say(printable(line))
    say(f"`raydoctor analyze {shlex.quote(str(written.path))}` shows the evidence and what to do.")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(summary, "a", encoding="utf-8", errors="replace") as file:
                file.write(f"\n{render_markdown(written.report)}\n")
        except OSError as error:
            say(f"cannot write GITHUB_STEP_SUMMARY: {error.strerror}.")
