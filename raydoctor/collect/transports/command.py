"""Run the probe through any command that starts a Python and connects our pipes to it."""

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import raydoctor.probe
from raydoctor.collect.transports.base import TransportError
from raydoctor.probe.commands import last_words
from raydoctor.probe.protocol import Frame, Json, read_frames

# The probe's sources and the request arrive on standard input, so nothing is installed or left on the node.
LOADER = (
    "import json,sys;m=json.loads(sys.stdin.buffer.readline());s=m[0];g={};"
    "exec(s[m[1]],g);g[m[2]](s).serve(m[3])"
)
PYTHON_ARGUMENTS = ("-I", "-S", "-c", LOADER)
_GRACE_SECONDS = 2


@cache
def probe_sources() -> dict[str, str]:
    folder = Path(raydoctor.probe.__file__).parent
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.py"))}


class CommandTransport:
    """`argv` must end up running a Python 3.8 or later with `PYTHON_ARGUMENTS`."""

    def __init__(self, via: str, argv: Sequence[str]) -> None:
        self.via = via
        self._argv = argv
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def ask(self, request: Json, seconds: float) -> Generator[Frame, None, None]:
        message = json.dumps([probe_sources(), "bootstrap", "load", request]).encode() + b"\n"
        with tempfile.TemporaryFile() as errors:
            child = self._start(errors.fileno())
            assert child.stdin
            assert child.stdout
            late = threading.Event()

            def give_up() -> None:
                late.set()
                _end(child)

            timer = threading.Timer(seconds, give_up)
            timer.daemon = True
            timer.start()
            try:
                with suppress(OSError, ValueError):
                    child.stdin.write(message)
                    child.stdin.flush()
                yield from read_frames(child.stdout)
            except EOFError:
                _end(child)
                errors.seek(0)
                said = last_words(errors.read()) or f"the probe ended with status {child.returncode}"
                raise TransportError(f"no answer in {seconds:.0f} s" if late.is_set() else said) from None
            finally:
                timer.cancel()
                _end(child)
                child.stdout.close()
                self._running.discard(child)

    def close(self) -> None:
        self._closed = True
        for child in list(self._running):
            _end(child)

    def _start(self, errors: int) -> subprocess.Popen[bytes]:
        if self._closed:
            raise TransportError("collection was stopped")
        try:
            # A session of its own keeps Ctrl-C away from it, so that it is ended in order from here.
            child = subprocess.Popen(
                self._argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise TransportError(f"cannot run {self._argv[0]}: {error.strerror}") from error
        self._running.add(child)
        return child


def _end(child: subprocess.Popen[bytes]) -> None:
    """Closing its input tells the probe to end its own children and stop; force comes after."""
    assert child.stdin
    closer = threading.Thread(target=_close_input, args=(child,), daemon=True)
    closer.start()
    try:
        child.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)


def _close_input(child: subprocess.Popen[bytes]) -> None:
    # This blocks while another thread is stuck writing to a command that reads nothing.
    assert child.stdin
    with suppress(OSError, ValueError):
        child.stdin.close()
