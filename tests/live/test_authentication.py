"""A failed job and a slow one on Ray's defaults, and with authentication off beside a stray token file."""

import signal

import pytest

from raydoctor.diagnosis.scope import Scope
from tests.support.analysis import diagnose_path, found
from tests.support.bundles import Collected
from tests.support.hosts import TOKEN, wait_until
from tests.support.network import Network
from tests.support.slow_jobs import FEW_WORKERS, stage
from tests.support.watching import Watch

FAILS = "import ray; ray.get(ray.remote(lambda row: row['user_id']).remote({}))"
MODES = {"off": {"RAY_AUTH_MODE": "disabled"}, "defaults": {}}


@pytest.fixture(scope="module", params=MODES)
def site(request):
    """Only Ray and its jobs get the mode. Every host has a token file, and raydoctor gets no variable."""
    mode = MODES[request.param]
    with Network() as network:
        head, worker, laptop = map(network.add, ("head", "worker", "laptop"))
        head.start_ray("--dashboard-host=0.0.0.0", address=head.address, env=mode | FEW_WORKERS)
        worker.start_ray(address=worker.address, join=f"{head.address}:6379", cpus=1, env=mode | FEW_WORKERS)
        plain, head.env = head.env, head.env | mode
        stage(head, ["core:one_actor"])
        head.ray("job", "submit", "--submission-id=etl", "--", "python", "-c", FAILS, check=False)
        head.wait_for_status(f"{head.address}:6379")
        head.env = plain
        yield head, laptop


@pytest.mark.parametrize("address", ["http://{}:8265", "{}:6379"])
def test_from_outside_every_table_and_log_is_read(site, address):
    head, laptop = site
    options = f"--address={address.format(head.address)}", "--sample=0.2", "--no-analyze"
    bundle = Collected(laptop.collect(*options))
    assert bundle.ways == {"head": "dashboard", "worker": "dashboard"}
    assert [gap for gap in bundle.gaps.items() if "the dashboard does not show" not in gap[1]] == []
    assert {task["name"] for task in bundle.json("cluster/tasks.json")} >= {"Store.put"}
    assert not bundle.holds(TOKEN)


def test_watch_has_the_metrics_and_tables(site):
    def is_whole(facts):
        return all(map(facts.bundle.get, ("hosts/head/metrics.txt", "cluster/tasks.json")))

    watch = Watch(site[0], "--interval", "1")
    bundle = Collected(watch.checkpoint("whole.zip", is_whole))
    watch.end(signal.SIGKILL)
    assert [gap for gap in bundle.gaps if gap[1] in ("gcs", "dashboard", "metrics", "tasks")] == []
    assert not bundle.holds(TOKEN)


# Last, so that the slow job has aged during the other tests.
def test_both_jobs_get_their_verdict_with_metrics_and_no_gap(site):
    def once_slow():
        path = site[0].collect("--no-analyze")
        return found(diagnose_path(path), "actor-bottleneck") and Collected(path)

    bundle = wait_until(once_slow, "the slow job to be reported", 150)
    assert bundle.ways == {"head": "local", "worker": "ray"}
    assert bundle.gaps == {}
    assert bundle.holds("ray_tasks{")
    assert not bundle.holds(TOKEN)
    failed, slow = (diagnose_path(bundle.path, scope=Scope(jobs=(job,))) for job in ("etl", "one_actor"))
    assert "KeyError: 'user_id'" in failed.verdict
    assert "Store" in slow.verdict
