"""The cluster step when the GCS cannot be reached but the dashboard can."""

import socket

import pytest

from raydoctor.collect.discovery.replies import ask
from raydoctor.collect.transports.local import LocalTransport
from raydoctor.redact.redactor import Redactor
from tests.support.dashboard import NODE, FakeDashboard


@pytest.mark.parametrize("is_healthy", [True, False])
def test_from_outside_the_dashboard_says_whether_the_gcs_is_to_blame(is_healthy, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a-token-for-this-test")
    with FakeDashboard() as dashboard, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if not is_healthy:
            dashboard.routes["/api/gcs_healthz"] = (503, b"")
        cluster = {"gcs_address": f"127.0.0.1:{closed.getsockname()[1]}", "dashboard": dashboard.url}
        reply = ask(LocalTransport(), {"step": "cluster", "cluster": cluster}, 60, Redactor())
    assert reply.status("gcs") == ("ok" if is_healthy else "failed")
    nodes = reply.rows("nodes.json") if is_healthy else reply.info["last_known_nodes"]
    assert [node["node_id"] for node in nodes] == [NODE["node_id"]]
