"""Crashes and memory faults as real Ray left them. scripts/capture_failures.py remakes the files."""

from functools import cache

import pytest

from tests.support.analysis import FIXTURES, alarms, diagnose_path, found, only

SESSIONS = FIXTURES / "logs" / "sessions"


@cache
def report_of(name):
    return diagnose_path(SESSIONS / name)


def captures(glob):
    names = sorted(path.name for path in SESSIONS.glob(glob))
    assert names
    return pytest.mark.parametrize("name", names)


def about(report, rule, words):
    (finding,) = [finding for finding in found(report, rule) if words in finding.title]
    return finding


@captures("crashes-*")
def test_each_crash_counts_once_and_explains_its_own_death(name):
    report = report_of(name)
    for words, signal, count in (("decode_frame", "SIGSEGV", 2), ("Trainer", "SIGABRT", 1)):
        crash, death = about(report, "native-crash", words), about(report, "worker-died", words)
        assert (crash.details["signal"], crash.count, crash.nodes) == (signal, count, ["127.0.0.1"])
        assert (death.caused_by, death.count) == (crash.id, count)
    assert "decode_frame (train.py:" in about(report, "native-crash", "decode_frame").summary


@captures("crashes-*")
def test_sigkill_is_no_crash_and_ray_kill_no_failure(name):
    report = report_of(name)
    assert about(report, "worker-died", "Loader").caused_by is None
    assert not [finding for finding in report.findings if "Retired" in finding.summary]
    assert not alarms(report) & {"oom-kernel", "oom-ray-monitor"}


@captures("crashes-*.zip")
def test_a_failed_job_hangs_under_its_supervisors_crash(name):
    report = report_of(name)
    crash, job = (
        about(report, "native-crash", "supervisor of job nightly"),
        only(report, "job-supervisor-died"),
    )
    assert (crash.count, job.count, job.caused_by) == (1, 1, crash.id)
    assert "has no crash trace" in about(report, "worker-died", "Loader").summary
    assert not report.unexplained


@captures("crashes-*.out")
def test_a_lost_object_hangs_under_its_owners_death(name):
    report = report_of(name)
    (cause,) = [f for f in report.findings if f.id == only(report, "object-lost").caused_by]
    assert (cause.rule, cause.caused_by) == ("worker-died", None)


@captures("shutdown-*")
def test_a_shutdown_is_no_failure(name):
    assert (alarms(report_of(name)), report_of(name).unexplained) == (set(), [])


@pytest.mark.parametrize(
    ("glob", "rule", "says"),
    [
        ("failed-check-*", "check-failure", "it != actor_handles_.end()"),
        ("dead-agent-*", "agent-died", "dashboard_agent"),
        ("broken-package-*", "dashboard-failed", "built for another aiohttp"),
        ("oom-monitor-*", "oom-ray-monitor", "The node was using"),
        ("full-store-*", "object-spilling", "6 objects"),
        ("full-store-*.zip", "object-store-full", "150.0 MB"),
        ("full-disk-*", "disk-full", "the object was refused"),
        ("small-shm-*", "shm-too-small", "/tmp/ray"),
    ],
)
def test_the_staged_fault_is_a_root_cause(glob, rule, says):
    reports = [report_of(path.name) for path in SESSIONS.glob(glob)]
    assert reports
    for report in reports:
        finding = found(report, rule)[0]
        assert says in finding.summary
        assert finding.caused_by is None
        assert not found(report, "worker-died")


@captures("broken-package-*.zip")
def test_all_that_follows_from_a_broken_agent_hangs_under_it(name):
    roots = {finding.rule for finding in report_of(name).findings if not finding.caused_by}
    assert roots == {"agent-died", "dashboard-failed"}
