"""--no-user-logs keeps an exception's type and place, and drops its message. The forms are Ray 2.60's."""

import json
import zipfile

import pytest

import raydoctor
from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.selection import is_user_output
from raydoctor.collect.state.user_output import LEFT_OUT, drop_exception_messages
from raydoctor.parsers.traceback.chains import parse_text
from raydoctor.redact.redactor import Redactor

TASK = "\x1b[36mray::Loader.__init__()\x1b[39m (pid=410, ip=10.0.0.1)"
FRAMES = '  File "/app/etl.py", line 19, in __init__\n    check(row)\n    ^^^^^^^^^^'
ERROR = f"{FRAMES}\nBadRow: PRIVATE 1\n  PRIVATE 2\nName: PRIVATE 3"
HEADER = "[2026-03-01 09:00:00,705 I 9 9] (gcs_server) gcs_actor_manager.cc:475: "
RAYS_OWN = (
    "Traceback (most recent call last):\n"
    '  File "/env/site-packages/ray/autoscaler/_private/monitor.py", line 5, in run\n'
    '  File "/env/site-packages/botocore/client.py", line 9, in call\n'
    "botocore.exceptions.ClientError: InsufficientInstanceCapacity\n"
)


@pytest.fixture
def cleaned(tmp_path):
    def clean(path, content):
        with BundleWriter(tmp_path / "b.zip", Redactor()) as writer:
            writer.add(path, [content.encode()]) if isinstance(content, str) else writer.add_json(
                path, content
            )
            drop_exception_messages(writer)
            [member] = writer.staged().members
            return member.read().decode()

    return clean


@pytest.mark.parametrize(
    "message",
    [
        f"User exception:\n{TASK}\n{ERROR}",
        f"The deployment failed to start. Error:\n{TASK}\n{ERROR}",
        f"The actor died because of an error raised in its creation task, {TASK}\n{ERROR}",
        f"Traceback (most recent call last):\n{ERROR}",
        "Job failed, last available logs (truncated to 20,000 chars):\nPRIVATE 0\n"
        + "".join(
            f"(f pid=1) {line}\n(g pid=2)   PRIVATE\n"
            for line in f"Traceback (most recent call last):\n{ERROR}".split("\n")
        ),
    ],
    ids=["task", "serve", "worker", "actor", "job"],
)
def test_a_table_keeps_the_type_and_the_place(cleaned, message):
    [row] = json.loads(cleaned("cluster/tasks.json", [{"detail": {"message": message}}]))
    kept = row["detail"]["message"]
    assert "PRIVATE" not in kept
    assert kept.startswith(message.partition("\n")[0])
    [chain] = parse_text(kept)
    assert (str(chain.root), str(chain.place)) == (f"BadRow: {LEFT_OUT}", "__init__ (app/etl.py:19)")


def test_a_message_without_its_traceback_is_dropped(cleaned):
    event = {
        "type": "BadRow",
        "value": "PRIVATE",
        "traceback": f"Traceback (most recent call last):\n{ERROR}",
    }
    table = [{"error_message": "User exception:\nATE\nPRIVATE", "profiling_data": {"events": [event]}}]
    assert "ATE" not in cleaned("cluster/tasks.json", table)


def test_rays_logs_lose_the_message_and_keep_their_line_numbers(cleaned):
    quoted = json.dumps(f"{TASK}\n{ERROR}")
    log = (
        f"{HEADER}Status: CreationTaskError: User exception:\n{TASK}\n{ERROR}\n"
        f"{HEADER}death cause:\n  formatted_exception_string: {quoted}\n"
        f'  serialized_exception: "\\200\\005Traceback (most recent call last):\\nPRIVATE"\n'
        f'{{"message": {quoted}}}\n{HEADER}déjà vu\n'
    )
    lines = cleaned("hosts/a/logs/gcs_server.out", log).splitlines()
    assert "PRIVATE" not in "".join(lines)
    assert len(lines) == log.count("\n")
    assert lines[5] == f"BadRow: {LEFT_OUT}"
    assert json.loads(lines[-2])["message"].endswith(f"BadRow: {LEFT_OUT}")
    assert lines[-1] == f"{HEADER}déjà vu"


