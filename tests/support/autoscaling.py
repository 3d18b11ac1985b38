"""A real autoscaler on one test host, with Ray's fake provider starting the worker nodes."""

import json

from raydoctor.demo.autoscaling import autoscaling_config, autoscaling_environment


def start_autoscaling_head(host, *arguments, version=1, idle_timeout_seconds=6, cpus=2):
    """Workers have one CPU and one `worker` resource: ask for `resources={"worker": 1}` to bring one up."""
    config = host.folder / "autoscaling.yaml"
    config.write_text(json.dumps(autoscaling_config("127.0.0.1:6379", idle_timeout_seconds, cpus)))
    host.start_ray(
        f"--autoscaling-config={config}", *arguments, cpus=cpus, env=autoscaling_environment(version)
    )
