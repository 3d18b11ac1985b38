"""Run the probe on this host: in a subprocess, or in a thread for the steps that only read files."""

import sys
import threading
from collections.abc import Generator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from raydoctor.collect.logs.in_memory import FAST_TOOLS
from raydoctor.collect.transports.command import CommandTransport
from raydoctor.collect.transports.stream import PYTHON_ARGUMENTS
from raydoctor.collect.transports.threads import frames_of
from raydoctor.probe.protocol import Json, WireFrame
from raydoctor.probe.steps import listing, logs


class LocalTransport(CommandTransport):
    is_local = True

    def __init__(self) -> None:
        # The probe starts without site-packages. Where there is no /proc, it imports psutil from this folder.
        psutil = find_spec("psutil")
        folder = [str(Path(psutil.origin).parents[1])] if psutil and psutil.origin else []
        super().__init__("local", [sys.executable, *PYTHON_ARGUMENTS, *folder])
        self._stopped = threading.Event()

    def ask(self, request: Json, seconds: float) -> Generator[WireFrame, None, None]:
        if request["step"] == "logs":
            return frames_of(partial(logs.run, request, tools=FAST_TOOLS), seconds, self._stopped)
        if request["step"] == "listing":
            return frames_of(partial(listing.run, request), seconds, self._stopped)
        return super().ask(request, seconds)

    def close(self) -> None:
        self._stopped.set()
        super().close()
