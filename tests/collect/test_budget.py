import json
import random
import zipfile

import pytest

from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.logs import size_cap
from raydoctor.collect.state.writing import store
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Frame
from raydoctor.redact.redactor import Redactor


@pytest.fixture
def writer(tmp_path):
    with BundleWriter(tmp_path / "bundle.zip", Redactor()) as writer:
        yield writer


def random_hex(length, seed):
    return random.Random(seed).randbytes(length // 2).hex()


def test_small_hosts_get_what_they_need_and_large_ones_share_the_rest(writer):
    shares = size_cap.log_budgets(writer, 10_000_000, {"quiet": 300_000, "loud": 10**9, "louder": 10**11})
    assert 100_000 <= shares["quiet"] < 110_000
    assert shares["loud"] == shares["louder"] > 4_000_000
    assert sum(shares.values()) < 10_000_000


def test_a_large_table_loses_finished_rows_first_and_stays_json(writer):
    rows = [
        {"task_id": random_hex(48, n), "state": "FINISHED" if n % 100 else "FAILED"} for n in range(20_000)
    ]
    frame = Frame("json", {"rows_cut": 7}, json.dumps(rows).encode())
    store(Reply(files={"tasks.json": frame}), None, writer)
    size_cap.enforce(writer, 100_000)
    assert writer.commit() <= 100_000
    with zipfile.ZipFile(writer.destination) as archive:
        kept = json.loads(archive.read("cluster/tasks.json"))
        (entry,) = json.loads(archive.read("manifest.json"))["files"]
    assert sum(row["state"] == "FAILED" for row in kept) == 200
    assert [cut["count"] for cut in entry["cuts"]] == [7, 20_000 - len(kept)]


def test_when_the_estimate_was_wrong_worker_logs_go_before_system_logs(writer):
    writer.add("hosts/a/logs/raylet.out", [random_hex(120_000, 1).encode()])
    writer.add("hosts/a/logs/worker-1.out", [random_hex(100_000, 2).encode()])
    size_cap.enforce(writer, 100_000)
    bundle = writer.staged()
    assert [member.name for member in bundle.members] == ["raylet.out"]
    assert "worker-1.out did not fit" in bundle.manifest.sources[0].reason


def test_essentials_that_cannot_fit_are_an_error(writer):
    for host in range(300):
        writer.add_json(f"hosts/{host}/host.json", {"id": random_hex(600, host)})
    with pytest.raises(RaydoctorError, match="too small"):
        size_cap.enforce(writer, 100_000)
