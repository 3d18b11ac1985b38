"""Figures that a test machine may lack (cgroup v2, GPUs) come from stand-ins in the documented formats."""

import os
import time

import pytest

from raydoctor.probe.node import gpus
from raydoctor.probe.node.cgroup import cgroup_limits
from raydoctor.probe.node.gpus import read_gpus
from raydoctor.probe.node.kernel import with_wall_clock
from raydoctor.probe.node.perf import fold


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


def test_cgroup_v2_takes_the_tightest_limit_among_ancestors(tmp_path):
    pod = {
        "memory.max": 4000,
        "memory.current": 3500,
        "pids.max": 1024,
        "pids.current": 900,
        "cpu.max": "max 100000",
    }
    container = {"memory.max": "max", "memory.events": "oom 3\noom_kill 2", "cpu.max": "150000 100000"}
    write(tmp_path, {"cgroup.controllers": "cpu memory pids"})
    write(tmp_path / "pod", pod)
    write(tmp_path / "pod/ray", container)
    expected = {"version": 2, "memory_limit": 4000, "memory_used": 3500, "oom_kills": 2, "cpu_limit": 1.5}
    assert cgroup_limits("0::/pod/ray\n", str(tmp_path)).items() >= {**expected, "pids_limit": 1024}.items()


@pytest.mark.parametrize("leaf", ["system/leaf", "system"])
def test_with_resource_isolation_the_oom_count_includes_the_workers_group(tmp_path, leaf):
    write(tmp_path, {"cgroup.controllers": "memory"})
    write(tmp_path / "ray-node_ab12", {"memory.events": "oom_kill 3"})
    write(tmp_path / "ray-node_ab12" / leaf, {"memory.events": "oom_kill 0"})
    assert cgroup_limits(f"0::/ray-node_ab12/{leaf}\n", str(tmp_path))["oom_kills"] == 3


def test_cgroup_v1_in_a_container_that_sees_only_its_own_group(tmp_path):
    write(
        tmp_path / "memory",
        {"memory.limit_in_bytes": 9223372036854771712, "memory.oom_control": "oom_kill 1"},
    )
    write(tmp_path / "cpu", {"cpu.cfs_quota_us": 200000, "cpu.cfs_period_us": 100000})
    write(tmp_path / "pids", {"pids.max": "max"})
    limits = cgroup_limits(
        "4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n2:pids:/docker/ab\n", str(tmp_path)
    )
    expected = {"version": 1, "memory_limit": None, "oom_kills": 1, "cpu_limit": 2, "pids_limit": None}
    assert limits.items() >= expected.items()


def test_gpus_get_their_own_processes_and_unknown_figures_stay_unknown(tmp_path, monkeypatch):
    script = """#!/bin/sh
case $1 in
--query-gpu=*) echo '0, NVIDIA A10G, 00000000:00:1E.0, 550.54, 23028, 1024, 97, 2'
  echo 'Unable to determine the device handle for GPU0000:00:1D.0: Unknown Error'
  echo '1, NVIDIA A10G, 00000000:00:1F.0, 550.54, 23028, 0, [N/A], [N/A]' ;;
*) echo '00000000:00:1E.0, 4242, 1000' ;;
esac"""
    write(tmp_path, {"nvidia-smi": script})
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    busy, free = read_gpus(30)["gpus"]
    assert (busy["uncorrected_ecc_errors"], busy["processes"]) == (2, [{"pid": 4242, "memory": 1000 << 20}])
    assert (free["uncorrected_ecc_errors"], free["processes"]) == (None, [])


def test_in_a_container_gpu_pids_count_only_if_they_have_the_cuda_device_open(tmp_path, monkeypatch):
    monkeypatch.setattr("raydoctor.probe.operating_system.procfs.in_root_pid_namespace", lambda: False)
    monkeypatch.setattr(gpus, "_CUDA_DEVICE", str(tmp_path / "nvidia-uvm"))
    assert not gpus._are_local({os.getpid()})
    with (tmp_path / "nvidia-uvm").open("w"):
        assert gpus._are_local({os.getpid()})
        assert not gpus._are_local({os.getpid(), os.getppid()})


def test_kernel_messages_start_with_the_session():
    booted = time.mktime((2024, 3, 1, 12, 0, 0, 0, 0, -1))
    messages = "<6>[    1.000000] booting\n<3>[  120.500000] Out of memory: Killed process 9 (ray::f)\n"
    expected = "2024-03-01 12:02:00 kernel: Out of memory: Killed process 9 (ray::f)\n"
    assert with_wall_clock(messages, booted, booted + 60) == expected


def test_perf_samples_fold_under_their_thread():
    sample = "ray::IDLE   413/479  \n\t 7f01 builtin_sum\n\t 7f02 std::f(int, char)\n\n"
    other = "AsyncIO Thread 413/480 \n\t 7f03 epoll_wait\n\n"
    assert fold(sample + other + sample).splitlines() == [
        "ray::IDLE 413/479;std::f(int, char);builtin_sum 2",
        "AsyncIO Thread 413/480;epoll_wait 1",
    ]
