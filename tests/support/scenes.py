"""Stage the demo's scenes, and their healthy twins, on a test host."""

import time

from raydoctor.demo.autoscaling import STAGING
from tests.support.autoscaling import start_autoscaling_head

IDLE_TIMEOUT_SECONDS = 6


def stage(host, *scenes):
    script = f"import runpy\nrunpy.run_path({str(STAGING / 'demo_scenes.py')!r}, run_name='__main__')"
    host.drive(script, "127.0.0.1:6379", "http://127.0.0.1:8265", *scenes)


def stage_incidents(host, autoscaler_version):
    """The five founding incidents, and a placement group that fits nowhere. The host must not reap."""
    start_autoscaling_head(host, version=autoscaler_version, idle_timeout_seconds=IDLE_TIMEOUT_SECONDS)
    stage(host, "held_node", "pending_group")
    idle_since = time.monotonic()
    stage(host, "finished_jobs", "supervisor_segfault", "leaked_workers", "busy_async_actor")
    # The fault is the passing of time: the node must outstay its timeout.
    time.sleep(max(idle_since + 3 * IDLE_TIMEOUT_SECONDS - time.monotonic(), 1))
