"""Stages the failures in this folder on a host. Each scene returns what a user would have seen printed."""

import shutil
from pathlib import Path

from tests.support.hosts import OBJECT_STORE_BYTES

NO_DASHBOARD = "--include-dashboard=false"
FAST_HEALTH_CHECKS = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "500"}


def run_driver(host, name):
    shutil.copy(Path(__file__).with_name(f"{name}.py"), host.folder / "train.py")
    # Lines that workers print reach the driver a moment later.
    command = f"{host.python} -u -c 'import runpy, time; runpy.run_path(\"train.py\"); time.sleep(1)' 2>&1"
    return host.run("sh", "-c", command, check=False).stdout


def scene(driver, *options, **env):
    def stage(host):
        host.start_ray(*options, env=env)
        return run_driver(host, driver)

    return stage


def _start(host, *options, env=None):
    size = f"--object-store-memory={OBJECT_STORE_BYTES}"
    result = host.ray("start", "--head", "--node-ip-address=127.0.0.1", size, *options, env=env, check=False)
    return result.stdout + result.stderr


def small_shm(host):
    host.run("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", "/dev/shm")
    return _start(host, NO_DASHBOARD)


def broken_package(host):
    """A package that the dashboard and the agent need cannot be imported."""
    fault = "import sys\nif 'dashboard' in sys.argv[0]: raise TypeError('built for another aiohttp')\n"
    (host.folder / "aiohttp_cors.py").write_text(fault)
    return _start(host, env={"PYTHONPATH": str(host.folder)})


SCENES = {
    "crashes": scene("crashes"),
    "failed-check": scene("failed_check", NO_DASHBOARD),
    "shutdown": scene("shutdown", NO_DASHBOARD),
    "dead-agent": scene("dead_agent", NO_DASHBOARD, **FAST_HEALTH_CHECKS),
    "oom-monitor": scene("oom_monitor", RAY_memory_usage_threshold="0.001"),
    "full-store": scene("full_store", NO_DASHBOARD, RAY_verbose_spill_logs="50000000"),
    "full-disk": scene("full_store", NO_DASHBOARD, RAY_local_fs_capacity_threshold="0.0001"),
    "small-shm": small_shm,
    "broken-package": broken_package,
}
