"""Telling a GCS that answers from one that is dead, frozen or stuck."""

import socket
import threading
from contextlib import contextmanager

import pytest

from raydoctor.probe.sources import Partial, SourceError, TimedOut
from raydoctor.probe.state.gcs_health import check_alive

SETTINGS = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
HEADERS = bytes([0, 0, 0, 1, 5, 0, 0, 0, 1])
CLUSTER_ID = bytes([0, 0, 35, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 30, 0x12, 28]) + bytes(28) + HEADERS
TLS_ALERT = bytes([0x15, 3, 3, 0, 2, 2, 70, 0, 0])


@contextmanager
def peer(reply):
    """Yields its address, and a list that gets all that it was sent."""
    heard = []

    def serve():
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            connection.sendall(reply)
            heard.append(stream.read())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", heard
        thread.join()


def refusal(stream):
    message = b"InvalidAuthToken: Authentication token is missing or incorrect"
    return bytes([0, 0, len(message), 1, 5, 0, 0, 0, stream]) + message


def test_any_reply_to_the_call_is_an_answer_and_no_token_is_sent_unasked():
    with peer(SETTINGS + HEADERS) as (address, heard):
        check_alive(address, 60, "the-token")
    assert b"the-token" not in heard[0]


def test_a_refused_token_is_named():
    with (
        peer(SETTINGS + refusal(1) + refusal(3)) as (address, heard),
        pytest.raises(Partial, match="refused"),
    ):
        check_alive(address, 60, "t" * 1000)
    # 1,007 is 127, and then 880 seven bits at a time.
    assert bytes([127, 240, 6]) + b"Bearer ttt" in heard[0]


def test_a_gcs_that_speaks_tls_answers_and_is_not_sent_the_token():
    with peer(TLS_ALERT) as (address, heard):
        check_alive(address, 60, "the-token")
    assert b"the-token" not in heard[0]


@pytest.mark.parametrize(
    "reply", [b"", SETTINGS, SETTINGS + CLUSTER_ID], ids=["frozen", "stuck", "half stuck"]
)
def test_taking_the_connection_is_not_an_answer(reply):
    with peer(reply) as (address, _), pytest.raises(TimedOut, match="did not answer"):
        check_alive(address, 0.3)


def test_a_closed_port_is_a_dead_gcs():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(SourceError, match="cannot be reached"):
            check_alive(f"127.0.0.1:{unused.getsockname()[1]}", 60)
