"""Answer one request. Its "step" names the module that does the work."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Callable

from .commands import end_all
from .protocol import Json, Output, WireFrame, frame_writer

_HEARTBEAT_SECONDS = 2
_OVERTIME_SECONDS = 10


def serve(request: Json) -> None:
    """Answer on standard output, and stop as soon as the collector closes standard input."""
    signal.signal(signal.SIGTERM, _stop)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, _stop)
    send = frame_writer(sys.stdout.buffer, request.get("compress", False))
    threading.Thread(target=_stop_when_abandoned, daemon=True).start()
    threading.Thread(target=_send_heartbeats, args=(send,), daemon=True).start()
    # When the network is cut, nothing tells us that the collector has gone.
    threading.Thread(
        target=_stop_after, args=(1.2 * request["seconds"] + _OVERTIME_SECONDS,), daemon=True
    ).start()
    try:
        importlib.import_module(f"{__package__}.steps.{request['step']}").run(request, Output(send))
    finally:
        end_all()
    send(WireFrame("done", {}))
    # A source that missed its deadline may still hold a thread.
    os._exit(0)


def _send_heartbeats(send: Callable[[WireFrame], None]) -> None:
    """Send heartbeats, so that the collector can tell a slow step from a lost host."""
    with suppress(OSError):
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            send(WireFrame("alive", {}))
    _stop()


def _stop_when_abandoned() -> None:
    with suppress(OSError):
        while os.read(0, 4096):
            pass
    _stop()


def _stop_after(seconds: float) -> None:
    time.sleep(seconds)
    _stop()


def _stop(*_: object) -> None:
    end_all()
    os._exit(1)
