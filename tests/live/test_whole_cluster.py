"""Two Ray hosts and a laptop. The faults are on the second host; then the cluster is broken, step by step."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.analysis import ROOT, alarms, diagnose_path, only
from tests.support.bundles import Collected
from tests.support.hosts import wait_until
from tests.support.two_hosts import (
    PROMPT,
    TOKEN,
    WORKERS_SECRET,
    assert_nothing_is_left,
    frozen,
    logs,
    pid_of,
    start_kubernetes,
    start_site,
)

# PTRACE_SEIZE and PTRACE_INTERRUPT, until its input closes.
STOP_ONE_THREAD = """
import ctypes, os, sys
thread, ptrace = int(sys.argv[1]), ctypes.CDLL(None).ptrace
results = ptrace(0x4206, thread, 0, 0), ptrace(0x4207, thread, 0, 0)
os.waitpid(thread, 0)
print(*results, flush=True)
sys.stdin.read()
"""
QUICK = "--sample=0.2"


@pytest.fixture(scope="module")
def site():
    with start_site() as site:
        yield site


@pytest.fixture(scope="module")
def kube(site):
    with start_kubernetes(site) as kube:
        yield kube


def collect(host, *arguments, **options):
    return Collected(host.collect(QUICK, *arguments, **options))


def assert_faults_are_on_the_worker(bundle, site):
    report = diagnose_path(bundle.path)
    for rule in ("zombie-processes", "native-crash"):
        assert site.worker.address in " ".join(only(report, rule).nodes)
    assert not bundle.holds(TOKEN)
    assert not bundle.holds(WORKERS_SECRET)
    assert bundle.holds("logging in with ")
    return report


def test_a_dry_run_lists_the_hosts_and_touches_nothing(site):
    plan = site.head.raydoctor("collect", "--dry-run").stdout
    assert f"head ({site.head.address}) via local: processes" in plan
    assert f"{site.worker.address} via ray, else dashboard, else ssh" in plan
    assert not list(site.head.folder.glob("*.zip"))
    assert not [log for log in logs(site.worker).glob("worker-*.out") if "raydoctor" in log.read_text()]


@pytest.mark.every_ray
def test_through_ray(site):
    bundle = collect(site.head)
    assert bundle.ways == {"head": "local", "worker": "ray"}
    assert bundle.gaps == {}
    staged = {"zombie-processes", "native-crash", "worker-died"}
    assert alarms(assert_faults_are_on_the_worker(bundle, site)) == staged
    head, worker = bundle.hosts.values()
    assert (head["clock_offset"], worker["utc_offset"]) == (0, 5.5 * 3600)
    assert abs(worker["clock_offset"]) <= worker["clock_error"]
    assert not bundle.holds("raydoctor_probe\n")
    assert not bundle.holds("Wrong cluster ID")
    assert_nothing_is_left(site.head, site.worker)
    # Only PID 1's last. A worker that is just exiting is a zombie of the raylet's for a moment.
    orphans = map(str.split, site.worker.run("ps", "--ppid=1", "-o", "state,comm").stdout.splitlines())
    assert {row[1] for row in orphans if row[0] == "Z"} <= {"sleep", "sh"}


@pytest.mark.every_ray
def test_through_ssh_with_no_trace_of_the_collection_before(site):
    bundle = collect(site.laptop, *site.both)
    assert bundle.ways == {"head": "ssh", "worker": "ssh"}
    assert bundle.gaps == {}
    assert_faults_are_on_the_worker(bundle, site)
    assert [job["job_id"] for job in bundle.json("cluster/jobs.json")] == ["01000000"]
    assert {task["job_id"] for task in bundle.json("cluster/tasks.json")} == {"01000000"}
    assert [name for name in bundle.files if "02000000" in name] == []
    assert not bundle.holds(":task_name:raydoctor")
    assert_nothing_is_left(site.head, site.worker, site.laptop)


@pytest.mark.every_ray
def test_through_a_port_forward_to_the_dashboard(site):
    bundle = collect(site.laptop, "--address=http://localhost:8265", env={"RAY_AUTH_TOKEN": TOKEN})
    assert bundle.ways == {"head": "dashboard", "worker": "dashboard"}
    assert bundle.hosts["worker"]["utc_offset"] == 5.5 * 3600
    report = diagnose_path(bundle.path)
    assert site.worker.address in " ".join(only(report, "native-crash").nodes)
    assert "zombie-processes" in {entry.rule for entry in report.not_checked}
    (chatty,) = [log for log in logs(site.worker).glob("worker-*.out") if PROMPT in log.read_text()]
    assert bundle.files[f"hosts/worker/logs/{chatty.name}"] == chatty.read_bytes()
    assert "agent" in {row["role"] for row in bundle.json("hosts/worker/processes.json")}
    assert report.unexplained == []
    assert not bundle.holds(TOKEN)
    assert not bundle.holds(":task_name:raydoctor")


def test_from_a_worker_the_heads_dashboard_is_read_through_ray(site):
    bundle = collect(site.worker, "--no-user-logs", "--max-size=150kB")
    assert bundle.ways == {"worker": "local", "head": "ray"}
    assert {task["job_id"] for task in bundle.json("cluster/tasks.json")} == {"01000000"}
    assert bundle.path.stat().st_size <= 150_000
    assert not bundle.holds(PROMPT)
    only(diagnose_path(bundle.path), "native-crash")


def test_ssh_finds_the_nodes_itself_and_node_narrows(site):
    bundle = collect(site.head, "--via=ssh", "--node", site.worker.address)
    assert bundle.ways == {"worker": "ssh"}


def test_a_host_with_an_unknown_key_is_not_trusted(site):
    site.network.start_sshd(site.laptop, known=False)
    result = site.laptop.raydoctor("collect", "--host", site.laptop.address, check=False)
    assert result.returncode == 2
    assert "Host key verification failed" in result.stderr


@pytest.mark.every_ray
def test_through_kubernetes(site, kube):
    bundle = collect(site.laptop, "--via=kubernetes", "--cluster=train", "--namespace=ml", env=kube.env)
    assert bundle.ways == {"train-x1-head": "kubernetes", "train-x1-worker-a": "kubernetes"}
    assert set(bundle.gaps) == {("train-x1-worker-broken", "host"), ("train-x1-worker-pending", "host")}
    assert "Unschedulable" in bundle.gaps["train-x1-worker-pending", "host"]
    report = assert_faults_are_on_the_worker(bundle, site)
    assert {finding.title for finding in report.findings if finding.rule == "oom-kernel"} == {
        "Worker pod train-x1-worker-a was OOMKilled",
        "Worker pod train-x1-worker-gone was evicted for lack of memory",
    }
    assert [each["kind"] for each in bundle.json("kubernetes/resources.json")] == ["RayJob", "RayCluster"]
    assert [each["reason"] for each in bundle.json("kubernetes/events.json")] == ["Evicted"]
    assert bundle.files["kubernetes/logs/train-x1-worker-a/ray.previous.log"].startswith(b"last words")
    assert bundle.files["kubernetes/logs/train-x1-head/autoscaler.log"] == b"the autoscaler's log\n"
    assert PROMPT.encode() in bundle.files["kubernetes/logs/train-submit/ray-job-submitter.log"]
    assert b"train-x1" in bundle.files["kubernetes/logs/operator/manager.log"]
    assert not bundle.holds("payroll")
    assert "cluster/tasks.json" in bundle.files
    assert_nothing_is_left(site.head, site.worker)


def test_forbidden_verbs_cost_only_their_pieces_and_the_dashboard_stands_in(site, kube):
    kube.allow(("", ["pods", "pods/log"], ["get", "list"]), ("ray.io", ["rayclusters", "rayjobs"], ["get"]))
    options = ["--cluster=train-x1", "--namespace=ml", "--context=limited", "--address=http://localhost:8265"]
    bundle = collect(site.laptop, *options, "--no-user-logs", env={**kube.env, "RAY_AUTH_TOKEN": TOKEN})
    for gap in (("train-x1-head", "host"), (None, "kubernetes events"), (None, "kubernetes operator logs")):
        assert "forbidden" in bundle.gaps[gap]
    assert bundle.ways == {"head": "dashboard", "worker": "dashboard"}
    assert {"oom-kernel", "native-crash"} <= alarms(diagnose_path(bundle.path))
    assert not bundle.holds(PROMPT)
    assert {("list", "pods"), ("list", "events")} <= kube.asked_for()
    assert "secrets" not in {resource for _, resource in kube.asked_for()}
    assert {verb for verb, resource in kube.asked_for() if resource != "pods"} == {"get", "list"}


def test_a_service_leads_to_its_cluster_and_a_wrong_name_is_explained(site, kube):
    def run(*arguments):
        return site.laptop.raydoctor("collect", "--namespace=ml", *arguments, env=kube.env, check=False)

    assert "train-x1-worker-a (" in run("--cluster=rayservice/serve", "--dry-run").stdout
    assert "other and train-x1. Pick one with --cluster" in run().stderr
    assert "Found no RayCluster, RayJob or RayService named typo" in run("--cluster=typo").stderr


def test_a_frozen_raylets_host_is_reached_another_way(site):
    with frozen(site.worker, "raylet"):
        bundle = collect(site.head, "--timeout=60")
    assert bundle.ways["worker"] in ("dashboard", "ssh")
    assert "raylet does not answer" in bundle.gaps["worker", "ray"]
    assert (None, "gcs") not in bundle.gaps
    only(diagnose_path(bundle.path), "native-crash")
    assert_nothing_is_left(site.head, site.worker)


def test_a_frozen_gcs_is_noticed_once_and_the_other_host_still_found(site):
    with frozen(site.head, "gcs_server"):
        bundle = collect(site.head)
    assert [source for host, source in bundle.gaps if not host] == ["gcs"]
    assert {"gcs-unreachable", "native-crash"} <= alarms(diagnose_path(bundle.path))
    assert_nothing_is_left(site.head, site.worker)


@pytest.mark.every_ray
def test_a_gcs_whose_main_loop_is_stuck_does_not_pass_for_alive_but_a_wrong_token_does(site):
    def check(token, seconds):
        script = "from raydoctor.probe.state.gcs_health import check_alive; "
        script += f"check_alive('{site.head.address}:6379', {seconds}, {token!r})"
        return site.head.run(sys.executable, "-c", script, env={"PYTHONPATH": str(ROOT)}, check=False).stderr

    # An older Ray asks for no token.
    refusal = check("wrong", 60)
    assert not refusal or "sources.Partial" in refusal.splitlines()[-1]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    tracer = site.head.spawn(sys.executable, "-c", STOP_ONE_THREAD, pid_of(site.head, "gcs_server"), **pipes)
    assert tracer.stdout.readline() == b"0 0\n"
    complaint = check(TOKEN, 2)
    tracer.communicate()
    assert "did not answer" in complaint


def test_without_the_dashboard_ray_still_leads_to_every_host(site):
    site.head.run("sh", "-c", "kill -KILL $(pgrep -f 'dashboard/[d]ashboard.py')")
    bundle = collect(site.head, "--via=ray")
    assert bundle.ways == {"head": "local", "worker": "ray"}
    assert "cannot be reached" in bundle.gaps[None, "dashboard"]
    assert [job["job_id"] for job in bundle.json("cluster/jobs.json")] == ["01000000"]
    assert_faults_are_on_the_worker(bundle, site)


@contextmanager
def endless_transfer(site, path):
    """Yields a `collect` that is in the middle of one of the worker's logs."""
    endless = logs(site.worker) / "zz-endless.log"
    with endless.open("wb") as file:
        file.truncate(1 << 40)
    options = ["--via=ray", "--max-size=0", "--timeout=30", QUICK, f"--output={path}"]
    command = [sys.executable, "-m", "raydoctor", "collect", *options]
    collector = site.head.spawn(*command, env={"PYTHONPATH": str(ROOT)}, stdout=subprocess.DEVNULL)
    bytes_read = "for pid in $(pgrep -f '[r]aydoctor-time'); do grep rchar /proc/$pid/io; done"

    def is_under_way():
        counts = site.worker.run("sh", "-c", bytes_read, check=False).stdout.split()[1::2]
        return any(int(count) > 50 << 20 for count in counts)

    try:
        wait_until(is_under_way, "the transfer")
        yield collector
    finally:
        endless.unlink()


