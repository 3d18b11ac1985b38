"""Kills by the kernel and by Kubernetes cannot be staged in a test, so these follow their formats by hand."""

import pytest

from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import alarms, diagnose_files, diagnose_text, found, only

WORKER = "c" * 56
DEATH = (
    "[2024-03-01 10:00:01,000 W 9 9] (raylet) node_manager.cc:1: A worker died or was killed while executing "
    f"a task by an unexpected system error. Worker ID: {WORKER} Worker PID: 4242 Worker exit type: "
    "SYSTEM_ERROR\n"
)


def kill(name, pid=4242):
    return (
        "2024-03-01 10:00:00 kernel: memory: usage 8388608kB, limit 8388608kB, failcnt 91\n"
        f"2024-03-01 10:00:00 kernel: oom-kill:constraint=CONSTRAINT_MEMCG,task={name},pid={pid},uid=1000\n"
        f"2024-03-01 10:00:00 kernel: Memory cgroup out of memory: Killed process {pid} ({name}) "
        "total-vm:9000000kB, anon-rss:7000000kB, file-rss:0kB, shmem-rss:812500kB\n"
    )


def diagnose_host(kernel=None, died=True, **host):
    files = {"hosts/a/host.json": host, "hosts/a/logs/raylet.out": DEATH if died else "\n"}
    if died:
        files[f"hosts/a/logs/worker-{WORKER}-01000000-4242.err"] = ":job_id:01000000\n:actor_name:Trainer\n"
    if kernel:
        files["hosts/a/kernel.log"] = kernel
    return diagnose_files(files, hosts=[HostEntry(name="a", addresses=["10.0.0.4"])])


@pytest.mark.parametrize(
    ("kernel", "own_pids"),
    [
        (kill("ray::Trainer.fi"), True),
        (kill("pt_main_thread"), True),
        (kill("ray::Trainer.fi", 990_001), False),
    ],
    ids=["by-pid", "renamed", "in-a-container"],
)
def test_a_kernel_kill_is_tied_to_the_worker_that_vanished(kernel, own_pids):
    report = diagnose_host(kernel, root_pid_namespace=own_pids)
    killed = only(report, "oom-kernel")
    assert (killed.title, killed.count) == ("The kernel killed actor Trainer for lack of memory", 1)
    assert "limit of 8.6 GB" in killed.summary
    assert "held 8.0 GB" in killed.summary
    assert only(report, "worker-died").caused_by == killed.id


@pytest.mark.parametrize(
    ("kernel", "host"),
    [
        (kill("postgres", 77), {"root_pid_namespace": True}),
        (kill("python", 77), {"root_pid_namespace": True}),
        (kill("python"), {"root_pid_namespace": False}),
        (kill("ray::Trainer.fi"), {"root_pid_namespace": False, "cgroup": {"oom_kills": 0}}),
    ],
    ids=["other-program", "other-python", "pid-of-another-namespace", "other-container"],
)
def test_other_kills_on_the_machine_are_not_rays(kernel, host):
    assert alarms(diagnose_host(kernel, **host)) == {"worker-died"}


def test_a_groups_count_of_kills_explains_only_workers_that_vanished():
    cgroup = {"oom_kills": 1, "memory_limit": 8e9}
    report = diagnose_host(cgroup=cgroup)
    assert only(report, "worker-died").caused_by == only(report, "oom-kernel").id
    assert not alarms(diagnose_host(cgroup=cgroup, died=False))


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("[812.5] Out of memory: Kill process 77 (raylet) score 901 or sacrifice child", "killed the raylet"),
        ("[812.5] Out of memory: Killed process 77 (python3) total-vm:1kB", "killed python3"),
        (
            "Warning SystemOOM node/n1 System OOM encountered, victim process: ray::fit, pid: 77",
            "killed ray::fit",
        ),
        ("demo-head-x7k2p   0/1   OOMKilled   3 (20s ago)   9m", "Head pod demo-head-x7k2p was OOMKilled"),
        ('"terminated": {"exitCode": 137, "reason": "OOMKilled"}', "A pod was OOMKilled"),
        ("Message: The node was low on resource: memory. Container ray-worker was using 9Gi", "evicted"),
    ],
)
def test_pasted_kills(text, title):
    assert title in only(diagnose_text(text), "oom-kernel").title


@pytest.mark.parametrize(
    "text",
    [
        "Maybe the pod was OOMKilled?",
        "Reason: Error\nExit Code: 137",
        "Out of memory: Killed process 7 (chrome)",
    ],
)
def test_pasted_text_that_shows_no_kill_of_rays(text):
    assert not diagnose_text(text).findings


def test_kubectl_describe_gives_the_pod_the_container_and_its_limit():
    text = """Name:             demo-head-x7k2p
Namespace:        default
Containers:
  ray-head:
    Container ID:  containerd://0f30
    Last State:     Terminated
      Reason:       OOMKilled
      Exit Code:    137
    Restart Count:  3
    Limits:
      cpu:     2
      memory:  4Gi
"""
    finding = only(diagnose_text(text), "oom-kernel")
    assert "`ray-head` of pod demo-head-x7k2p at its memory limit of 4Gi" in finding.summary
    assert "3 times" in finding.summary
    assert "num-cpus" in finding.remedy


