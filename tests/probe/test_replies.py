"""Sources that get a refusal, an error or nothing."""

import json
import subprocess
import sys

import pytest

from raydoctor.probe import sessions
from raydoctor.probe.context import Context
from raydoctor.probe.node import gpus, metrics
from raydoctor.probe.protocol import Output
from raydoctor.probe.steps import discover
from tests.support.dashboard import FakeDashboard

SERIES = b'# TYPE ray_tasks gauge\nray_tasks{Name="f",State="RUNNING"} 3.0\n'


def read(source):
    """Return the source's outcome, its files' content, and what waiting sources get."""
    frames = []
    request = {"seconds": 60, "sample": 0, "cluster": {"session_dir": "/tmp/ray/session"}}
    context = Context(request, Output(frames.append))
    context.start("it", lambda: source.read(context))
    context.finish()
    return frames[-1].meta, b"".join(frame.data for frame in frames), context.result("it")


@pytest.mark.parametrize(
    ("answers", "status", "says"),
    [
        ({None: (200, SERIES)}, "ok", 'State="RUNNING"'),
        ({None: (401, b""), "Bearer ours": (200, SERIES)}, "ok", 'State="RUNNING"'),
        ({None: (401, b""), "Bearer ours": (403, b"")}, "failed", "HTTP 403; set RAY_AUTH_TOKEN"),
        ({None: (500, SERIES)}, "failed", "HTTP 500"),
        ({None: (200, b"")}, "partial", "none of Ray's metrics"),
    ],
)
def test_the_metrics_port_gets_the_token_only_if_it_asks(monkeypatch, answers, status, says):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "ours")
    with FakeDashboard() as server:
        server.guard = lambda request: answers[request.headers["Authorization"]]
        monkeypatch.setattr(metrics, "_ports", lambda _: [int(server.url.rpartition(":")[2])])
        outcome, content, _ = read(metrics)
    assert outcome["status"] == status
    assert says in outcome["reason"] + content.decode()


def test_a_failing_nvidia_smi_is_a_gap_and_its_error_is_kept(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\necho 'Failed to initialize NVML: Unknown Error'; exit 255"
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome, _, result = read(gpus)
    assert outcome["status"] == "partial"
    assert "NVML" in json.dumps(result["nvidia_smi_error"])


@pytest.mark.parametrize(
    "python", ["/opt/my env/bin/python", r"C:\Program Files\Python\python.exe", "/bin/python"]
)
def test_the_raylets_python_may_have_a_space(python):
    cluster, command = {"nodes": []}, subprocess.list2cmdline([python, "/a b/setup_worker.py"])
    discover._describe(cluster, 0, "raylet", ["raylet", f"--python_worker_command={command}"])
    assert cluster["python"] == python


@pytest.mark.parametrize(
    ("platform", "first"), [("win32", "/Temp"), ("darwin", "/tmp"), ("linux", "/scratch")]
)
def test_sessions_are_looked_for_where_ray_puts_them(monkeypatch, platform, first):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setenv("TMPDIR", "/scratch")
    monkeypatch.setattr("tempfile.tempdir", "/Temp")
    monkeypatch.setattr(sys, "platform", platform)
    assert sessions.temp_dirs()[0] == f"{first}/ray"