def test_an_interrupted_transfer_leaves_nothing_behind(site):
    path = site.head.folder / "interrupted.zip"
    with endless_transfer(site, path) as collector:
        site.head.run("sh", "-c", "kill -TERM $(pgrep -f '[-]m raydoctor collect')")
        assert collector.wait(60) == 130
    assert not path.exists()
    assert_nothing_is_left(site.head, site.worker)


def test_a_host_lost_in_mid_transfer_costs_only_the_rest_of_its_logs(site):
    path = site.head.folder / "lost.zip"
    with endless_transfer(site, path) as collector:
        site.network.cut_off(site.worker)
        assert collector.wait(120) == 0
    site.network.reconnect(site.worker)
    bundle = Collected(path)
    assert ("worker", "logs") in bundle.gaps
    kept = {"hosts/worker/processes.json", "hosts/worker/logs/raylet.out", "hosts/head/logs/raylet.out"}
    assert kept <= set(bundle.files)
    assert_nothing_is_left(site.head, site.worker)


def test_with_the_gcs_killed_named_hosts_give_everything_else(site):
    site.head.run("sh", "-c", f"kill -KILL {pid_of(site.head, 'gcs_server')}")
    bundle = collect(site.laptop, *site.both, "--host=10.77.0.99")
    assert "cannot be reached" in bundle.gaps[None, "gcs"]
    assert "not reached by ssh" in bundle.gaps["10.77.0.99", "host"]
    assert "gcs-unreachable" in alarms(assert_faults_are_on_the_worker(bundle, site))
    assert_nothing_is_left(site.head, site.worker, site.laptop)
