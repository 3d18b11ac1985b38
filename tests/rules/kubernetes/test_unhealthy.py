"""Unhealthy output always gets a finding, whatever its size and whichever container comes first."""

import json

import pytest
import yaml

from raydoctor.collect.platforms.kubernetes.kubectl import Kubectl
from raydoctor.collect.platforms.kubernetes.workload import why_not_running
from tests.support.analysis import diagnose_text, only
from tests.support.kuberay import (
    HEAD,
    ago,
    cluster,
    condition,
    crash_loop,
    diagnose_objects,
    event,
    pod,
    ray_job,
    ready_cluster,
    status,
)

CLUSTERS = "NAME   DESIRED WORKERS   AVAILABLE WORKERS   CPUS   MEMORY   GPUS   STATUS   AGE\n"
SERVICES = "NAME   SERVICE STATUS   NUM SERVE ENDPOINTS\n"
REFUSED = (
    'Get "http://demo-head-svc.ml.svc:8265/api/serve/": dial tcp 10.1.2.3:8265: connect: connection refused'
)


def operator_error(error, time="2026-03-01T10:00:00.000Z"):
    about = {"logger": "controllers.RayCluster", "RayCluster": {"name": "demo", "namespace": "ml"}}
    return json.dumps({"level": "error", "ts": time, "msg": "Failed", **about, "error": error})


@pytest.mark.parametrize(
    ("text", "severity", "title"),
    [
        (CLUSTERS + "demo   2      6   12G   0   failed   3m", "error", "demo is in the state failed"),
        (CLUSTERS + "demo   2      6   12G   0      50m", "warning", "is not ready after 50 min"),
        (CLUSTERS + "demo   2      6   12G   0   ready   50m", "warning", "none of its 2 workers"),
        (
            f"NAMESPACE  {CLUSTERS}a  demo  1  1  6  12G  0  failed  3m\nb  demo  1  1  6  12G  0  ready  3m",
            "error",
            "failed",
        ),
        (SERVICES + "llm   FailedToUpdateService", "error", "RayService llm has the status Failed"),
        (SERVICES + "llm   WaitForServeDeploymentReady", "warning", "WaitForServe"),
        (
            "NAME  JOB STATUS  DEPLOYMENT STATUS  AGE\ntrain  Initializing  train-x  2h",
            "warning",
            "Initializing",
        ),
        (f"{HEAD}   0/1   UnexpectedAdmissionError   0   9m", "error", "UnexpectedAdmissionError"),
        (f"{HEAD}   0/1   Completed   0   9m", "warning", "has the status Completed"),
        (f"{HEAD}   0/1   Terminating   0   3d", "warning", "has the status Terminating"),
        (f"{HEAD}   0/1   Init:0/1   0   44m", "warning", "is in an init container"),
        (
            json.dumps(cluster({"conditions": [condition("HeadPodReady", False, "Unready")]})),
            "warning",
            "no ready head",
        ),
        (f"{HEAD}   0/1   Running   0   41m", "warning", "running, but not ready"),
        (f"{HEAD}   1/1   Running   12 (3m ago)   41m", "warning", "restarted 12 times"),
        (f"2m   Warning   NodeNotReady   pod/{HEAD}   Node is not ready", "warning", "Node is not ready"),
        ("Readiness probe failed: bash: wget: not found", "warning", "wget"),
        (operator_error("invalid syntax"), "warning", "about RayCluster demo: Failed: invalid syntax"),
        (
            '2026-03-01T10:00:00Z\tERROR\tsetup\tunable to start\t{"error": "timed out"}',
            "warning",
            "timed out",
        ),
        (REFUSED, "warning", "cannot reach the head's dashboard"),
        (operator_error(REFUSED), "warning", "cannot reach the head's dashboard"),
    ],
)
def test_an_unhealthy_state_is_a_finding(text, severity, title):
    (finding,) = diagnose_text(text).findings
    assert (finding.rule, finding.severity) == ("kubernetes-unhealthy", severity)
    assert title in finding.title


@pytest.mark.parametrize(
    "text",
    [
        CLUSTERS + "demo   2   2   6   12G   0   ready   50m",
        CLUSTERS + "demo         6   12G   0   ready   50m",
        CLUSTERS + "demo   2      6   12G   0      40s",
        SERVICES + "llm   Running   2",
        f"{HEAD}   0/1   Running   0   20s",
        "web-5d4f   0/1   OutOfcpu   0   9m",
        '{"level":"error","ts":"2026-03-01T10:00:00Z","msg":"cache miss"}',
    ],
)
def test_a_healthy_or_foreign_state_is_none(text):
    assert not [each for each in diagnose_text(text).findings if each.rule == "kubernetes-unhealthy"]


