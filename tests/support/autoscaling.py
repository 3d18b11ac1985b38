"""A real autoscaler on one test host, with Ray's fake provider starting the worker nodes."""

import json

from raydoctor.demo.autoscaling import autoscaling_config, autoscaling_environment


def start_autoscaling_head(host, *arguments, version=1, idle_timeout_seconds=6, cpus=2):
    """Workers have one CPU and one `worker` resource: ask for `resources={"worker": 1}` to bring one up."""
    config = host.folder / "autoscaling.yaml"
    # Autoscaler v1 starts a second node for the same task if the first is slow to come up.
    settings = autoscaling_config("127.0.0.1:6379", idle_timeout_seconds, cpus) | {"max_workers": 1}
    config.write_text(json.dumps(settings))
    host.start_ray(
        f"--autoscaling-config={config}", *arguments, cpus=cpus, env=autoscaling_environment(version)
    )
