"""A token-protected cluster with zombies and a crash on its second host, and a laptop beside it."""

import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support import kubernetes as k8s
from tests.support.hosts import TOKEN, wait_until
from tests.support.network import Network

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

crasher = Crasher.remote()
try:
    ray.get(crasher.crash.remote())
except ray.exceptions.RayActorError:
    print("READY")
"""


@contextmanager
def start_site():
    with Network() as network:
        # Ray is not to notice a frozen raylet before raydoctor does.
        head = network.add("head", env={**AUTH, "RAY_health_check_failure_threshold": "1000"})
        worker = network.add(
            "worker", reaper=False, env={**AUTH, "TZ": "IST-5:30", "DB_PASSWORD": WORKERS_SECRET}
        )
        laptop = network.add("laptop", python=sys.executable, token=None)
        head.start_ray(address=head.address, cpus=1)
        worker.start_ray(
            '--resources={"far": 1}', address=worker.address, join=f"{head.address}:6379", cpus=1
        )
        head.wait_for_status(f"{head.address}:6379")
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


@contextmanager
def start_kubernetes(site):
    """The same two hosts, as the pods of a RayJob, among pods that are broken or not its own."""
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
