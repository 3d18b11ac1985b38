import json
import random
import zipfile
from itertools import product

import pytest

from raydoctor.bundle import cuts
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.logs import size_cap
from raydoctor.collect.state.writing import store
from raydoctor.errors import RaydoctorError
from raydoctor.logs.evidence import Evidence
from raydoctor.probe.protocol import WireFrame
from raydoctor.redact.redactor import Redactor


@pytest.fixture
def writer(tmp_path):
    with BundleWriter(tmp_path / "bundle.zip", Redactor()) as writer:
        yield writer


def random_hex(length, seed):
    return random.Random(seed).randbytes(length // 2).hex(" ", 12)[:length]


def test_large_hosts_share_the_room_that_small_ones_will_not_use(writer):
    shares = size_cap.log_budgets(writer, 10_000_000, {"quiet": 300_000, "loud": 10**9, "louder": 10**11})
    assert shares["quiet"] > 300_000
    assert 4_700_000 < shares["loud"] == shares["louder"] < 5_000_000


def test_a_large_table_loses_finished_rows_first_and_stays_json(writer):
    rows = [
        {"task_id": random_hex(48, n), "state": "FINISHED" if n % 100 else "FAILED"} for n in range(20_000)
    ]
    frame = WireFrame("json", {"rows_cut": 7}, json.dumps(rows).encode())
    store(Reply(files={"tasks.json": frame}), None, writer)
    size_cap.enforce(writer, 100_000)
    assert writer.commit() <= 100_000
    with zipfile.ZipFile(writer.destination) as archive:
        kept = json.loads(archive.read("cluster/tasks.json"))
        (entry,) = json.loads(archive.read("manifest.json"))["files"]
    assert sum(row["state"] == "FAILED" for row in kept) == 200
    assert [cut["count"] for cut in entry["cuts"]] == [7, 20_000 - len(kept)]


def random_lines(count, seed):
    return [f"{random_hex(60, seed * 100_000 + n)}\n".encode() for n in range(count)]


def test_an_excess_is_cut_from_worker_logs_before_system_logs(writer):
    writer.add("hosts/a/logs/raylet.out", raylet := random_lines(2000, 1))
    writer.add("hosts/a/logs/worker-1.out", random_lines(2000, 2))
    size_cap.enforce(writer, 100_000)
    assert 90_000 < writer.commit() <= 100_000
    assert writer.staged().get("hosts/a/logs/raylet.out").read() == b"".join(raylet)


@pytest.mark.parametrize("numbered", [True, False], ids=["by number", "by text"])
def test_cited_lines_are_kept_when_most_logs_must_go(writer, numbered):
    logs = {f"hosts/a/logs/worker-{n}.out": random_lines(40, n) for n in range(1000)}
    for path, lines in logs.items():
        writer.add(path, [cuts.marker(500 if numbered else None), *lines])
    cited = [
        Evidence(path, 521, "shown in other words")
        if numbered
        else Evidence(path, None, logs[path][20].decode())
        for path in list(logs)[::50]
    ]
    size_cap.enforce(writer, 100_000, cited=cited)
    assert 75_000 < writer.commit() <= 100_000
    bundle = writer.staged()
    assert len(bundle.members) < 300
    for evidence in cited:
        before, line, _ = bundle.get(evidence.file).read().partition(logs[evidence.file][20])
        assert line
        assert not numbered or cuts.lines_spanned(before) == 520


def test_many_hosts_each_lose_their_shortest_stacks(writer):
    for host, pid in product(range(20), range(30)):
        frames = [random_hex(40, host * 1000 + pid * 30 + line) for line in range(3 if pid else 20)]
        writer.add_json(f"hosts/{host}/stacks/{pid}.json", [{"frames": frames}])
    size_cap.enforce(writer, 100_000)
    assert writer.commit() <= 100_000
    bundle = writer.staged()
    assert all(bundle.get(f"hosts/{host}/stacks/0.json") for host in range(20))
    assert "did not fit the size cap" in bundle.manifest.sources[-1].reason


def test_essentials_that_cannot_fit_are_an_error(writer):
    for host in range(300):
        writer.add_json(f"hosts/{host}/host.json", {"id": random_hex(600, host)})
    with pytest.raises(RaydoctorError, match="too small"):
        size_cap.enforce(writer, 100_000)
