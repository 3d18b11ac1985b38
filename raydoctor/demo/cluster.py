"""Start the demo's cluster on loopback, with its own folders and ports, and stage its faults."""

import importlib.util
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from raydoctor.collect import subprocesses
from raydoctor.demo.autoscaling import (
    OBJECT_STORE_BYTES,
    STAGING,
    autoscaling_config,
    autoscaling_environment,
)
from raydoctor.errors import RaydoctorError

IDLE_TIMEOUT_SECONDS = 6
# The faults that must last come first. The busy actor comes late, because it takes a core.
SCENES = {
    "held_node": "Leaving a result on a worker node, which then cannot scale down",
    "slow_job": "Starting a job in which one task hangs",
    "finished_jobs": "Running three jobs under an init that never reaps",
    "supervisor_segfault": "Crashing a job's supervisor with SIGSEGV",
    "failed_job": "Running a job that raises an exception",
    "leaked_workers": "Holding objects that idle workers own",
    "busy_async_actor": "Keeping an async actor busy",
    "straggler_has_lasted": "Waiting until the slow job has been slow for 30 s",
}
_HEAD_CPUS = 2
_PASSED_ON = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "TZ")


@contextmanager
def troubled_cluster(progress: Callable[[str], None]) -> Iterator[str]:
    """Yield the GCS's address. On exit, end every process that the demo started."""
    python = _python_with_ray()
    # Ray's socket paths must stay short, so TMPDIR is not used.
    with tempfile.TemporaryDirectory(prefix="raydoctor-", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder, ports = Path(name), _free_ports(6)
        address = f"127.0.0.1:{ports[0]}"
        stage = [python, str(STAGING / "demo_scenes.py"), address, f"http://127.0.0.1:{ports[1]}", *SCENES]
        commands = json.dumps([_ray_start(python, folder, address, ports), stage])
        progress("Starting a throwaway Ray cluster")
        with subprocesses.start(
            [sys.executable, "-m", "raydoctor.demo.careless_init", commands],
            env=_environment(folder, ports),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as init:
            try:
                _follow(init, progress)
                yield address
            finally:
                init.communicate()


def _follow(init: subprocess.Popen[str], progress: Callable[[str], None]) -> None:
    assert init.stdout
    output = []
    for line in map(str.strip, init.stdout):
        if line == "READY":
            return
        if line == "FAILED":
            break
        if line in SCENES:
            progress(SCENES[line])
        output.append(line)
    raise RaydoctorError("The demo's cluster failed. Ray said:\n" + "\n".join(output[-15:]))


def _python_with_ray() -> str:
    if sys.platform != "linux":
        raise RaydoctorError("The demo needs Linux. `raydoctor analyze` on a bundle works here too.")
    if importlib.util.find_spec("ray"):
        return sys.executable
    command = shutil.which("ray")
    if command and (python := Path(command).resolve().with_name("python")).exists():
        return str(python)
    raise RaydoctorError("The demo needs Ray: pip install 'ray[default]'")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def _ray_start(python: str, folder: Path, address: str, ports: list[int]) -> list[str]:
    config = folder / "autoscaling.yaml"
    config.write_text(json.dumps(autoscaling_config(address, IDLE_TIMEOUT_SECONDS, _HEAD_CPUS)))
    options = {
        "node-ip-address": "127.0.0.1",
        "port": ports[0],
        "dashboard-port": ports[1],
        "dashboard-agent-listen-port": ports[2],
        "ray-client-server-port": ports[3],
        "min-worker-port": 0,
        "max-worker-port": 0,
        "num-cpus": _HEAD_CPUS,
        "num-gpus": 0,
        "object-store-memory": OBJECT_STORE_BYTES,
        "temp-dir": folder / "ray",
        "autoscaling-config": config,
    }
    return [
        python,
        "-m",
        "ray.scripts.scripts",
        "start",
        "--head",
        *(f"--{k}={v}" for k, v in options.items()),
    ]


def _environment(folder: Path, ports: list[int]) -> dict[str, str]:
    # With this file in HOME, the dashboard does not ask the cloud metadata address where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    environment |= autoscaling_environment(version=1)
    return environment | {
        "PYTHONPATH": os.pathsep.join([str(STAGING), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "HOME": str(folder),
        # Ray needs a token from 2.61. Older releases ignore it.
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_TMPDIR": str(folder),
        "TMPDIR": str(folder),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "DASHBOARD_METRIC_PORT": str(ports[4]),
        "AUTOSCALER_METRIC_PORT": str(ports[5]),
    }
