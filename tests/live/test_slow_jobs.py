"""Three slow jobs on one real cluster, under `watch`. The other slow jobs are recorded bundles."""

import signal
from types import SimpleNamespace

import pytest

from raydoctor.facts.performance.metrics import select
from tests.support.analysis import diagnose_path, only
from tests.support.hosts import Host
from tests.support.slow_jobs import FEW_WORKERS, stage
from tests.support.watching import Watch, facts_in

RULES = ("actor-bottleneck", "train-rank-stuck", "data-operator-slow")


@pytest.fixture(scope="module")
def watched():
    with Host(env=FEW_WORKERS) as host:
        host.start_ray(cpus=12)
        stage(host, ["core:one_actor", "train:stuck_in_barrier", "data:slow_operator"])
        watch = Watch(host, "--interval", "2")
        for rule in RULES:
            watch.wait_for_words(f"WARNING {rule}")
        assert watch.end(signal.SIGINT) == 0
        yield SimpleNamespace(report=diagnose_path(watch.bundle), facts=facts_in(watch.bundle))


def test_each_job_gets_its_own_cause(watched):
    findings = [only(watched.report, rule) for rule in RULES]
    assert [finding.run for finding in findings] == ["one_actor", "stuck_in_barrier", "slow_operator"]
    assert findings[1].details["missing_ranks"] == [0]
    assert findings[2].details["operator"] == "MapBatches(Embed)"


def test_the_metrics_reach_back_to_an_earlier_snapshot(watched):
    finished = select(watched.facts, "ray_tasks", Name="Store.put", State="FINISHED")
    assert any(len(series.points) > 2 and series.value > series.points[0][1] for series in finished)
