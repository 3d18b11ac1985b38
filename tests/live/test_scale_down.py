"""Collecting must not keep an idle node alive."""

import json

from raydoctor.demo.autoscaling import autoscaling_config
from tests.support.analysis import ROOT
from tests.support.bundles import Collected
from tests.support.hosts import wait_until
from tests.support.network import Network


def idle_seconds(bundle):
    states = bundle.json("cluster/autoscaler.json")["status"]["cluster_resource_state"]["node_states"]
    return next(int(s.get("idle_duration_ms", 0)) / 1000 for s in states if "worker" in s["total_resources"])


def test_an_idle_node_is_read_over_http_and_scales_down_as_if_left_alone():
    with Network() as network:
        head, worker = network.add("head"), network.add("worker")
        removed, config_file = head.folder / "removed", head.folder / "autoscaling.yaml"

        def configure(idle_timeout_seconds):
            config = autoscaling_config(f"{head.address}:6379", idle_timeout_seconds, head_cpus=1)
            config["provider"] |= {
                "module": "tests.support.second_host_provider.SecondHostProvider",
                "use_node_id_as_ip": False,
                "addresses": {"head": head.address, "worker": worker.address},
                "removed": str(removed),
            }
            # The autoscaler reads the file again before every round.
            config_file.with_suffix(".new").write_text(json.dumps(config))
            config_file.with_suffix(".new").replace(config_file)

        def collect(*arguments):
            return Collected(head.collect("--sample=0.2", *arguments))

        configure(idle_timeout_seconds=3600)
        autoscaler = {
            "PYTHONPATH": str(ROOT),
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "AUTOSCALER_HEARTBEAT_TIMEOUT_S": "3600",
        }
        head.start_ray(f"--autoscaling-config={config_file}", address=head.address, cpus=1, env=autoscaler)
        worker.start_ray(
            '--resources={"worker": 1}', address=worker.address, join=f"{head.address}:6379", cpus=1
        )

        assert collect("--wake-idle").ways["worker"] == "ray"
        first, second = collect(), collect()
        for bundle in (first, second):
            assert bundle.ways["worker"] == "dashboard"
            assert "--wake-idle" in bundle.gaps["worker", "ray"]
            assert "hosts/worker/logs/raylet.out" in bundle.files
        # The idle clock ran on through the whole of the first collection.
        passed = second.json("hosts/head/host.json")["time"] - first.json("hosts/head/host.json")["time"]
        assert idle_seconds(second) > idle_seconds(first) + passed / 2

        # Longer than a collection, so that collecting without pause would hold the node if it woke it.
        configure(idle_timeout_seconds=idle_seconds(second) + 2 * passed)
        wait_until(lambda: removed.exists() or not collect(), "the node to be scaled down", 180)
