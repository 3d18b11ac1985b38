"""The five founding incidents and their healthy twins: on live Ray, and in bundles captured from three."""

import re

import pytest

from tests.support.analysis import FIXTURES, alarms, diagnose_path, found, only
from tests.support.hosts import Host
from tests.support.scenes import stage_healthy_twins, stage_incidents

RECORDED = ["2.9", "2.39", "2.60"]
LIVE = pytest.param("live", marks=pytest.mark.live)
LIVE_ON_EVERY_RAY = pytest.param("live", marks=[pytest.mark.live, pytest.mark.every_ray])


def diagnose(source, suffix, stage):
    if source != "live":
        return diagnose_path(FIXTURES / "bundles" / f"ray-{source}{suffix}.zip")
    with Host(reaper=stage is stage_healthy_twins) as host:
        stage(host)
        return diagnose_path(host.collect())


@pytest.fixture(scope="module", params=[*RECORDED, LIVE_ON_EVERY_RAY])
def troubled(request):
    return diagnose(request.param, "", stage_incidents)


@pytest.fixture(scope="module", params=[*RECORDED, LIVE])
def healthy(request):
    return diagnose(request.param, "-healthy", stage_healthy_twins)


def words(finding):
    return f"{finding.title} {finding.summary}"


def test_exactly_the_staged_faults_are_raised(troubled):
    assert alarms(troubled) == {
        "zombie-processes",
        "native-crash",
        "job-supervisor-died",
        "idle-thread-mislabel",
        "idle-workers-leaked",
        "node-idle-stuck",
        "placement-group-pending",
    }


def test_zombies_are_tied_to_their_jobs_and_their_reaper(troubled):
    finding = only(troubled, "zombie-processes")
    assert finding.count >= 6
    assert "PID 1 (`sleep infinity`)" in finding.title
    assert "nightly-1, nightly-2, nightly-3" in finding.summary
    assert re.search(r"[\d,]+ of [\d,]+ pids are left", finding.summary)
    assert "shareProcessNamespace" in finding.remedy


def test_the_segfault_counts_once_and_the_failed_job_hangs_under_it(troubled):
    crash, job = only(troubled, "native-crash"), only(troubled, "job-supervisor-died")
    assert crash.count == 1
    assert "SIGSEGV" in words(crash)
    assert "train-model" in words(crash)
    assert any(evidence.file.endswith(".err") and evidence.line for evidence in crash.evidence)
    assert "train-model" in words(job)
    assert job.caused_by == crash.id


def test_idle_cpu_time_is_given_back_to_its_actor_and_function(troubled):
    finding = only(troubled, "idle-thread-mislabel")
    assert finding.title.endswith("the actor Ranker")
    assert "It is in `score_batch (demo_scenes.py:" in finding.summary


def test_leaked_workers_are_counted_against_the_pool(troubled):
    finding = only(troubled, "idle-workers-leaked")
    assert finding.count == 5
    assert "at most 2 idle workers" in finding.summary
    assert "held by driver" in finding.summary


def test_the_stuck_node_is_named_with_what_holds_it_and_who(troubled):
    finding = only(troubled, "node-idle-stuck")
    assert "127.0.0.1" in finding.title
    assert "00001" in finding.title
    assert "36.0 MB" in finding.summary
    assert "driver" in finding.summary


def test_the_pending_group_is_compared_with_the_nodes(troubled):
    assert re.search("trainers.*64 CPU.*2 CPU", words(only(troubled, "placement-group-pending")))


def test_healthy_twins_raise_nothing(healthy):
    assert alarms(healthy) == set()
    assert healthy.cluster.nodes_dead == 1
    assert not found(healthy, "zombie-processes")


def test_the_warm_pool_is_called_normal(healthy):
    finding = only(healthy, "idle-worker-pool")
    assert finding.severity == "info"
    assert "RAY_num_workers_soft_limit" in finding.remedy
