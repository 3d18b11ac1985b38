"""KubeRay's states on a real API server and scheduler, read with real kubectl.

The tests play the operator and the kubelet. Each state has a namespace, and so has its healthy twin.
"""

import json
import os
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
import yaml

from raydoctor.collect.settings import parse_access
from tests.support import kubernetes as k8s
from tests.support.analysis import (
    ROOT,
    alarms,
    bundle_of,
    diagnose_bundle,
    diagnose_path,
    diagnose_text,
    only,
)
from tests.support.bundles import Collected, collect_in_process
from tests.support.hosts import Host, wait_until
from tests.support.kuberay import (
    HEAD,
    WORKER,
    ago,
    cluster,
    deleted_worker,
    diagnose_objects,
    event,
    new_pod,
    pod,
    ready_cluster,
)
from tests.support.kuberay_states import State, assert_found, states
from tests.support.network import Network

KINDS = "rayclusters,rayjobs,rayservices,pods"
TOLERATES = [{"key": "dedicated", "operator": "Exists"}]
SMALL = {"cpu": "100m", "memory": "100Mi"}


def node(name, cpus, *taints):
    resources = {"cpu": cpus, "memory": "64Gi", "pods": "100"}
    metadata = {"name": name, "labels": {"pool": name}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"taints": list(taints)},
        "status": {"allocatable": resources, "capacity": resources},
    }


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "ml"}, **fields}


def scheduler_states():
    def state(says, broken, healthy, rule="pod-unschedulable", severity="error"):
        return State(
            rule,
            says,
            [cluster(), new_pod(WORKER, **{"limits": SMALL, **broken})],
            [cluster(), new_pod(WORKER, limits=SMALL, **healthy)],
            severity,
        )

    tainted = {"nodeSelector": {"pool": "tainted"}}
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return {
        "resource": state(
            r"cannot be scheduled: not enough nvidia\.com/gpu", {"limits": {"nvidia.com/gpu": "1"}}, {}
        ),
        "selector": state(
            "node selector does not match",
            {"nodeSelector": {"pool": "h100"}},
            {"nodeSelector": {"pool": "open"}},
        ),
        "taint": state("a taint is not tolerated", tainted, {**tainted, "tolerations": TOLERATES}),
        "claim-missing": state(
            "PersistentVolumeClaim data does not exist", {"volumes": claim}, {}, "pod-setup-failed"
        ),
    }


def admission_states():
    """The last object is a pod that the API server refuses. In the twin, it accepts it."""

    def quota(cpus):
        hard = {"limits.cpu": cpus}
        return core(
            "ResourceQuota", "team", spec={"hard": hard}, status={"hard": hard, "used": {"limits.cpu": "0"}}
        )

    account, head = new_pod(HEAD, limits=SMALL, serviceAccountName="trainer"), new_pod(HEAD, limits=SMALL)
    mounts = new_pod(HEAD, limits=SMALL)
    mounts["spec"]["containers"][0]["volumeMounts"] = [{"name": "absent", "mountPath": "/data"}]
    return {
        "quota": State(
            "pod-refused",
            r"ResourceQuota team does not allow.*limits\.cpu=100m",
            [cluster(), quota("50m"), head],
            [cluster(), quota("1"), head],
        ),
        "account-missing": State(
            "pod-setup-failed",
            "ServiceAccount trainer does not exist",
            [cluster(), account],
            [cluster(), core("ServiceAccount", "trainer"), account],
        ),
        "pod-invalid": State(
            "kuberay-spec-invalid",
            r"volumeMounts\[0\]\.name: Not found",
            [cluster(), mounts],
            [cluster(), head],
        ),
    }


def removal_states():
    """The worker is preempted or evicted once it has been scheduled."""
    small = [cluster(), new_pod(WORKER, limits=SMALL)]
    on_full_node = [cluster(), new_pod(WORKER, limits={"cpu": "1"}, nodeSelector={"pool": "full"})]
    return {
        "preempted": State("node-preempted", f"{WORKER}.* was preempted", on_full_node, small),
        "drained": State("node-preempted", f"{WORKER}.* was evicted", small, small, shows_in_a_paste=False),
    }


