"""Faults inside jobs and their healthy twins, recorded on real Ray by `scripts/record_faults.py`."""

import json
from functools import cache

import pytest

from raydoctor.bundle.reader import read_bundle
from raydoctor.diagnosis.scope import Scope
from tests.support.analysis import FIXTURES, alarms, diagnose_bundle, diagnose_files, found, only


@cache
def report_of(name, *jobs):
    return diagnose_bundle(read_bundle(FIXTURES / "faults" / f"{name}.zip"), scope=Scope(jobs=list(jobs)))


CULPRITS = [
    ("memory", "leaking_actor", "oom-ray-monitor", ["Actor Indexer grew from"]),
    (
        "spared-memory",
        "spared_actor",
        "oom-ray-monitor",
        ["Actor Catalogue held 1.22 GB (1.51 GB at its peak)", "killed the worker of task resize"],
    ),
    ("crowded-memory", "crowded_tasks", "oom-ray-monitor", ["5 processes of `ray::resize` held"]),
    (
        "faults",
        "kept_references",
        "object-refs-held",
        ["The driver holds", "`render`", "render_frames (fault_"],
    ),
    ("faults", "borrowed_references", "object-refs-held", ["Actor Archive holds 240.0 MB"]),
    ("faults", "native_crash", "native-crash", ["SIGSEGV, inside `ctypes`"]),
    ("faults", "failing_requests", "serve-requests-failing", ["`Pricer`", "KeyError: 'd'", "fault_jobs.py:"]),
    ("faults", "restarted_actor", "worker-died", ["Simulator exited after IndexError", "in step"]),
    ("faults", "retried_tasks", "work-retried", ["`download`", "ConnectionResetError"]),
    ("faults", "diverging_trial", "loss-not-finite", ["`loss` of trial", "NaN at iteration 7"]),
    ("faults", "hot_line", "hot-line", ["count_unique (fault_jobs.py:"]),
    ("ranks", "different_collectives", "train-rank-stuck", ["Deadlock: rank 1 waits in `barrier`"]),
    ("ranks", "timed_out_ranks", "collective-diverged", ["Rank 1 left no dump", "`all_reduce` at `step"]),
    ("train", "skipped_all_reduce", "train-rank-stuck", ["Deadlock: rank 2 skipped `all_reduce`"]),
    ("train", "mismatched_sizes", "collective-mismatch", ["different sizes"]),
    ("returned", "returned_rank", "train-rank-stuck", ["Rank 1 has returned without calling `all_reduce`"]),
    (
        "returned",
        "returned_train_rank",
        "train-rank-stuck",
        ["is stuck: Rank 2 has returned without calling `all_reduce` at `loop"],
    ),
    (
        "returned",
        "missing_report",
        "train-rank-stuck",
        ["is stuck: Rank 2 has returned without calling `ray.train.report` at `loop"],
    ),
]


@pytest.mark.parametrize(("name", "job", "rule", "phrases"), CULPRITS, ids=[row[1] for row in CULPRITS])
def test_the_verdict_names_the_culprit(name, job, rule, phrases):
    report = report_of(name, job)
    assert report.findings[0].rule == rule
    assert [phrase for phrase in phrases if phrase not in report.verdict] == []


@pytest.mark.parametrize(
    "scope", [("healthy",), ("healthy-memory",), ("healthy-train",), ("ranks", "steady_ranks")], ids=" ".join
)
def test_healthy_twins_get_nothing_above_a_note(scope):
    assert alarms(report_of(*scope)) == set()


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        (
            "healthy",
            {"hot-line", "native-crash", "serve-requests-failing", "work-retried", "loss-not-finite"},
        ),
        ("healthy-train", {"train-rank-stuck", "collective-diverged"}),
    ],
)
def test_the_twins_are_silent_with_their_evidence_present(name, rules):
    assert rules & {entry.rule for entry in report_of(name).not_checked} == set()


def test_the_peak_of_a_later_process_with_the_same_pid_is_not_given():
    bundle = read_bundle(FIXTURES / "faults" / "spared-memory.zip")
    files = {member.path: member.read().decode() for member in bundle.members}
    rows = json.loads(files["hosts/head/processes.json"])
    verdicts = [
        diagnose_files(
            files
            | {"hosts/head/processes.json": [row | {"started": row["started"] + later} for row in rows]},
            hosts=bundle.manifest.hosts,
        ).verdict
        for later in (0, 3600)
    ]
    assert ["at its peak" in verdict for verdict in verdicts] == [True, False]


def test_a_pipeline_that_spills_and_releases_gets_only_the_note():
    assert only(report_of("healthy"), "object-spilling").severity == "info"


def test_a_retried_call_is_named_once_and_with_its_line():
    title = only(report_of("faults"), "work-retried").title
    assert title.endswith("closed the connection, in download (app/fault_jobs.py:162)")


def test_a_slow_request_is_followed_into_the_deployment_that_it_calls():
    assert only(report_of("faults"), "serve-requests-slow").title.endswith("of it in `Features`")


def test_the_rank_that_aborts_on_a_size_is_named_and_its_death_is_a_consequence():
    report = report_of("train", "mismatched_sizes")
    assert only(report, "collective-mismatch").summary.startswith("Rank 1 had room for")
    assert all(finding.caused_by for finding in found(report, "worker-died") + found(report, "native-crash"))
