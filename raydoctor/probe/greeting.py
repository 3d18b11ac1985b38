"""Whether the GCS answers. Ray's own clients block for minutes on a dead one, and need Ray to be installed.

So this makes one gRPC call by hand. A greeting alone would not do: gRPC's threads answer it even when the
GCS's main loop is stuck.
"""

from __future__ import annotations

import socket
import struct
import time
from typing import IO

from .sources import SourceError, TimedOut

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _GO_AWAY = 0, 1, 3, 4, 7
_END_STREAM, _END_HEADERS, _ACKNOWLEDGE = 1, 4, 1
_EMPTY_MESSAGE = bytes(5)
# The main loop serves it, and it needs neither the cluster's id nor any work.
_METHOD = "/ray.rpc.NodeInfoGcsService/GetClusterId"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def check_alive(address: str, seconds: float, token: str | None = None) -> None:
    """Raises `SourceError` unless the GCS answers. A refusal is an answer too."""
    deadline, greeted = time.monotonic() + seconds, False
    try:
        with socket.create_connection(split_address(address), seconds) as peer, peer.makefile("rb") as stream:
            peer.sendall(_PREFACE + _frame(_SETTINGS, 0, 0))
            # A GCS that speaks TLS hangs up on plain text, and so is never sent the token.
            if _next_frame(stream) != _SETTINGS:
                return
            greeted = True
            peer.sendall(_frame(_SETTINGS, _ACKNOWLEDGE, 0) + _call(address, token))
            kind: int | None = _SETTINGS
            while kind not in (_HEADERS, _RESET, _GO_AWAY, None):
                peer.settimeout(max(deadline - time.monotonic(), 0.001))
                kind = _next_frame(stream)
    except socket.timeout:
        how = "takes connections, but did not answer a request" if greeted else "did not answer"
        raise TimedOut(f"the GCS at {address} {how} in {seconds:.0f} s") from None
    except (ConnectionResetError, BrokenPipeError):
        return
    except OSError as error:
        raise SourceError(f"the GCS at {address} cannot be reached: {error.strerror or error}") from error


def _call(address: str, token: str | None) -> bytes:
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": _METHOD,
        ":authority": address,
        "content-type": "application/grpc",
        "te": "trailers",
        **({"authorization": f"Bearer {token}"} if token else {}),
    }
    block = b"".join(b"\0" + _literal(name) + _literal(value) for name, value in headers.items())
    return _frame(_HEADERS, _END_HEADERS, 1, block) + _frame(_DATA, _END_STREAM, 1, _EMPTY_MESSAGE)


def _literal(text: str) -> bytes:
    """An HPACK string: its length, seven bits at a time, and its bytes."""
    data = text.encode()
    if len(data) < 127:
        return bytes([len(data)]) + data
    length, rest = [127], len(data) - 127
    while rest >= 128:
        length.append(rest % 128 + 128)
        rest //= 128
    return bytes([*length, rest]) + data


def _frame(kind: int, flags: int, stream_id: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBBI", len(payload), kind, flags, stream_id)[1:] + payload


def _next_frame(stream: IO[bytes]) -> int | None:
    """Its kind; None if the peer hung up or does not speak HTTP/2."""
    header = stream.read(9)
    if len(header) < 9 or header[0]:
        return None
    stream.read(int.from_bytes(header[:3], "big"))
    return header[3]
