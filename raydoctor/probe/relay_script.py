"""A Ray driver that runs the probe on other nodes as tasks, and relays its input and output.

Standard input is a socket. Its first message holds this script, and the second the settings. Each later
message carries two descriptors: a connection on which this script acts as the probe's loader, and a file
for error messages.
"""

from __future__ import annotations

import array
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any, Iterator

# Under 100 kB, Ray passes a value inside its own message, and never through the object store.
_PIECE = 90_000
_PIECES_AHEAD = 16
_SHUTDOWN_SECONDS = 3


def raydoctor_clock() -> float:
    return time.time()


def raydoctor_probe(arguments: list[str], *packed_request: bytes) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as errors:
        pipe = subprocess.PIPE
        probe: Any = subprocess.Popen([sys.executable, *arguments], stdin=pipe, stdout=pipe, stderr=errors)
        # Leaving the block closes the probe's input, which ends it, and then reaps it.
        with probe:
            probe.stdout.readline()
            probe.stdin.write(zlib.decompress(b"".join(packed_request)))
            probe.stdin.flush()
            while piece := probe.stdout.read1(_PIECE):
                yield piece
        if probe.returncode:
            errors.seek(0)
            raise RuntimeError(errors.read().decode(errors="replace") or "the probe was stopped")


class TaskRelay:
    def __init__(self, settings: dict[str, Any]) -> None:
        import ray

        self._ray, self._arguments = ray, settings["arguments"]
        ray.init(
            address=settings["address"],
            namespace="raydoctor",
            log_to_driver=False,
            logging_level="error",
            _node_ip_address=settings["node_address"],
        )
        options = {"num_cpus": 0, "max_retries": 0}
        self._clock = ray.remote(**options)(raydoctor_clock)
        self._probe = ray.remote(
            **options, num_returns="streaming", _generator_backpressure_num_objects=_PIECES_AHEAD
        )(raydoctor_probe)

    def serve(self, node_id: str, connection: socket.socket, lines: IO[bytes]) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        there = {"scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}
        # A loader's first line only shows that it has started, so the time in it is not used.
        connection.sendall(b"raydoctor-time 0\n")
        line = lines.readline()
        while line == b"\n":
            now = self._ray.get(self._clock.options(**there).remote())
            connection.sendall(b"raydoctor-time %f\n" % now)
            line = lines.readline()
        if not line.endswith(b"\n"):
            return
        packed = zlib.compress(line)
        pieces = [packed[start : start + _PIECE] for start in range(0, len(packed), _PIECE)]
        replies = self._probe.options(**there).remote(self._arguments, *pieces)
        try:
            for reply in replies:
                connection.sendall(self._ray.get(reply))
        except OSError:
            self._ray.cancel(replies)


def _answer(relay: Future[TaskRelay], node_id: str, descriptors: array.array[int]) -> None:
    # In this order, the error is written before the connection closes.
    connection = socket.socket(fileno=descriptors[0])
    with connection, connection.makefile("rb") as lines, open(descriptors[1], "w") as errors:
        try:
            relay.result().serve(node_id, connection, lines)
        except Exception as error:
            errors.write(f"{type(error).__name__}: {getattr(error, 'cause', None) or error}")


def _listen(control: socket.socket, relay: Future[TaskRelay], finished: threading.Event) -> None:
    with suppress(OSError):
        while True:
            node_id, attached, _, _ = control.recvmsg(1024, socket.CMSG_SPACE(8))
            if not node_id:
                break
            descriptors = array.array("i", attached[0][2])
            threading.Thread(target=_answer, args=(relay, node_id.decode(), descriptors), daemon=True).start()
    finished.set()
    # Ray's start-up and shutdown can both block for minutes.
    time.sleep(_SHUTDOWN_SECONDS)
    os._exit(1)


def main() -> None:
    control, finished = socket.socket(fileno=0), threading.Event()
    settings = json.loads(control.recv(1 << 16))
    relay: Future[TaskRelay] = Future()
    threading.Thread(target=_listen, args=(control, relay, finished), daemon=True).start()
    try:
        relay.set_result(TaskRelay(settings))
    except Exception as error:
        relay.set_exception(error)
    with suppress(OSError):
        control.send(b"ready")
    finished.wait()
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()
    os._exit(0)


if __name__ == "__main__":
    main()