def test_rays_own_errors_stay_whole(cleaned):
    log = (
        f"{HEADER}launch failed\n{RAYS_OWN}{HEADER}Check failed\nraylet(+0x1) ray::RayLog::~RayLog()\nmore\n"
    )
    assert cleaned("hosts/a/logs/monitor.log", log) == log
    table = [
        {"error_message": RAYS_OWN},
        {"error_message": "Killed (pid=7) for memory:\n7 1.2 ray::f()\nend"},
    ]
    assert json.loads(cleaned("cluster/tasks.json", table)) == table


OUTPUT = (
    "loading PRIVATE rows\n" * 20
    + "(Loader pid=7) Traceback (most recent call last):\n"
    + "".join(f"(Loader pid=7) {line}\n(Other pid=8) Row: PRIVATE\n" for line in ERROR.split("\n"))
    + "(Other pid=8) *** SIGSEGV received at time=1772357000 on cpu 3 ***\n"
    + "(Other pid=8) PC: @     0x7f1ed49b1a80  (unknown)  decode_frame\n"
    + "PRIVATE\n" * 20
)


@pytest.mark.parametrize("name", ["train.log", "slurm-7.out", "monitor.log", "notes", "raylet.out"])
def test_any_programs_output_keeps_only_its_traces(tmp_path, name):
    (tmp_path / name).write_text(OUTPUT)
    bundles.redact([str(tmp_path / name)], CollectOptions(tmp_path / "b.zip", user_logs=False), print)
    with zipfile.ZipFile(tmp_path / "b.zip") as bundle:
        texts = {path.rpartition("/")[2]: bundle.read(path).decode() for path in bundle.namelist()}
    assert "PRIVATE" not in "".join(texts.values())
    assert "decode_frame" in texts[name]
    assert f"BadRow: {LEFT_OUT}" in texts[name]
    [finding] = [each for each in raydoctor.analyze(tmp_path / "b.zip").findings if "BadRow" in each.title]
    assert "etl.py:19" in finding.title + finding.summary
    assert 28 in [line.line for line in finding.evidence]


def test_a_file_that_ray_does_not_write_is_a_programs_output():
    assert is_user_output("hosts/a/logs/train.log")
    assert not is_user_output("hosts/a/logs/serve/controller_7.log")


def test_a_collected_log_keeps_its_tracebacks_too(tmp_path):
    logs = tmp_path / "session_2026-03-01_09-00-00_000000_1/logs"
    logs.mkdir(parents=True)
    (logs / "raylet.out").write_text(f"{HEADER}started\n")
    (logs / "job-driver-etl.log").write_text(f"PRIVATE\nTraceback (most recent call last):\n{ERROR}\n")
    path = raydoctor.collect_bundle(tmp_path / "b.zip", session_dir=logs.parent, user_logs=False)
    with zipfile.ZipFile(path) as bundle:
        text = "".join(bundle.read(name).decode() for name in bundle.namelist())
    assert "PRIVATE" not in text
    assert f"line 19, in __init__\n\n\nBadRow: {LEFT_OUT}" in text
    assert "started" in text


def test_a_trials_losses_and_saved_stacks_are_left_out(tmp_path):
    with BundleWriter(tmp_path / "bundle.zip", Redactor()) as writer:
        for path in (
            "trials/0/result.json",
            "ranks/sft/hang_detector/stack_traces/rank_0.log",
            "ranks/rank_0.json",
        ):
            writer.add(f"hosts/a/{path}", [b"{}"])
        drop_exception_messages(writer)
        assert [member.path for member in writer.staged().members] == ["hosts/a/ranks/rank_0.json"]
