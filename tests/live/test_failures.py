"""A full store and then a dead agent on one cluster, and the memory monitor on another."""

import pytest

from tests.support.analysis import alarms, diagnose_path, diagnose_text, found, only
from tests.support.failures.staging import FAST_HEALTH_CHECKS, NO_DASHBOARD, run_driver
from tests.support.hosts import Host


@pytest.fixture(scope="module")
def report():
    with Host() as host:
        host.start_ray(NO_DASHBOARD, env=FAST_HEALTH_CHECKS)
        run_driver(host, "full_store")
        run_driver(host, "dead_agent")
        return diagnose_path(host.ray_tmp)


def test_a_store_that_overflows_is_reported_with_its_spilling(report):
    assert "overflowed to disk" in only(report, "object-store-full").title
    assert only(report, "object-spilling").severity == "info"


def test_a_dead_node_hangs_under_its_dead_agent(report):
    assert only(report, "node-dead").caused_by == only(report, "agent-died").id
    assert not alarms(report) & {"native-crash", "oom-kernel", "oom-ray-monitor"}


def test_the_memory_monitors_kills_are_not_mere_deaths():
    with Host() as host:
        host.start_ray(NO_DASHBOARD, env={"RAY_memory_usage_threshold": "0.001"})
        reports = [diagnose_text(run_driver(host, "oom_monitor")), diagnose_path(host.ray_tmp)]
    for report in reports:
        assert alarms(report) - {"disk-full"} == {"oom-ray-monitor"}
        assert "The node was using" in found(report, "oom-ray-monitor")[0].summary
