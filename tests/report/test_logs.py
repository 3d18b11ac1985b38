"""`raydoctor logs`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from raydoctor.bundle.manifest import HostEntry
from raydoctor.cli.app import app
from raydoctor.diagnosis.scope import Scope
from raydoctor.errors import RaydoctorError
from raydoctor.report.views import merged_logs
from raydoctor.report.views.merged_logs import LogReader
from raydoctor.report.views.selection import Wanted
from tests.support.analysis import FIXTURES, bundle_of, facts_of

FAILED_JOB = str(FIXTURES / "bundles" / "failed-job.zip")
DRIVER, RAYLET = "hosts/a/logs/job-driver-sft.log", "hosts/b/logs/raylet.out"
RANK_1 = f"hosts/b/logs/worker-{'b' * 56}-02000000-8"
FILES = {
    DRIVER: (
        "2026-03-01 10:00:00,000\tINFO worker.py:1 -- Connected to Ray cluster.\n"
        "(TrainController pid=5) - (ip=10.0.0.2, pid=8) world_rank=1, local_rank=0\n"
        + "\x1b[36m(RayTrainWorker pid=8, ip=10.0.0.2)\x1b[0m loss 0.5\n"
        * 2
        + "(Loader pid=9) read \x1b[1mshard\x1b[0m é7\n"
        "2026-03-01 10:00:09,000\tERROR train.py:1 -- gave up\n"
        "Traceback (most recent call last):\n"
        "KeyError: 'x'\n"
    ),
    "hosts/a/logs/job-driver-etl.log": "2026-03-01 09:00:00,000 begun\nTraceback (most recent call last):\n",
    f"{RANK_1}.out": ":job_id:02000000\n:actor_name:RayTrainWorker\nloss 0.5\n",
    f"{RANK_1}.err": ":job_id:02000000\n:actor_name:RayTrainWorker\nloss 0.5\nonly here\n",
    # This host's zone is an hour ahead.
    RAYLET: "[2026-03-01 11:00:05,000 E 3 3] (raylet) a.cc:1: lost job_id=02000000\n",
    "cluster/jobs.json": [{"job_id": "02000000", "submission_id": "sft"}],
}
HOSTS = [
    HostEntry(name="a", addresses=["10.0.0.1"], utc_offset=0),
    HostEntry(name="b", addresses=["10.0.0.2"], utc_offset=3600),
]


def reader(files=FILES, **wanted):
    return LogReader(facts_of(bundle_of(files, hosts=HOSTS)), Wanted(**wanted))


def endings(files=FILES, **wanted):
    return [line.text.split()[-1] for line in reader(files, **wanted).merged(99).first]


def run(*arguments, input=None):
    result = CliRunner().invoke(app, ["logs", *arguments], input=input, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_lines_are_on_one_clock_with_their_writers_and_without_copies():
    lines = reader().merged(99).first
    assert [(str(line.writer), line.text.split()[-1], line.count) for line in lines] == [
        ("driver", "begun", 1),
        ("driver", "last):", 1),
        ("driver", "cluster.", 1),
        ("TrainController pid=5", "local_rank=0", 1),
        ("rank 1 pid=8", "0.5", 1),
        ("Loader pid=9", "é7", 1),
        ("rank 1 pid=8", "here", 1),
        ("raylet", "job_id=02000000", 1),
        ("driver", "up", 1),
        ("driver", "last):", 1),
        ("driver", "'x'", 1),
    ]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"rank": 1}, ["0.5", "here"]),
        ({"pid": 9}, ["é7"]),
        ({"actor": "loader"}, ["é7"]),
        ({"scope": Scope(nodes=("10.0.0.2",))}, ["0.5", "here", "job_id=02000000"]),
        ({"scope": Scope(jobs=("etl",))}, ["begun", "last):"]),
        ({"scope": Scope(jobs=("sft",)), "errors": True}, ["job_id=02000000", "up", "'x'"]),
        ({"scope": Scope(jobs=("02000000",)), "grep": "gave"}, ["up"]),
        ({"scope": Scope(last_seconds=2), "errors": True}, ["up", "'x'"]),
        ({"scope": Scope(since=1772359203), "grep": "0.5|lost|Connected"}, ["job_id=02000000", "0.5"]),
        ({"grep": "^read shard .7$"}, ["é7"]),
        ({"grep": r"(?i)(?<=GAVE )u(?!x)"}, ["up"]),
        ({"grep": r"\N{LATIN SMALL LETTER E WITH ACUTE}"}, ["é7"]),
        ({"grep": r"los{,2} [^$]\.5\Z"}, ["0.5"]),
    ],
)
def test_narrowing(wanted, expected):
    assert endings(**wanted) == expected


def test_a_line_that_is_really_repeated_is_counted():
    files = {"hosts/a/logs/raylet.err": "retry\n" * 3, "hosts/a/logs/raylet.1.err": "retry\n"}
    assert [line.count for line in reader(files).merged(99).first] == [4]


@pytest.mark.parametrize("parsed", [20, 10_000])
def test_past_the_limit_the_earliest_and_the_latest_are_shown(monkeypatch, parsed):
    monkeypatch.setattr(merged_logs, "_MAX_PARSED", parsed)
    files = {
        f"hosts/a/logs/{n}.log": "".join(
            f"2026-03-01 10:{s // 60:02}:{s % 60:02},000 {s}\n" for s in range(n, 900, 9)
        )
        for n in (4, 8, 0, 2, 7, 1, 3, 6, 5)
    }
    found = reader(files).merged(6)
    assert [int(line.text.split()[-1]) for line in found.first + found.last] == [0, 1, 2, 897, 898, 899]
    assert found.left_out == 894


def test_around_a_line_after_a_cut():
    files = {RAYLET: "a\n[raydoctor cut 100 lines]\n" + "".join(f"line {n}\n" for n in range(102, 140))}
    lines = reader(files).around("raylet.out", 120, 8).first
    assert [(each.line.number, each.text) for each in lines] == [(n, f"line {n}") for n in range(114, 122)]
    with pytest.raises(RaydoctorError, match="has no line 50"):
        reader(files).around("raylet.out", 50, 8)
    with pytest.raises(RaydoctorError, match="no logs in the input are named"):
        reader(files).around("gcs_server.out", 1, 8)


def test_a_printed_place_can_be_given_to_around():
    marked = [line for line in run(FAILED_JOB, "--around", "F1").splitlines() if " > " in line]
    assert marked[0] in run(FAILED_JOB, "--around", marked[0].split()[0], "--limit", "4").splitlines()


def test_raw_input_is_masked_before_it_is_searched_and_stays_text():
    secret = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iLxQ"
    text = f"export HF_TOKEN={secret}\nlogin with {secret} \x1b]0;title\n"
    shown = run("-", input=text)
    assert "login with" in shown
    assert secret not in shown + run("-", "--format", "json", input=text)
    assert "\x1b" not in shown
    assert json.loads(run("-", "--grep", secret[3:12], "--format", "json", input=text))["lines"] == []


def test_a_long_line_is_cut_around_its_match():
    assert "needle" in run("-", "--grep", "needle", input="hay " * 30_000 + "needle" + " hay" * 500)


def test_a_commands_saved_output_is_a_copy_of_its_workers_lines():
    files = {"text/command-output.log": "(Loader pid=8, ip=10.0.0.2) one\n", f"{RANK_1}.out": "one\ntwo\n"}
    assert sorted(endings(files)) == ["one", "two"]


def test_what_could_not_be_read_is_named(tmp_path):
    content = Path(FAILED_JOB).read_bytes()
    (cut := tmp_path / "cut.zip").write_bytes(content[: len(content) // 2])
    assert "truncated" in run(str(cut), "--grep", "no such line")
