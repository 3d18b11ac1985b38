"""Sources: the ports that Ray uses on each node, and whether this host can connect to those of the others."""

from __future__ import annotations

import socket
from concurrent.futures import ThreadPoolExecutor

from ..context import Context
from ..protocol import Json
from ..sources import NotApplicable

_SECONDS, _AT_ONCE = 4, 128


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
        return {**port, "error": error.strerror or f"No answer in {_SECONDS} s", "refused": refused}
    return port