def all_states():
    return scheduler_states() | admission_states() | removal_states() | states()


def moved(objects, namespace):
    copies = json.loads(json.dumps(objects).replace('"namespace": "ml"', f'"namespace": "{namespace}"'))
    for each in copies:
        each["metadata"].pop("creationTimestamp", None)
    return copies


def aged(text):
    """Only the API server can set an object's creation time, so move it back by an hour afterwards."""
    return re.sub(r'(?i)(creation ?Timestamp"?: *"?)[\dTZ:-]+', rf"\g<1>{ago(60)}", text)


class Stage:
    def __init__(self, kube):
        self.kube, self.states = kube, all_states()
        kube.ready()
        priority = {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "urgent"},
            "value": 1000,
        }
        taint = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
        objects = [
            node("open", "64"),
            node("tainted", "64", taint),
            node("full", "1", taint | {"effect": "PreferNoSchedule"}),
            priority,
        ]
        last = {}
        for name, state in self.states.items():
            for namespace, each in ((name, state.broken), (f"{name}-twin", state.healthy)):
                each = moved(each, namespace)
                if name in admission_states():
                    last[namespace] = each.pop()
                objects += [*k8s.namespace(namespace), *each]
        events = [each for each in objects if each["kind"] == "Event"]
        kube.create(*(each for each in objects if each["kind"] != "Event"))
        kube.start_scheduler()
        events += filter(None, (self._create_pod(*each) for each in last.items()))
        # `kubectl describe` finds an object's events by its uid.
        uids = {
            (o["kind"], o["metadata"]["namespace"], o["metadata"]["name"]): o["metadata"]["uid"]
            for o in self.everything(KINDS)
        }
        for about in (each["involvedObject"] for each in events):
            about["uid"] = uids.get((about["kind"], about["namespace"], about["name"]), "")
        kube.create(*events)
        self._remove_pods()

    def _create_pod(self, namespace, head):
        """Report a refusal as the operator does."""
        result = self.kube.apply([head], check=False)
        error = re.sub(r"^Error from server \(\w+\): ", "", result.stderr.strip()).replace("The Pod ", "Pod ")
        message = f"Failed to create head Pod {namespace}/, {error}"
        return (
            result.returncode
            and moved([event("RayCluster/demo", "FailedToCreateHeadPod", message)], namespace)[0]
        )

    def _remove_pods(self):
        def reported(namespaces, *reasons):
            return {
                each["metadata"]["namespace"]
                for each in self.everything("events")
                if each["reason"] in reasons
            } >= set(namespaces)

        twins = [f"{name}-twin" for name in scheduler_states() | admission_states() | removal_states()]
        wait_until(lambda: reported([*twins, *removal_states()], "Scheduled"), "pods to be scheduled")
        urgent = new_pod(HEAD, limits={"cpu": "1"}, nodeSelector={"pool": "full"}, priorityClassName="urgent")
        self.kube.create(*moved([urgent], "operators"))
        eviction = self.kube.folder / "eviction.json"
        eviction.write_text(
            json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": WORKER}})
        )
        self.kube.kubectl(
            "create", f"--raw=/api/v1/namespaces/drained/pods/{WORKER}/eviction", "-f", eviction
        )
        wait_until(
            lambda: reported([*scheduler_states(), "preempted"], "FailedScheduling", "Preempted"),
            "the scheduler",
        )

    def everything(self, kinds):
        return json.loads(self.kube.kubectl("get", kinds, "--all-namespaces", "--output=json").stdout)[
            "items"
        ]

    def printed(self, namespace, command):
        return self.kube.kubectl(f"--namespace={namespace}", *command.split()).stdout


@pytest.fixture(scope="module")
def stage():
    with Network() as network, k8s.Kubernetes(network.add("laptop", python=sys.executable)) as kube:
        staged = Stage(kube)
        staged.objects = staged.everything(f"{KINDS},events")
        yield staged


