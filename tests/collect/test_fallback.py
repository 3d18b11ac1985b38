"""A transport that fails at any step hands its host to the next."""

import pytest

from raydoctor.collect.connections import Connections
from raydoctor.collect.connectors import ssh
from raydoctor.collect.settings import Access
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.probe.protocol import Output
from tests.support.bundles import collect_in_process
from tests.support.dashboard import FakeDashboard


class Fragile(Transport):
    """A host that is lost in the step named `fails_in`; in "logs", halfway through its second file."""

    via = "exec"

    def __init__(self, fails_in, clusters=({"session_dir": "/tmp/ray/session_1"},)):
        self._fails_in, self._clusters = fails_in, clusters

    def ask(self, request, seconds):
        frames, step = [], request["step"]
        output = Output(frames.append)
        if step == "logs":
            output.log_start("logs/first.log", 10, 1)
            output.log_data(b"by exec\n")
            output.log_end()
            output.log_start("logs/second.log", 10, 1)
            output.log_data(b"half")
        elif step != self._fails_in:
            logs = [
                {"name": f"logs/{n}.log", "path": "", "size": 10, "modified": 1} for n in ("first", "second")
            ]
            output.info(hostname="node", clusters=self._clusters, logs=logs)
        yield from frames
        if step == self._fails_in:
            raise TransportError("the connection broke off")

    def close(self):
        pass


@pytest.mark.parametrize(
    ("step", "via", "first", "gap"),
    [
        ("discover", "dashboard", b"by HTTP\n", "exec"),
        ("visit", "dashboard", b"by HTTP\n", "exec"),
        ("logs", "exec", b"by exec\n", "logs"),
    ],
)
def test_the_dashboard_takes_over(tmp_path, monkeypatch, step, via, first, gap):
    monkeypatch.setattr(ssh, "host_transport", lambda *_: Fragile(step))
    monkeypatch.setattr(Connections, "local", lambda _: Fragile(None, clusters=()))
    with FakeDashboard() as dashboard:
        dashboard.logs |= dict.fromkeys(("first.log", "second.log"), b"by HTTP\n")
        access = Access(address=dashboard.url, exec_template="enter {host}")
        bundle = collect_in_process(tmp_path, access)
    assert bundle.ways == {"node": via}
    assert bundle.files["hosts/node/logs/first.log"] == first
    assert bundle.files["hosts/node/logs/second.log"] == b"by HTTP\n"
    assert "broke off" in bundle.gaps["node", gap]
