"""Sources: the ports that Ray uses on each node, and whether this host can connect to those of the others."""

from __future__ import annotations

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..context import Context
from ..protocol import Json
from ..sources import NotApplicable

_SECONDS, _AT_ONCE = 4, 128
# Linux's options that queue the ICMP errors of a socket. Python has no names for them.
_RECEIVE_ERRORS = {socket.AF_INET: (0, 11), socket.AF_INET6: (41, 25)}


def list_ports(context: Context) -> None:
    context.output.info(ports=context.ask_gcs("ports"))


def read(context: Context) -> None:
    """Try the request's "ports". They are known only once the hosts have been surveyed."""
    if "ports" not in context.request:
        raise NotApplicable
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        context.output.json("ports.json", list(pool.map(_connect, context.request["ports"])))


def _connect(port: Json) -> Json:
    try:
        socket.create_connection((port["address"], port["port"]), _SECONDS).close()
    except OSError as error:
        refused = isinstance(error, ConnectionRefusedError)
        if refused and _is_rejected(port["address"], port["port"]):
            return {**port, "error": "Rejected by a firewall"}
        return {**port, "error": error.strerror or f"No answer in {_SECONDS} s", "refused": refused}
    return port


def _is_rejected(address: str, port: int) -> bool:
    """A firewall refuses with an ICMP error, and an unused port with a reset. `connect` shows both alike."""
    if sys.platform == "linux":
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with suppress(OSError), socket.socket(family) as attempt:
            attempt.setsockopt(*_RECEIVE_ERRORS[family], 1)
            attempt.settimeout(_SECONDS)
            attempt.connect_ex((address, port))
            attempt.setblocking(False)
            attempt.recvmsg(1, 0, socket.MSG_ERRQUEUE)
            return True
    return False