def test_a_warning_counts_only_while_it_is_recent_and_its_object_is_unhealthy():
    def findings(resource, minutes):
        warning = event("RayCluster/demo", "FailedToUpdateIngress", "no ingress class", minutes)
        return [each.rule for each in diagnose_objects(resource, pod(HEAD), warning).findings]

    assert findings(cluster(), 1) == ["kubernetes-unhealthy"]
    assert findings(cluster(), 15) == findings(ready_cluster(), 1) == []


def test_an_operator_error_that_repeats_is_an_error_until_the_cluster_is_ready():
    lines = [operator_error(f"attempt {minutes} failed", ago(minutes)) for minutes in (25, 12, 1)]
    logs = {"kuberay-operator-5d4f/kuberay-operator.log": "\n".join(lines)}
    finding = only(diagnose_objects(cluster(), pod(HEAD), logs=logs), "kubernetes-unhealthy")
    assert (finding.severity, finding.count) == ("error", 3)
    assert not diagnose_objects(ready_cluster(), pod(HEAD), logs=logs).findings


def test_a_failed_cluster_with_a_dot_in_its_name_is_told_to_rename_it():
    report = diagnose_objects(cluster({"state": "failed"}, name="a.b"))
    assert only(report, "kubernetes-unhealthy").remedy.startswith("Rename it")


@pytest.mark.parametrize("sidecar", ["istio-proxy", "gke-gcsfuse-sidecar", "log-shipper"])
def test_a_sidecar_injected_before_the_ray_container_is_not_taken_for_it(sidecar):
    head = pod(HEAD, crash_loop(137, "OOMKilled"), {sidecar: status()})
    head["spec"]["containers"].reverse()
    for report in (diagnose_objects(cluster(), head), diagnose_text(yaml.dump(head))):
        finding = only(report, "oom-kernel")
        assert (finding.severity, finding.title) == ("error", f"Head pod {HEAD} was OOMKilled")
    assert "CrashLoopBackOff" in why_not_running(head)
    assert "--container=ray-head" in Kubectl(None, None).transport(head)._argv


@pytest.mark.parametrize(
    ("spec", "says", "never"),
    [
        ({}, "kubectl logs job/train", "ttlSeconds"),
        ({"shutdownAfterJobFinishes": True}, "ttlSecondsAfterFinished", "ray job logs"),
        ({"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 60}, "job/train", "ttlSeconds"),
        (
            {"submissionMode": "SidecarMode"},
            "ray.io/cluster=demo,ray.io/node-type=head -c ray-job-sub",
            "job/",
        ),
        ({"submissionMode": "HTTPMode"}, "ray job logs train-m9d4z", "job/"),
    ],
)
def test_a_rayjobs_advice_fits_its_spec(spec, says, never):
    job = ray_job("Failed", spec, jobStatus="FAILED", reason="AppFailed", message="Job entrypoint failed")
    remedy = only(diagnose_objects(job), "rayjob-failed").remedy
    assert says in remedy
    assert never not in remedy


def described(pods):
    block = "Name:  {}\nStatus:  Running\nContainers:\n  ray-worker:\n    State:  Terminated\n"
    block += "      Reason:  OOMKilled\n    Restart Count:  1\n" + "    Mounts:  none\n" * 50
    return "".join(block.format(each["metadata"]["name"]) for each in pods)


@pytest.mark.parametrize(
    "dump",
    [
        lambda pods: (
            "apiVersion: v1\nitems:\n" + yaml.dump(json.loads(json.dumps(pods)), Dumper=yaml.CDumper)
        ),
        lambda pods: json.dumps({"apiVersion": "v1", "items": pods, "kind": "List"}, indent=1),
        lambda pods: json.dumps({"kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": pods}),
        described,
    ],
    ids=["yaml", "json", "one-line json", "describe"],
)
def test_a_thousand_pods_stay_a_thousand(dump):
    pods = [
        pod(f"demo-gpu-worker-{n:05}", crash_loop(137, "OOMKilled"), {"log": status()}) for n in range(1000)
    ]
    assert only(diagnose_text(dump(pods)), "oom-kernel").count == 1000


def test_a_list_that_is_cut_short_keeps_its_whole_items():
    pods = [pod(HEAD, crash_loop()), pod("demo-gpu-worker-b4n8q")]
    for text in (json.dumps({"items": pods}, indent=4)[:-80], "items:\n" + yaml.dump(pods[:1]) + "- a: ['"):
        assert HEAD in only(diagnose_text(text), "pod-crash-loop").title
