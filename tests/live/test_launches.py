"""A real autoscaler whose provider refuses one node type and is slow with another."""

import json

from raydoctor.demo.autoscaling import autoscaling_config, autoscaling_environment
from tests.support.analysis import alarms, diagnose_path, only
from tests.support.hosts import Host

PROVIDER = """
import time
import demo_provider
from ray.autoscaler.node_launch_exception import NodeLaunchException

class Provider(demo_provider.Provider):
    def create_node_with_resources_and_labels(self, config, tags, count, resources, labels):
        if "scarce" in resources:
            raise NodeLaunchException("InsufficientInstanceCapacity", "None left in this zone.", None)
        time.sleep(3600)
"""
SCENE = """
import json, time
import ray
from ray.experimental.internal_kv import _internal_kv_get

ray.init(address="auto")

def wait_for(condition):
    while not condition(json.loads(_internal_kv_get("__autoscaling_status") or "{}")):
        time.sleep(0.2)

@ray.remote(resources={"scarce": 1})
def refused(): pass

@ray.remote(resources={"worker": 1})
def patient(): pass

first = refused.remote()
wait_for(lambda status: "InsufficientInstanceCapacity" in str(status))
second, group = patient.remote(), ray.util.placement_group([{"worker": 1}])
# Waiting work counts after 5 s.
settled = time.time() + 6
wait_for(lambda status: "worker" in status["autoscaler_report"]["pending_launches"])
wait_for(lambda status: status["time"] > settled)
print("READY")
"""


def test_work_is_reported_under_a_failed_launch_and_not_while_its_node_is_coming():
    with Host() as host:
        config = autoscaling_config("127.0.0.1:6379", idle_timeout_seconds=60, head_cpus=1) | {
            "max_workers": 4
        }
        config["provider"]["module"] = "fickle.Provider"
        scarce = {"resources": {"CPU": 1, "scarce": 1}, "node_config": {}, "max_workers": 1}
        config["available_node_types"]["scarce"] = scarce
        (host.folder / "fickle.py").write_text(PROVIDER)
        (host.folder / "cluster.yaml").write_text(json.dumps(config))
        env = autoscaling_environment(1)
        env["PYTHONPATH"] += f":{host.folder}"
        host.start_ray(f"--autoscaling-config={host.folder}/cluster.yaml", cpus=1, env=env)
        host.drive(SCENE)
        report = diagnose_path(host.collect("--no-analyze"))
    assert alarms(report) == {"node-launch-failed", "demand-starved"}
    launch, starved = only(report, "node-launch-failed"), only(report, "demand-starved")
    assert "`scarce`: the cloud has no capacity" in launch.title
    assert ("`refused`" in starved.title, starved.caused_by) == (True, launch.id)
