"""Three slow jobs on one real cluster, under `watch`. The other slow jobs are recorded bundles."""

import pytest

from raydoctor.facts.performance.metrics import select
from tests.support.analysis import alarms, diagnose_bundle, only
from tests.support.hosts import Host
from tests.support.slow_jobs import FEW_WORKERS, stage
from tests.support.watching import Watch, facts_in

RULES = ("actor-bottleneck", "train-rank-stuck", "data-operator-slow")


@pytest.fixture(scope="module")
def watched():
    """The first checkpoint in which all three jobs have been slow for long enough."""

    def is_ripe(facts):
        return alarms(diagnose_bundle(facts.bundle)) >= set(RULES) and has_history(facts)

    with Host(env=FEW_WORKERS) as host:
        host.start_ray(cpus=12)
        stage(host, ["core:one_actor", "train:stuck_in_barrier", "data:slow_pool"])
        watch = Watch(host, "--interval", "1")
        for rule in RULES:
            watch.wait_for_words(f"WARNING {rule}")
        yield facts_in(watch.checkpoint("ripe.zip", is_ripe))


def has_history(facts):
    return any(len(series.points) > 1 for series in finished_calls(facts))


def finished_calls(facts):
    return select(facts, "ray_tasks", Name="Store.put", State="FINISHED")


def test_each_job_gets_its_own_cause(watched):
    report = diagnose_bundle(watched.bundle)
    findings = [only(report, rule) for rule in RULES]
    assert [finding.run for finding in findings] == ["one_actor", "stuck_in_barrier", "slow_pool"]
    assert "MapBatches(Embed)" in findings[2].details["operator"]


def test_the_metrics_reach_back_to_an_earlier_snapshot(watched):
    assert any(series.seconds > 1 and series.value > 0 for series in finished_calls(watched))