def test_collected_pods():
    ended = {"terminated": {"reason": "OOMKilled", "finishedAt": "2024-03-01T10:00:00Z"}}
    statuses = [{"name": "sidecar", "state": {"running": {}}}, {"name": "ray", "lastState": ended}]
    pods = [
        {
            "metadata": {"name": "w-1"},
            "spec": {"containers": [{"name": "ray", "resources": {"limits": {"memory": "8Gi", "cpu": 2}}}]},
            "status": {"podIP": "10.0.0.4", "containerStatuses": statuses},
        },
        {
            "metadata": {"name": "w-2"},
            "status": {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."},
        },
        {"metadata": {"name": "w-3"}, "status": {"phase": "Running", "containerStatuses": None}},
    ]
    report = diagnose_files({"kubernetes/pods.json": pods})
    killed = only(report, "oom-kernel")
    assert (killed.nodes, killed.first_seen) == (["10.0.0.4"], "2024-03-01T10:00:00")
    assert "`ray` of pod w-1 at its memory limit of 8Gi" in killed.summary
    assert "w-2" in only(report, "disk-full").title


def monitor_report(*rows):
    return (
        "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.\n"
        f"Memory on the node (IP: 10.0.0.4, ID: {'a' * 56}) where the task (task ID: {'b' * 48}, name=score, "
        "pid=11, memory used=0.50GB) was running was 30.50GB / 32.00GB (0.953), which exceeds the memory "
        f"usage threshold of 0.95. Ray killed this worker (ID: {WORKER}). Top 10 memory "
        "users:\nPID\tMEM(GB)\tCOMMAND\n" + "".join(f"{100 + n}\t{row}\n" for n, row in enumerate(rows))
    )


@pytest.mark.parametrize(
    ("rows", "summary", "remedy"),
    [
        (
            ["25.00\tray::Cache.fill", "0.50\tray::score"],
            "`ray::Cache.fill` (pid 100) with 25 GB, not the one",
            "less",
        ),
        (["22.00\t/usr/bin/python /srv/train.py"], "`python train.py`", "not a worker"),
        (["20.00\t/opt/ray/core/src/ray/gcs/gcs_server --log_dir=/tmp"], "the GCS server", "--num-cpus=0"),
        (["7.00\tray::IDLE"] * 3, "Idle workers held 21 GB", "max_calls=1"),
        (["3.00\tray::score"] * 9, "9 processes of `ray::score` held 27 GB", "Run fewer"),
        (["0.30\tray::score"] * 10, "hold only 3 GB together", "/dev/shm"),
    ],
)
def test_the_monitors_report_says_who_had_the_memory(rows, summary, remedy):
    finding = only(diagnose_text(monitor_report(*rows)), "oom-ray-monitor")
    assert "task score" in finding.title
    assert "30.5 of 32 GB" in finding.summary
    assert summary in f"{finding.title} {finding.summary}"
    assert remedy in finding.remedy


def test_a_full_object_store_is_named_before_any_process():
    figures = "Object store memory usage: [- objects in use: 9\n- bytes in use: 21474836480\n]\nTop 10"
    finding = only(
        diagnose_text(monitor_report("0.50\tray::score").replace("Top 10", figures)), "oom-ray-monitor"
    )
    assert finding.title.startswith("The object store held 20 GB")
    assert "--object-store-memory" in finding.remedy


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.", 1),
        (
            "12 Workers (tasks / actors) killed due to memory pressure (OOM), 0 Workers crashed due to other",
            12,
        ),
        (
            (
                "ray._private.memory_monitor.RayOutOfMemoryError: More than 95% of the memory on node gpu-3"
                " is used"
            ),
            1,
        ),
        ("0 Workers (tasks / actors) killed due to memory pressure (OOM), 3 Workers crashed due to other", 0),
        ("torch.cuda.OutOfMemoryError: CUDA out of memory.", 0),
        ("    except ray.exceptions.OutOfMemoryError:", 0),
    ],
)
def test_short_forms_of_the_monitors_report(text, count):
    assert sum(finding.count for finding in found(diagnose_text(text), "oom-ray-monitor")) == count


def test_the_end_of_the_monitors_report_is_enough():
    tail = "Top 10 memory users:\nPID\tMEM(GB)\tCOMMAND\n812\t51.20\tray::Trainer.save"
    assert (
        "`ray::Trainer.save` (pid 812) with 51.2 GB" in only(diagnose_text(tail), "oom-ray-monitor").summary
    )


def test_a_very_large_size_has_no_exponent():
    text = (
        "Memory on the node (IP: 10.0.0.4, ID: 5d0c) where the task (task ID: 16a3, name=load, pid=511, "
        "memory used=1520.40GB) was running was 1930.00GB / 2015.00GB (0.957)"
    )
    assert "which held 1,520 GB" in only(diagnose_text(text), "oom-ray-monitor").summary


def test_each_worker_in_the_killing_policys_list_is_a_victim():
    victim = "(Task: job ID=01000000, task name=Read->Split(7), pid={}, actual memory used=12.17GB)"
    text = (
        "Memory on the node (IP: 10.0.0.4) was 95.08GB / 100.00GB (0.950800)\n"
        f"Ray killed 2 worker(s) based on the killing policy:\n[{victim.format(7)}, {victim.format(8)}]\n"
    )
    finding = only(diagnose_text(text), "oom-ray-monitor")
    assert "task Read->Split(7)" in finding.title
    assert finding.count == 2
