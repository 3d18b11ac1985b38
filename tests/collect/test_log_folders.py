"""What `collect --session-dir` and `redact` take from a folder, and what they learn from it."""

import gzip
import json
import lzma
import random
import zipfile

import pytest

from tests.support.commands import raydoctor
from tests.support.credentials import generated

SESSION = "session_2024-01-02_00-00-00_000000_1"
EXPORTED = json.dumps({"runtime_env": '{"env_vars": {"any": "§"}}'}, ensure_ascii=False)
TELLING = {
    "monitor.out": "Running `export ANY=§; ray start`",
    "runtime_env_agent.log.1": 'Creating runtime env: {"env_vars": {"any": "§"}}',
    "job-driver-a.log": "Running entrypoint for job a: python train.py --api-key §",
    "events/event_JOBS.log": '{"message": "failed to run: train --password §"}',
    "export_events/event_EXPORT_DRIVER_JOB.log": EXPORTED,
    "export_events/event_EXPORT_SUBMISSION_JOB.log": EXPORTED,
}
NOISE = random.Random(0).randbytes(3000)
REFUSED = {"core.123": b"\x7fELF" + NOISE, "nsight/1.nsys-rep": NOISE, "auth_token": b"x", ".env": b"A=x"}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())


def bundled(output, *arguments):
    raydoctor(*arguments, "-o", output)
    with zipfile.ZipFile(output) as archive:
        return {path.rpartition("/")[2]: archive.read(path) for path in archive.namelist()}


@pytest.fixture(scope="module", params=[["collect", "--timeout=inf", "--session-dir"], ["redact"]])
def files(request, tmp_path_factory):
    """From a copy of Ray's temp folder, which has lost its `session_latest`."""
    root = tmp_path_factory.mktemp("ray")
    logs = {name: text.replace("§", generated(name)) for name, text in TELLING.items()}
    logs |= {"worker-1.out": " ".join(map(generated, TELLING)), "worker-2.out": NOISE, **REFUSED}
    write(root / SESSION / "logs", logs)
    write(root / SESSION, {"runtime_resources/app.py": "code", "ray_spilled_objects_ab/1": "data"})
    return bundled(tmp_path_factory.mktemp("out") / "b.zip", *request.param, root)


def test_both_commands_learn_from_the_same_logs(files):
    assert files["worker-1.out"].split() == [b"[masked]"] * len(TELLING)


def test_only_logs_are_taken_whatever_a_worker_printed(files):
    logs = {name.rpartition("/")[2] for name in (*TELLING, "worker-1.out", "worker-2.out")}
    assert set(files) == {*logs, "manifest.json", "report.md"}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_masked_is_a_gap(files, name):
    assert any(gap["source"].endswith(name) for gap in json.loads(files["manifest.json"])["sources"])


@pytest.mark.parametrize("user_logs", [True, False])
def test_compressed_logs_are_unpacked_masked_and_learnt_from(tmp_path, user_logs):
    secret, lines = generated("rotated"), "".join(f"line {number}\n" for number in range(50_000))
    logs = {
        "raylet.out": "now",
        "raylet.out.gz": gzip.compress(b"before\n"),
        "gcs_server.out.1.gz": gzip.compress(lines.encode())[:-20_000],
        "job-driver-a.log-20260301.xz": lzma.compress(b"train --password correct-horse-9\nPROMPT\n"),
        "monitor.out.2.gz": gzip.compress(f"API_KEY={secret}\n".encode()),
        "dashboard.log": "correct-horse-9",
        "code.tar.gz": gzip.compress(b"PRIVATE"),
    }
    write(tmp_path / "logs", logs)
    flags = [] if user_logs else ["--no-user-logs"]
    files = bundled(tmp_path / "b.zip", "collect", "--session-dir", tmp_path, *flags)
    assert (files["raylet.out"], files["raylet.out.1"]) == (b"now\n", b"before\n")
    assert (files["monitor.out.2"], files["dashboard.log"]) == (b"API_KEY=[masked]\n", b"[masked]\n")
    assert (b"PROMPT" in files["job-driver-a.log-20260301"]) == user_logs
    assert b"line 20000\n" in files["gcs_server.out.1"]
    assert b"gcs_server.out.1: it is truncated" in files["report.md"].replace(b"\\", b"")
    assert not any(b"PRIVATE" in content for content in files.values())


