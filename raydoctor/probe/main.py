"""Answer one request. Its "step" names the module that does the work."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import threading

from .commands import end_all
from .protocol import Frame, Json, Output, frame_writer


def answer(request: Json, output: Output) -> None:
    try:
        importlib.import_module(f"{__package__}.{request['step']}").run(request, output)
    finally:
        end_all()


def serve(request: Json) -> None:
    """Answer on standard output, and stop as soon as the collector closes standard input."""
    signal.signal(signal.SIGTERM, _stop)
    signal.signal(signal.SIGHUP, _stop)
    threading.Thread(target=_stop_when_abandoned, daemon=True).start()
    send = frame_writer(sys.stdout.buffer)
    answer(request, Output(send))
    send(Frame("done", {}))
    # A source that missed its deadline may still hold a thread.
    os._exit(0)


def _stop_when_abandoned() -> None:
    while os.read(0, 4096):
        pass
    _stop()


def _stop(*_: object) -> None:
    end_all()
    os._exit(1)
