"""What reaches a bundle of the frames that a watch has received."""

import json
import subprocess
import sys

import pytest

from raydoctor.bundle.manifest import HostEntry, Outcome
from raydoctor.bundle.reader import read_bundle
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.targets import Target
from raydoctor.collect.settings import Settings
from raydoctor.probe.protocol import WireFrame
from raydoctor.redact.redactor import Redactor
from raydoctor.watch.monitor_stream import Lost
from raydoctor.watch.recording import Recording
from tests.support.analysis import ROOT
from tests.support.credentials import generated
from tests.support.dashboard import NODE, NODE_ID, FakeDashboard

SECRET = generated("watch")
LOG = "hosts/head/logs/worker-1.out"


@pytest.fixture
def writer():
    with BundleWriter(None, Redactor()) as writer:
        yield writer


@pytest.fixture
def recording(writer):
    recording = Recording(Settings(), writer.redactor)
    recording.take(1, Target(HostEntry(name="head", session_dir="/tmp/ray/session_1"), None, {}))
    return recording


def send_lines(recording, name, text):
    recording.take(
        2, WireFrame("lines", {"id": name, "name": name, "modified": 2, "offset": 0}, text.encode())
    )


def send_snapshot(recording):
    meta = {"part": "cluster", "name": "nodes.json", "rows_cut": 0}
    recording.take(100, WireFrame("json", meta, json.dumps([NODE]).encode()))
    recording.take(100, WireFrame("outcome", {"part": "cluster", "source": "nodes", "status": "ok"}))
    recording.take(100, WireFrame("snapshot", {}))


def test_logs_are_held_back_until_a_snapshot_has_shown_the_secrets(recording, writer):
    send_lines(recording, "worker-1.out", "hello\n")
    recording.stage(writer)
    assert writer.staged().get(LOG) is None
    send_snapshot(recording)
    recording.stage(writer)
    assert writer.staged().get(LOG).read() == b"hello\n"


def test_a_secret_learnt_later_is_masked_in_earlier_lines(recording, writer):
    send_snapshot(recording)
    send_lines(recording, "worker-1.out", f"using {SECRET}\n")
    send_lines(recording, "runtime_env_agent.log", json.dumps({"env_vars": {"API_KEY": SECRET}}) + "\n")
    recording.stage(writer)
    assert SECRET.encode() not in writer.staged().get(LOG).read()


@pytest.mark.parametrize(
    ("gcs", "silent", "path"),
    [
        ("ok", False, "cluster/nodes.json"),
        ("ok", True, "history/last-state/nodes.json"),
        ("timeout", False, "history/last-state/nodes.json"),
    ],
)
def test_old_tables_pass_for_the_state_only_while_the_cluster_answers(recording, writer, gcs, silent, path):
    send_snapshot(recording)
    if silent:
        recording.take(110, Lost("no answer"))
    writer.record(Outcome(source="gcs", status=gcs))
    past = recording.past()
    past.replace_late_state(writer)
    past.fill_gaps(writer)
    assert [member.path for member in writer.staged().members] == [path]


@pytest.mark.parametrize(("status", "last", "kept"), [("partial", 1, 10), ("partial", 9, 9), ("ok", 1, 1)])
def test_a_last_table_that_is_mostly_missing_gives_way_to_the_recorded_one(
    recording, writer, status, last, kept
):
    tasks = [{"task_id": str(number), "state": "RUNNING"} for number in range(10)]
    meta = {"part": "cluster", "name": "tasks.json", "rows_cut": 0}
    recording.take(100, WireFrame("json", meta, json.dumps(tasks).encode()))
    recording.take(100, WireFrame("snapshot", {}))
    writer.record(Outcome(source="gcs", status="ok"))
    writer.record(Outcome(source="tasks", status=status))
    writer.add_json("cluster/tasks.json", tasks[:last])
    recording.past().replace_late_state(writer)
    assert json.loads(writer.staged().get("cluster/tasks.json").read()) == tasks[:kept]


def test_a_dashboard_alone_is_polled(tmp_path):
    with FakeDashboard() as dashboard:
        reach = ["--via=dashboard", f"--address={dashboard.url}"]
        watch = subprocess.Popen(
            [sys.executable, "-m", "raydoctor", "watch", *reach, "-o", tmp_path / "watch.zip"],
            stdout=subprocess.PIPE,
            cwd=ROOT,
        )
        assert b"1 node" in watch.stdout.readline()
        watch.terminate()
        watch.communicate()
    assert watch.returncode == 0
    (sample,) = json.loads(read_bundle(tmp_path / "watch.zip").get("history/nodes.json").read())
    assert sample["node_id"] == NODE_ID