@pytest.fixture
def collect(stage, tmp_path, monkeypatch):
    """Collect in this process, with a kubectl that runs on the API server's host."""
    wrapper = tmp_path / "kubectl"
    wrapper.write_text(
        f'#!/bin/sh\nexec {shlex.join([*stage.kube.host.enter, shutil.which("kubectl")])} "$@"\n'
    )
    wrapper.chmod(0o755)
    for name, value in {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "HOME": stage.kube.host.env["HOME"],
        **stage.kube.env,
    }.items():
        monkeypatch.setenv(name, value)
    return lambda **access: collect_in_process(tmp_path, parse_access(**access))


def diagnose_later(bundle):
    files = {
        name: aged(content.decode())
        for name, content in bundle.files.items()
        if name.startswith("kubernetes/")
    }
    return diagnose_bundle(bundle_of(files, started_at=datetime.now(timezone.utc)))


@pytest.mark.parametrize("name", all_states())
def test_a_state_is_found_in_a_bundle_and_in_pasted_text_but_not_in_its_twin(stage, collect, name):
    state = stage.states[name]
    shutil.rmtree(stage.kube.folder / "logs", ignore_errors=True)
    for path, text in state.logs.items():
        stage.kube.write_log(*path.split("/"), text)
    with ThreadPoolExecutor() as pool:
        pasted = pool.submit(
            lambda: stage.printed(name, f"describe {KINDS}") + "\n" + stage.printed(name, "get events")
        )
        assert_found(state, diagnose_later(collect(namespace=name)), in_bundle=True)
    if state.shows_in_a_paste:
        assert_found(state, diagnose_text(aged(pasted.result())), in_bundle=False)
    twin = [each for each in stage.objects if each["metadata"]["namespace"] == f"{name}-twin"]
    assert [finding.title for finding in diagnose_objects(*json.loads(aged(json.dumps(twin)))).findings] == []


def test_pods_that_have_just_been_created_raise_no_alarm(stage, collect):
    stage.kube.create(*k8s.namespace("new"), *moved([cluster(), new_pod(HEAD, limits={"cpu": "500"})], "new"))
    wait_until(lambda: "FailedScheduling" in stage.printed("new", "get events"), "the scheduler")
    report = diagnose_path(collect(namespace="new").path)
    assert only(report, "pod-unschedulable").severity == "info"
    assert "for a request of 500" in report.findings[0].summary
    assert not alarms(report)


@pytest.mark.parametrize(
    ("name", "command", "says"),
    [
        ("crash-loop", "get pods -o wide", "keeps crashing"),
        ("image-missing", "get pods", "cannot be pulled"),
        ("taint", "get events -o wide", "not tolerated"),
        ("resource", "events", "not enough nvidia"),
        ("deleted-after-oom", "get events -o yaml", "OOMKilled"),
        ("deleted-after-oom", "describe rayclusters", "OOMKilled"),
        ("liveness", "describe pods", "liveness"),
        ("drained", "get pods -o yaml", "evicted"),
        ("job-deadline", "get rayjobs -o yaml", "deadline"),
    ],
)
def test_one_command_is_enough(stage, name, command, says):
    assert says in diagnose_text(aged(stage.printed(name, command))).findings[0].title


def operator_line(namespace, message):
    resource = {"name": "demo", "namespace": namespace}
    return (
        json.dumps(
            {
                "level": "info",
                "ts": ago(-1),
                "msg": "reconcilePods",
                "RayCluster": resource,
                "reason": message,
            }
        )
        + "\n"
    )


def test_only_this_clusters_events_and_operator_lines_are_collected_and_the_newest_are_kept(stage, collect):
    operator = k8s.pod(
        "operator",
        {"app.kubernetes.io/name": "kuberay-operator"},
        {"manager": {"state": k8s.RUNNING}},
        namespace="operators",
    )
    neighbour = event("demo-2-gpu-worker-b4n8q", "Evicted", "The node was low on resource: memory.")
    noise = event(HEAD, "DNSConfigForming", "Nameserver limits were exceeded")
    stage.kube.create(
        operator,
        *k8s.namespace("mine"),
        *moved([ready_cluster(), pod(HEAD), neighbour, noise, deleted_worker(1, "Error")], "mine"),
    )
    killed = deleted_worker(137, "OOMKilled")["message"]
    stage.kube.write_log(
        "operator", "manager.log", operator_line("theirs", killed) + operator_line("mine", "all is well")
    )
    stage.kube.write_log(HEAD, "ray-head.log", f"{'word ' * 400}\n" * 5000 + "the newest line\n")
    bundle = collect(namespace="mine")
    assert b"all is well" in bundle.files["kubernetes/logs/operator/manager.log"]
    assert not bundle.holds("theirs")
    assert [each["reason"] for each in bundle.json("kubernetes/events.json")] == [
        "DeletedWorkerPod",
        "DNSConfigForming",
    ]
    assert bundle.files[f"kubernetes/logs/{HEAD}/ray-head.log"].endswith(b"the newest line\n")


