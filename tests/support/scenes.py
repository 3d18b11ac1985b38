"""Stage the demo's scenes, and their healthy twins, on a test host."""

import time

from raydoctor.demo.autoscaling import STAGING
from tests.support.autoscaling import start_autoscaling_head

IDLE_TIMEOUT_SECONDS = 6


def stage(host, *scenes):
    script = f"import runpy\nrunpy.run_path({str(STAGING / 'demo_scenes.py')!r}, run_name='__main__')"
    host.drive(script, "127.0.0.1:6379", "http://127.0.0.1:8265", *scenes)


def start_head(host):
    """Each Ray gets the autoscaler that `ray up` would give it."""
    version = host.run(host.python, "-c", "import importlib.metadata as m; print(m.version('ray'))").stdout
    autoscaler = 2 if int(version.split(".")[1]) >= 50 else 1
    start_autoscaling_head(host, version=autoscaler, idle_timeout_seconds=IDLE_TIMEOUT_SECONDS)


def stage_healthy_twins(host):
    """What each incident looks like when nothing is wrong. The host must reap."""
    start_head(host)
    stage(host, "finished_jobs", "worker_pool", "placed_group", "freed_node", "busy_plain_actor")


def stage_incidents(host):
    """The five founding incidents, and a placement group that fits nowhere. The host must not reap."""
    start_head(host)
    stage(host, "held_node", "pending_group")
    idle_since = time.monotonic()
    stage(host, "finished_jobs", "supervisor_segfault", "leaked_workers", "busy_async_actor")
    # The fault is the passing of time: the node must outstay its timeout.
    time.sleep(max(idle_since + 3 * IDLE_TIMEOUT_SECONDS - time.monotonic(), 1))
