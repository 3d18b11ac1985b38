"""Check that the GCS answers, with two gRPC calls over a minimal HTTP/2 client.

The probe has only the standard library, which has no HTTP/2. Ray's own client takes 90 MB and a second to
load, and blocks for minutes on a dead GCS. Connecting alone proves nothing, because gRPC's threads complete
the handshake even when the GCS's main loop is stuck.
"""

from __future__ import annotations

import re
import socket
import struct
import time

from ..sources import Partial, SourceError, TimedOut

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _GO_AWAY = 0, 1, 3, 4, 7
_END_STREAM, _END_HEADERS, _ACKNOWLEDGE = 1, 4, 1
_EMPTY_MESSAGE = bytes(5)
_GET_CLUSTER_ID = "/ray.rpc.NodeInfoGcsService/GetClusterId"
# The cluster id is field 2 of the reply, and 28 bytes long. Every other call must include it.
_CLUSTER_ID = re.compile(rb"\x12\x1c(.{28})", re.DOTALL)
_WANTS_TOKEN = b"InvalidAuthToken"
# Newer servers answer node queries on a separate thread. This cheap actor query tests the main loop.
_LIST_NO_ACTORS = "/ray.rpc.ActorInfoGcsService/ListNamedActors"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def check_alive(address: str, seconds: float, token: str | None = None) -> str | None:
    """Return the `RAY_AUTH_MODE` that the GCS accepted, if that can be told.

    Raises `Partial` if it accepts none, and another `SourceError` if it does not answer.
    """
    deadline, connected = time.monotonic() + seconds, False
    headers = {":authority": address, "content-type": "application/grpc", "te": "trailers"}
    try:
        with socket.create_connection(split_address(address), seconds) as peer:
            peer.sendall(_PREFACE + _frame(_SETTINGS, 0, 0))
            # A GCS that uses TLS closes a plain connection here, before the token is sent.
            if _next_frame(peer, deadline)[0] != _SETTINGS:
                return None
            connected = True
            peer.sendall(_frame(_SETTINGS, _ACKNOWLEDGE, 0))
            # A GCS without authentication refuses a call that has a token.
            reply = _call(peer, 1, _GET_CLUSTER_ID, headers, deadline)
            if _WANTS_TOKEN in reply and token:
                headers["authorization"] = f"Bearer {token}"
                reply = _call(peer, 3, _GET_CLUSTER_ID, headers, deadline)
            if _WANTS_TOKEN in reply:
                problem = "refused the token that was found" if token else "needs a token, and none was found"
                raise Partial(f"the GCS at {address} {problem}; set RAY_AUTH_TOKEN to the cluster's")
            if cluster_id := _CLUSTER_ID.search(reply):
                _call(peer, 5, _LIST_NO_ACTORS, {**headers, "ray_cluster_id": cluster_id[1].hex()}, deadline)
                return "token" if "authorization" in headers else "disabled"
    except socket.timeout:
        how = "takes connections, but did not answer a request" if connected else "did not answer"
        raise TimedOut(f"the GCS at {address} {how} in {seconds:.0f} s") from None
    except (ConnectionResetError, BrokenPipeError):
        pass
    except OSError as error:
        raise SourceError(f"the GCS at {address} cannot be reached: {error.strerror or error}") from error
    return None


def _call(
    peer: socket.socket, stream_id: int, method: str, headers: dict[str, str], deadline: float
) -> bytes:
    """Call a gRPC method with an empty message, and return the bytes of the reply and of its headers."""
    headers = {":method": "POST", ":scheme": "http", ":path": method, **headers}
    block = b"".join(b"\0" + _literal(name) + _literal(value) for name, value in headers.items())
    peer.sendall(_frame(_HEADERS, _END_HEADERS, stream_id, block))
    peer.sendall(_frame(_DATA, _END_STREAM, stream_id, _EMPTY_MESSAGE))
    reply = b""
    while True:
        kind, flags, its_id, payload = _next_frame(peer, deadline)
        ours = its_id == stream_id
        reply += payload if ours and kind in (_DATA, _HEADERS) else b""
        if kind == _GO_AWAY or (ours and (kind == _RESET or (kind == _HEADERS and flags & _END_STREAM))):
            return reply


def _literal(text: str) -> bytes:
    """Encode an HPACK string literal: the length, seven bits at a time, and then the bytes."""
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


def _next_frame(peer: socket.socket, deadline: float) -> tuple[int, int, int, bytes]:
    """Read one HTTP/2 frame, and return its type, flags, stream id and payload."""
    header = _receive(peer, 9, deadline)
    length, kind, flags, stream_id = struct.unpack(">IBBI", b"\0" + header)
    # No reply to these calls reaches 64 kB, so the peer does not speak HTTP/2.
    if header[0]:
        return _GO_AWAY, 0, 0, b""
    return kind, flags, stream_id, _receive(peer, length, deadline)


def _receive(peer: socket.socket, size: int, deadline: float) -> bytes:
    data = b""
    while len(data) < size:
        peer.settimeout(max(deadline - time.monotonic(), 0.001))
        more = peer.recv(size - len(data))
        if not more:
            raise ConnectionResetError
        data += more
    return data