def test_both_clusters_of_a_service_that_is_being_upgraded_are_entered(stage, collect):
    pending = pod("demo-new-head-x7k2p")
    pending["metadata"]["labels"]["ray.io/cluster"] = "demo-new"
    stage.kube.create(
        *k8s.namespace("both"), *moved([*stage.states["service-upgrade"].broken, pod(HEAD), pending], "both")
    )
    with Host("old") as old, Host("new") as new:
        for number, (name, host) in enumerate(((HEAD, old), ("demo-new-head-x7k2p", new)), 1):
            logs = host.ray_tmp / f"session_2026-03-0{number}_08-00-00_000000_1" / "logs"
            logs.mkdir(parents=True)
            (logs / "raylet.out").write_text(f"the {host.name} raylet\n")
            stage.kube.run_on(name, host)
        bundle = collect(namespace="both")
    assert bundle.files[f"hosts/{HEAD}/logs/raylet.out"] == b"the old raylet\n"
    assert bundle.files["hosts/demo-new-head-x7k2p/logs/raylet.out"] == b"the new raylet\n"


def test_the_plug_in_needs_only_the_documented_role_and_uses_the_current_context(stage):
    kube, folder = stage.kube, stage.kube.host.folder
    role = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/collecting.md").read_text())[1])
    kube.allow(*((*rule["apiGroups"], rule["resources"], rule["verbs"]) for rule in role["rules"]))
    kube.create(*moved([ready_cluster(), pod(HEAD), deleted_worker(137, "OOMKilled")], k8s.NAMESPACE))
    config = json.loads((kube.folder / "config").read_text())
    config["contexts"][1]["context"]["namespace"] = k8s.NAMESPACE
    (folder / "limited").write_text(json.dumps(config | {"current-context": "limited"}))
    with Host("head") as head:
        (head.ray_tmp / "session_2026-03-01_08-00-00_000000_1/logs").mkdir(parents=True)
        kube.run_on(HEAD, head)
        kube.host.run(
            "kubectl",
            "raydoctor",
            "collect",
            "--kubeconfig",
            folder / "limited",
            "--sample=0.1",
            "-o",
            "plug-in.zip",
        )
    bundle = Collected(folder / "plug-in.zip")
    assert bundle.ways == {HEAD: "kubernetes"}
    assert [source for (_, source), reason in bundle.gaps.items() if "forbidden" in reason] == [
        "kubernetes operator logs"
    ]
    assert "kubernetes/events.json" in bundle.files
    elsewhere = kube.host.run(
        "kubectl", "raydoctor", "-n", "quota", "collect", f"--kubeconfig={folder}/limited", check=False
    )
    assert 'in the namespace "quota"' in elsewhere.stderr


def test_the_documented_rules_allow_a_port_forward_without_exec(stage):
    kube = stage.kube
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/collecting.md").read_text())
    role, instead = map(yaml.safe_load, blocks)
    selector = {"ray.io/node-type": "head"}
    service = core("Service", "demo-head-svc", spec={"selector": selector, "ports": [{"port": 8265}]})
    kube.create(*moved([pod(HEAD), service], k8s.NAMESPACE))

    def error(rules):
        kube.allow(*((*rule["apiGroups"], rule["resources"], rule["verbs"]) for rule in rules))
        return kube.kubectl(
            "--context=limited", "port-forward", "service/demo-head-svc", "8265", check=False
        ).stderr

    assert "forbidden" in error(role["rules"][:-1])
    # The request gets as far as the kubelet's stand-in, which forwards no port.
    assert "error upgrading connection" in (said := error([*role["rules"][:-1], *instead]))
    assert "forbidden" not in said
