"""Two Ray hosts and a laptop. The faults are on the second host; then the cluster is broken, step by step."""

import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.support import kubernetes as k8s
from tests.support.analysis import ROOT, alarms, diagnose_path, only
from tests.support.bundles import Collected
from tests.support.hosts import wait_until
from tests.support.network import Network

TOKEN = "9f3b1c7e5a2d4f60b8e1a7c3d5f90e24"
# Only the worker's environment says that this is a secret; only the head's log spells it out.
WORKERS_SECRET = "quince-harbour-71-lantern"
PROMPT = "a prompt that the job printed"
AUTH = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN}
FAULTS = f"""
import ctypes, os, ray

ray.init("auto")

@ray.remote(num_cpus=0, resources={{"far": 0.1}})
class Crasher:
    def crash(self):
        os.system("for each in $(seq 30); do sleep 0.1 & done")
        print("\\n".join(f"1{{line}} {PROMPT}" for line in range(4000)), flush=True)
        ctypes.string_at(0)

try:
    ray.get(Crasher.remote().crash.remote())
except ray.exceptions.RayActorError:
    print("READY")
"""
QUICK = "--sample=0.2"


@pytest.fixture(scope="module")
def site():
    with Network() as network:
        # Ray is not to notice a frozen raylet before raydoctor does.
        head = network.add("head", env={**AUTH, "RAY_health_check_failure_threshold": "1000"})
        worker = network.add(
            "worker", reaper=False, env={**AUTH, "TZ": "IST-5:30", "DB_PASSWORD": WORKERS_SECRET}
        )
        laptop = network.add("laptop", python=sys.executable)
        head.start_ray(address=head.address, cpus=1)
        worker.start_ray(
            '--resources={"far": 1}', address=worker.address, join=f"{head.address}:6379", cpus=1
        )
        for host in (head, worker):
            network.start_sshd(host)
        head.drive(FAULTS)
        logs(head).joinpath("app.log").write_text(f"logging in with {WORKERS_SECRET}\n")
        forward = laptop.spawn(
            "ssh",
            "-L8265:127.0.0.1:8265",
            head.address,
            "echo; cat",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        forward.stdout.readline()
        both = ["--host", head.address, "--host", worker.address]
        yield SimpleNamespace(network=network, head=head, worker=worker, laptop=laptop, both=both)


def logs(host):
    return next(host.ray_tmp.glob("session_2*")) / "logs"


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


def assert_nothing_is_left(*hosts):
    marks = "raydoctor-time|raydoctor-relay|ray::raydoctor|raydoctor-answer|scripts.scripts|py-spy|^ssh -Tax"
    for host in hosts:
        wait_until(
            lambda host=host: not host.run("pgrep", "-af", marks, check=False).stdout,
            f"{host.name} to be clean",
        )


def pid_of(host, name):
    return next(pid for pid, its_name in host.process_names().items() if its_name == name)


@contextmanager
def frozen(host, name):
    pid = pid_of(host, name)
    host.run("sh", "-c", f"kill -STOP {pid}")
    try:
        yield
    finally:
        host.run("sh", "-c", f"kill -CONT {pid}")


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
    assert_nothing_is_left(site.head, site.worker)
    states = map(str.split, site.worker.run("ps", "-eo", "state,comm").stdout.splitlines())
    assert {row[1] for row in states if row[0] == "Z"} <= {"sleep", "sh"}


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
    assert "raylet" in {row["role"] for row in bundle.json("hosts/worker/processes.json")}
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


@pytest.fixture(scope="module")
def kube(site):
    oom = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2026-01-01T00:00:00Z"}}
    up, worker = {"state": k8s.RUNNING}, k8s.ray_labels("train-x1", "worker")
    owned = {"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": "train"}
    unschedulable = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    failure = f"Job failed, last available logs (truncated to 20,000 chars):\n{PROMPT}"
    with k8s.Kubernetes(site.laptop) as kube:
        kube.ready()
        kube.create(
            k8s.resource("RayJob", "train", status={"rayClusterName": "train-x1", "message": failure}),
            k8s.resource("RayCluster", "train-x1", labels=owned),
            k8s.resource("RayCluster", "other"),
            k8s.resource(
                "RayService", "serve", status={"activeServiceStatus": {"rayClusterName": "train-x1"}}
            ),
            k8s.pod(
                "train-x1-head",
                k8s.ray_labels("train-x1", "head"),
                {"ray-head": up, "autoscaler": up},
                env=AUTH,
            ),
            k8s.pod(
                "train-x1-worker-a",
                worker,
                {"ray": {**up, "lastState": oom, "restartCount": 1}},
                podIP=site.worker.address,
            ),
            k8s.pod("train-x1-worker-broken", worker, {"ray": up}),
            k8s.pod(
                "train-x1-worker-pending", worker, {"ray": None}, phase="Pending", conditions=unschedulable
            ),
            k8s.pod("train-submit", {"job-name": "train"}, {"ray-job-submitter": up}),
            k8s.pod(
                "operator", {"app.kubernetes.io/name": "kuberay"}, {"manager": up}, namespace="operators"
            ),
            k8s.event("train-x1-worker-gone", "Evicted", "The node was low on resource: memory."),
            k8s.event("payroll-0", "BackOff", "another team's trouble"),
        )
        kube.run_on("train-x1-head", site.head)
        kube.run_on("train-x1-worker-a", site.worker)
        kube.write_log("train-x1-head", "autoscaler.log", "the autoscaler's log\n")
        kube.write_log("train-x1-worker-a", "ray.previous.log", f"last words, and {WORKERS_SECRET}\n")
        kube.write_log("train-submit", "ray-job-submitter.log", f"{PROMPT}\n")
        kube.write_log("operator", "manager.log", '{"name":"train-x1"}\n{"name":"payroll"}\n')
        yield kube


@pytest.mark.every_ray
def test_through_kubernetes(site, kube):
    bundle = collect(site.laptop, "--via=kubernetes", "--cluster=train", "--namespace=ml", env=kube.env)
    assert bundle.ways == {"train-x1-head": "kubernetes", "train-x1-worker-a": "kubernetes"}
    assert set(bundle.gaps) == {("train-x1-worker-broken", "host"), ("train-x1-worker-pending", "host")}
    assert "Unschedulable" in bundle.gaps["train-x1-worker-pending", "host"]
    report = assert_faults_are_on_the_worker(bundle, site)
    assert "train-x1-worker-a" in only(report, "oom-kernel").title + only(report, "oom-kernel").summary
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
    assert {resource for _, resource in kube.asked_for()} == {
        "pods",
        "events",
        "rayclusters",
        "rayjobs",
        "rayservices",
    }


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


def test_without_the_dashboard_ray_still_leads_to_every_host(site):
    site.head.run("sh", "-c", "kill -KILL $(pgrep -f 'dashboard/[d]ashboard.py')")
    bundle = collect(site.head, "--via=ray")
    assert bundle.ways == {"head": "local", "worker": "ray"}
    assert "cannot be reached" in bundle.gaps[None, "dashboard"]
    assert [job["job_id"] for job in bundle.json("cluster/jobs.json")] == ["01000000"]
    assert_faults_are_on_the_worker(bundle, site)


def test_a_host_lost_in_mid_transfer_costs_only_the_rest_of_its_logs(site):
    endless = logs(site.worker) / "zz-endless.log"
    with endless.open("wb") as file:
        file.truncate(1 << 40)
    path = site.head.folder / "lost.zip"
    command = [
        sys.executable,
        "-m",
        "raydoctor",
        "collect",
        "--via=ray",
        "--max-size=0",
        "--timeout=30",
        QUICK,
        "-o",
        path,
    ]
    collector = site.head.spawn(*command, env={"PYTHONPATH": str(ROOT)}, stdout=subprocess.DEVNULL)

    def is_being_read():
        probes = site.worker.run("pgrep", "-f", "raydoctor-time", check=False).stdout.split()
        return any(bytes_read(site.worker, pid) > 50 << 20 for pid in probes)

    wait_until(is_being_read, "the transfer")
    site.network.cut_off(site.worker)
    assert collector.wait(120) == 0
    site.network.reconnect(site.worker)
    endless.unlink()
    bundle = Collected(path)
    assert ("worker", "logs") in bundle.gaps
    assert {
        "hosts/worker/processes.json",
        "hosts/worker/logs/raylet.out",
        "hosts/head/logs/raylet.out",
    } <= set(bundle.files)
    assert_nothing_is_left(site.head, site.worker)


def bytes_read(host, pid):
    return int((host.run("cat", f"/proc/{pid}/io", check=False).stdout or "rchar: 0").split()[1])


def test_with_the_gcs_killed_named_hosts_give_everything_else(site):
    site.head.run("sh", "-c", f"kill -KILL {pid_of(site.head, 'gcs_server')}")
    bundle = collect(site.laptop, *site.both, "--host=10.77.0.99")
    assert "cannot be reached" in bundle.gaps[None, "gcs"]
    assert "not reached by ssh" in bundle.gaps["10.77.0.99", "host"]
    assert "gcs-unreachable" in alarms(assert_faults_are_on_the_worker(bundle, site))
    assert_nothing_is_left(site.head, site.worker, site.laptop)
