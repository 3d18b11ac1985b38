"""A cluster without a dashboard, whose second host has another Ray, another clock, and then no raylet."""

import shlex
import sys
from types import SimpleNamespace

import pytest

from tests.support.analysis import diagnose_path, only
from tests.support.bundles import Collected
from tests.support.hosts import wait_until
from tests.support.network import Network

# Hosts share the kernel's clock, so it is the probe's Python that is five minutes ahead.
AHEAD = "import sys, time; now = time.time; time.time = lambda: now() + 300; exec(sys.argv[-1])"
QUICK_TO_NOTICE = {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "500"}


@pytest.fixture(scope="module")
def site():
    with Network() as network:
        head, worker = network.add("head", env=QUICK_TO_NOTICE), network.add("worker")
        head.start_ray("--include-dashboard=false", address=head.address, cpus=1)
        packages = {"PYTHONPATH": str(worker.folder)}
        worker.start_ray(address=worker.address, join=f"{head.address}:6379", cpus=1, env=packages)
        head.wait_for_status(f"{head.address}:6379")
        network.start_sshd(worker)
        yield SimpleNamespace(head=head, worker=worker)


def test_ray_alone_reaches_an_idle_host_of_a_fixed_cluster_and_finds_its_upgrade(site):
    upgrade = site.worker.folder / "ray-9.0.0.dist-info"
    upgrade.mkdir()
    (upgrade / "METADATA").write_text("Metadata-Version: 2.1\nName: ray\nVersion: 9.0.0\n")
    bundle = Collected(site.head.collect("--sample=0.2"))
    assert bundle.ways == {"head": "local", "worker": "ray"}
    assert list(bundle.gaps) == [(None, "dashboard")]
    assert only(diagnose_path(bundle.path), "version-mismatch").nodes == [site.worker.address]


def test_a_dead_node_is_reached_by_a_command_and_its_clock_and_orphans_are_seen(site):
    head, worker = site.head, site.worker
    (raylet,) = [pid for pid, name in worker.process_names().items() if name == "raylet"]
    worker.run("sh", "-c", f"kill -KILL {raylet}")
    events = next(head.ray_tmp.glob("session_2*")) / "logs" / "events" / "event_GCS.log"
    wait_until(lambda: "has been marked dead" in events.read_text(), "the GCS to notice")
    python = worker.folder / "python3"
    python.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", AHEAD])} "$@"\n')
    python.chmod(0o755)

    bundle = Collected(head.collect("--sample=0.2", f"--exec=ssh {{host}} PATH={worker.folder}:$PATH"))
    assert bundle.ways == {"head": "local", "worker": "exec"}
    (dead,) = [node for node in bundle.json("cluster/nodes.json") if node["state"] == "DEAD"]
    assert dead["state_message"].startswith("Unexpected termination: ")
    report = diagnose_path(bundle.path)
    for rule in ("node-dead", "clock-skew", "orphaned-ray-processes"):
        assert worker.address in " ".join(only(report, rule).nodes)
