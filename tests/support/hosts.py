"""Private hosts for live tests: their own network, process table, host name, HOME and /tmp/ray.

Everything started on a host ends with it, so no test ever has to find or stop Ray's processes.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from tests.support.analysis import ROOT

# The interpreter that runs Ray; raydoctor itself always runs in the tests' own.
RAY_PYTHON = os.environ.get("RAYDOCTOR_TEST_RAY_PYTHON", sys.executable)
OBJECT_STORE_BYTES = 100_000_000
TOKEN = "9f3b1c7e5a2d4f60b8e1a7c3d5f90e24"

_AS_ROOT = [] if not hasattr(os, "geteuid") or os.geteuid() == 0 else ["--map-root-user"]
_UNSHARE = ["unshare", *_AS_ROOT, "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
_SET_UP = """
hostname "$0" && ip link set lo up && mkdir -p /tmp/ray && mount --bind "$1" /tmp/ray && shift && exec "$@"
"""
_REAPING_INIT = (
    "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); print(flush=True); signal.pause()"
)
_NON_REAPING_INIT = ["sh", "-c", "echo; exec sleep infinity"]


def require(available, reason):
    """Skip a test that cannot run here. CI installs everything, so there it fails instead."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def namespaces_work():
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    return tools and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def wait_until(condition, what, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def children(pid):
    """Return the pids of a process's children, as seen from outside any host."""
    found = set()
    for thread in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found.update(map(int, thread.read_text().split()))
    return found


class Host:
    """`folder` is the working directory, seen alike from inside and outside; `ray_tmp` is its /tmp/ray.

    `token` goes in ~/.ray/auth_token. Ray needs it from 2.61, and before that ignores it by default.
    """

    def __init__(self, name="head", *, reaper=True, python=RAY_PYTHON, env=None, token=TOKEN):
        require(namespaces_work(), "needs unshare, nsenter, ip and the right to make namespaces")
        self.name, self.python = name, python
        self.folder = Path(tempfile.mkdtemp(prefix="rd-"))
        self.ray_tmp = self.folder / "ray"
        self.ray_tmp.mkdir()
        home = self.folder / "home"
        home.mkdir()
        # With this file, Ray's dashboard does not ask the cloud metadata address where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        if token:
            (home / ".ray").mkdir()
            (home / ".ray/auth_token").write_text(token)
        self.env = {
            "PATH": f"{Path(python).parent}:{os.environ['PATH']}",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # On a busy machine Serve kills a proxy that is still starting, and `serve.run` then raises.
            "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
            **(env or {}),
        }
        init = [sys.executable, "-c", _REAPING_INIT] if reaper else _NON_REAPING_INIT
        self._holder = subprocess.Popen(
            [*_UNSHARE, "sh", "-c", _SET_UP, name, self.ray_tmp, *init], stdout=subprocess.PIPE, env=self.env
        )
        assert self._holder.stdout.readline(), "the host did not start"
        (self.init_pid,) = children(self._holder.pid)
        # Ends the host if pytest is killed, which closes this pipe.
        guard = ["sh", "-c", 'read line; kill -KILL "$0"', str(self._holder.pid)]
        self._started = [subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True)]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._holder.kill()
        self._holder.communicate()
        for process in self._started:
            process.kill()
            process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def enter(self):
        """The command prefix that runs something on this host."""
        user = ["--user", "--preserve-credentials"] if _AS_ROOT else []
        spaces = ["--net", "--uts", "--pid", "--mount"]
        return ["nsenter", "--target", str(self.init_pid), *user, *spaces, f"--wd={self.folder}"]

    def spawn(self, *command, env=None, **options):
        process = subprocess.Popen([*self.enter, *map(str, command)], env=self.env | (env or {}), **options)
        self._started.append(process)
        return process

    def run(self, *command, env=None, check=True, timeout=180, **options):
        # Files, not pipes: a daemon that the command starts would hold a pipe open.
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            process = self.spawn(
                *command, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err, **options
            )
            process.wait(timeout)
            out.seek(0)
            err.seek(0)
            result = subprocess.CompletedProcess(command, process.returncode, out.read(), err.read())
        result.pid = process.pid
        assert not check or result.returncode == 0, f"{command} failed:\n{result.stdout}\n{result.stderr}"
        return result

    def process_names(self):
        """Return the name of every process on this host, zombies included, by pid."""
        names = {}
        for path in Path(f"/proc/{self.init_pid}/root/proc").glob("[0-9]*/comm"):
            with suppress(OSError):
                names[int(path.parent.name)] = path.read_text().strip()
        return names

    def ray(self, *arguments, **options):
        return self.run(self.python, "-m", "ray.scripts.scripts", *arguments, **options)

    def start_ray(self, *arguments, address="127.0.0.1", join=None, cpus=2, env=None):
        """Start a head, or with `join="ip:port"` a worker node.

        Ray's start-up has timeouts that a busy machine can miss, so it gets a second try. Nothing else does.
        """
        role = f"--address={join}" if join else "--head"
        size = [f"--num-cpus={cpus}", f"--object-store-memory={OBJECT_STORE_BYTES}"]
        command = ["start", role, f"--node-ip-address={address}", *size, *arguments]
        earlier = self._sessions()
        for _ in range(2):
            # Linux shares the CPU between sessions, so other work cannot starve Ray's low-priority workers.
            result = self.ray(*command, env=env, check=False, start_new_session=True)
            output = result.stdout + result.stderr
            if result.returncode == 0 and "Failed to start the dashboard" not in output:
                # An older `ray start` returns before the node's agent serves metrics and logs.
                if self.python != sys.executable:
                    wait_until(self._has_agent, f"the agent on {self.name}")
                return
            warnings.warn(f"Ray did not start on {self.name}:\n{output}", stacklevel=2)
            with suppress(ProcessLookupError):
                os.killpg(result.pid, signal.SIGKILL)
            for session in self._sessions() - earlier:
                shutil.rmtree(session, ignore_errors=True)
        pytest.fail(f"Ray did not start on {self.name}, twice:\n{output}")

    def wait_for_status(self, address="127.0.0.1:6379"):
        """Until the autoscaler's first report, `ray status` is a gap."""

        def has_status():
            return "Resources" in self.ray("status", f"--address={address}", check=False).stdout

        wait_until(has_status, "the autoscaler's first status")

    def _has_agent(self):
        log = max(self._sessions(), key=lambda session: session.name) / "logs/dashboard_agent.log"
        return log.exists() and re.search(r"Loaded \d+ modules", log.read_text())

    def _sessions(self):
        return {*self.ray_tmp.glob("session_2*"), *self.ray_tmp.glob("*/session_2*")}

    def drive(self, script, *arguments, env=None):
        """Run a Python script until it prints READY; it then stays connected.

        Output goes to `driver-N.out` in the host's folder.
        """
        path = self.folder / f"driver-{len(self._started)}.py"
        path.write_text(textwrap.dedent(script) + "\nimport time\ntime.sleep(3600)\n")
        output = path.with_suffix(".out")
        with output.open("w") as log:
            process = self.spawn(self.python, "-u", path, *arguments, env=env, stdout=log, stderr=log)

        def ready():
            assert process.poll() is None, "the driver ended"
            # Anywhere in a line: another thread prints the workers' output, and may be halfway through one.
            return re.search(r"(?<!AL)READY", output.read_text(errors="replace"))

        try:
            wait_until(ready, "the scene to be staged", 150)
        except AssertionError:
            print(output.read_text(errors="replace")[-3000:])
            raise

    def raydoctor(self, *arguments, env=None, **options):
        env = {"PYTHONPATH": str(ROOT), **(env or {})}
        return self.run(sys.executable, "-m", "raydoctor", *arguments, env=env, **options)

    def collect(self, *arguments, **options):
        """Run `raydoctor collect` here and return the bundle's path."""
        path = self.folder / f"bundle-{len(self._started)}.zip"
        self.raydoctor("collect", "-o", path, *arguments, **options)
        return path
