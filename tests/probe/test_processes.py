import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from raydoctor.collect.transports.stream import LOADER
from raydoctor.probe.interpreter import Interpreter
from raydoctor.probe.node import pyspy
from raydoctor.probe.node.processes import details_with_secrets, sample_processes
from raydoctor.probe.node.pyspy import busiest
from raydoctor.probe.operating_system.process_info import ProcessInfo
from raydoctor.probe.roles import assign_roles, role_of
from raydoctor.probe.sources import Skipped
from raydoctor.redact.redactor import Redactor
from tests.support.hosts import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_a_real_zombie_and_an_oddly_named_process_are_read(tmp_path):
    (tmp_path / "a) R (b").symlink_to("/bin/sh")
    with (
        subprocess.Popen(["sh", "-c", "exit 3"]) as zombie,
        subprocess.Popen([tmp_path / "a) R (b", "-c", "read private"], stdin=subprocess.PIPE) as odd,
    ):
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        rows = {row["pid"]: row for row in sample_processes(0.05, str(tmp_path), ())}
    assert rows[zombie.pid].items() >= {"state": "Z", "lasting": True, "exit_status": 3 << 8}.items()
    assert (rows[odd.pid]["name"], rows[odd.pid]["ppid"]) == ("a) R (b", os.getpid())
    assert "command" not in rows[odd.pid]


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="the kernel does not count waiting")
def test_threads_that_share_a_core_are_seen_to_wait_for_it():
    with ExitStack() as stack:
        spinners = [
            stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"])) for _ in range(3)
        ]
        for spinner in spinners:
            stack.callback(spinner.kill)
            os.sched_setaffinity(spinner.pid, [min(os.sched_getaffinity(0))])
        rows = {row["pid"]: row for row in sample_processes(1, "", ())}
    for spinner in spinners:
        (thread,) = rows[spinner.pid]["threads"]
        assert 0 < thread["cpu_percent"] < thread["waiting_percent"]


def test_without_the_schedulers_account_cpu_time_comes_from_ticks(monkeypatch):
    monkeypatch.setattr("raydoctor.probe.operating_system.procfs._scheduler_times", lambda folder: None)
    row = next(row for row in sample_processes(0, "", ()) if row["pid"] == os.getpid())
    assert row["threads"][0]["cpu_seconds"][1] > 0
    assert "waiting_percent" not in row["threads"][0]


def test_a_starved_worker_is_profiled_before_a_daemon_that_got_more():
    worker = {"cpu_percent": 2, "threads": [{"waiting_percent": 97}]}
    daemons = [{"cpu_percent": 5, "threads": [{"waiting_percent": 4}, {}]}] * 6
    assert busiest([*daemons, worker])[0] is worker


def test_a_gpu_holder_keeps_its_command_and_settings_but_no_credential(tmp_path):
    environment = {"CUDA_VISIBLE_DEVICES": "1", "RAY_AUTH_TOKEN": "x", "VLLM_API_KEY": "y", "EDITOR": "vi"}
    with subprocess.Popen(["/bin/cat", "-u"], stdin=subprocess.PIPE, env=environment) as holder:

        def sampled():
            rows = sample_processes(0, str(tmp_path), {holder.pid})
            return next((row for row in rows if row.get("command") == "/bin/cat -u"), None)

        assert wait_until(sampled, "the process")["environment"] == {"CUDA_VISIBLE_DEVICES": "1"}


def test_a_password_with_spaces_and_the_whole_environment_are_learnt():
    argv = ["/bin/sh", "-c", "echo; read line", "--password", "correct horse battery"]
    redactor, pipes = Redactor(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, env={"ANY": "hunter2hunter2"}, **pipes) as driver:
        driver.stdout.readline()
        for detail in details_with_secrets([{"pid": driver.pid, "environment": {}}]):
            redactor.learn(json.loads(detail))
    assert redactor.text(" ".join([*argv[3:], "hunter2hunter2"])) == "--password [masked] [masked]"


def test_processes_may_vanish_during_the_scan(tmp_path):
    with subprocess.Popen(["sh", "-c", "for i in $(seq 300); do /bin/true & done; wait"]):
        assert all(any(row["pid"] == os.getpid() for row in sample_processes(0, "", ())) for _ in range(5))


@pytest.mark.parametrize(
    ("command", "role"),
    [
        ("/x/ray/core/src/ray/raylet/raylet --node_id=ab", "raylet"),
        ("python -u /x/ray/autoscaler/_private/monitor.py", "monitor"),
        ("python -u /x/ray/_private/log_monitor.py", "log_monitor"),
        ("ray::DashboardAgent", "agent"),
        ("ray::Trainer.step", "worker"),
        ("vim /x/ray/dashboard/agent.py", ""),
        ("tail -f raylet", ""),
    ],
)
def test_roles(command, role):
    assert role_of(command.split()) == role


def test_a_missing_py_spy_is_a_gap_that_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Skipped, match=r"pip install py-spy.*raydoctor\[stacks\]"):
        pyspy._find(Interpreter({"python": str(tmp_path / "python")}), None)


def test_a_probe_that_runs_inside_a_job_is_not_part_of_that_job():
    argvs = {
        2: ["ray::Trainer"],
        3: ["python", "-c", LOADER],
        4: ["python", "-m", "ray"],
        5: ["python", "a.py"],
    }
    parents = {2: 1, 3: 2, 4: 3, 5: 2}
    processes = {pid: ProcessInfo("python", "S", parent, 0, 0, 1, 0) for pid, parent in parents.items()}
    roles = assign_roles(processes, argvs, "", ())
    assert {pid: role.name for pid, role in roles.items()} == {2: "worker", 5: "descendant"}