@pytest.mark.parametrize("command", [["collect", "--session-dir"], ["redact"]])
def test_the_size_cap_keeps_the_lines_of_custom_rules(tmp_path, command):
    rule = """id = 'seat-refused'
        detects = 'A seat is refused.'
        explanation = 'Seats are counted.'
        remedy = 'Free one.'
        [[signature]]
        anchors = ['no seat for']
        title = 'No seat was free'
        summary = 'All were taken.'
        examples = ['no seat for solver']
        near_misses = ['a seat for solver']"""
    numbers = random.Random(0)
    lines = [f"loss {numbers.random()} {numbers.random()}" for _ in range(300_000)]
    lines[150_000] = "no seat for solver"
    write(tmp_path, {"rules/seat.toml": rule, "ray/logs/raylet.out": "\n".join(lines)})
    options = ("--max-size=200kB", "--rules-dir", tmp_path / "rules")
    files = bundled(tmp_path / "b.zip", *command, tmp_path / "ray", *options)
    assert b"\nno seat for solver\n" in files["raylet.out"]
    assert b"No seat was free" in files["report.md"]


def test_a_folder_that_is_not_rays_is_refused(tmp_path):
    write(tmp_path, {"notes.txt": "private"})
    result = raydoctor("collect", "--session-dir", tmp_path, cwd=tmp_path, status=2)
    assert "Found no Ray logs" in result.stderr


def test_logs_under_any_name_are_collected(tmp_path):
    write(tmp_path / "saved", {"raylet.out": "hello"})
    assert "raylet.out" in bundled(tmp_path / "b.zip", "collect", "--session-dir", tmp_path / "saved")


def test_no_user_logs_reaches_every_part_of_an_earlier_bundle(tmp_path):
    message = {"message": "Job failed, last available logs (truncated to 20,000 chars):\nPROMPT"}
    ended = {"state": {"terminated": {"exitCode": 1, "message": "PROMPT"}}}
    files = {
        "cluster/nodes.json": "[]",
        "cluster/jobs.json": json.dumps([message]),
        "history/last-state/jobs.json": json.dumps([message]),
        "hosts/a/logs/export_events/event_EXPORT_SUBMISSION_JOB.log": json.dumps(message),
        "kubernetes/events.json": json.dumps([message]),
        "kubernetes/resources.json": json.dumps([{"status": message}]),
        "kubernetes/pods.json": json.dumps([{"status": {"containerStatuses": [ended]}}]),
        "kubernetes/logs/train-x7k2p/ray-job-submitter.log": "PROMPT",
        "kubernetes/logs/head/autoscaler.previous.log": "kept",
    }
    write(tmp_path / "old", files)
    raydoctor("redact", tmp_path / "old", "--no-user-logs", "-o", tmp_path / "b.zip")
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        assert not [path for path in archive.namelist() if b"PROMPT" in archive.read(path)]
        assert archive.read("kubernetes/logs/head/autoscaler.previous.log") == b"kept\n"


@pytest.mark.parametrize("command", [["collect", "--session-dir"], ["redact"]])
def test_the_host_that_wrote_the_logs_is_anonymized_on_another(command, tmp_path):
    started = "Raylet of id, ab started. object_manager address: 10.0.0.7:1 hostname: rack4-n17"
    folder = tmp_path / "pod" if command == ["redact"] else tmp_path
    write(folder / "logs", {"raylet.out": started, "worker-1.out": "rack4-n17:12:12 [0] NCCL INFO"})
    files = bundled(tmp_path / "b.zip", *command, tmp_path, "--anonymize")
    assert files["worker-1.out"].startswith(b"anon-host-")
    assert b"rack4" not in b"".join(files.values())
