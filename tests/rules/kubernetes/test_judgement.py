"""Severity, causes and verdicts: what is merely starting, what is over, and what follows from what."""

import pytest

from tests.support.analysis import alarms, diagnose_files, only
from tests.support.kuberay import (
    HEAD,
    SUBMITTER,
    WORKER,
    cluster,
    condition,
    crash_loop,
    deleted_worker,
    diagnose_objects,
    event,
    group,
    new_pod,
    pod,
    ray_job,
    ready_cluster,
    running,
    status,
    terminated,
    waiting,
)
from tests.support.kuberay_states import TRACEBACK

NO_GPU = "0/4 nodes are available: 1 node(s) had untolerated taint {gpu: yes}, 3 Insufficient nvidia.com/gpu."
STILL_WAITING = {f"{WORKER}/wait-gcs-ready.log": "125 seconds elapsed: Still waiting for GCS to be ready.\n"}


def unschedulable(name, age=55, message=NO_GPU):
    conditions = [condition("PodScheduled", False, "Unschedulable", message, age)]
    return new_pod(name, age, {"nvidia.com/gpu": "8"}) | {
        "status": {"phase": "Pending", "conditions": conditions}
    }


def waits_for_gcs(minutes):
    init = {"wait-gcs-ready": status(running(minutes), ready=False)}
    return pod(WORKER, status(waiting("PodInitializing")), init=init, age=minutes)


def test_an_unschedulable_group_is_one_finding_with_its_request_and_every_reason():
    report = diagnose_objects(
        cluster(), pod(HEAD), *(unschedulable(f"demo-gpu-worker-{n}") for n in range(3))
    )
    finding = only(report, "pod-unschedulable")
    assert finding.title.startswith(
        "3 worker pods of group gpu cannot be scheduled: not enough nvidia.com/gpu"
    )
    assert "`nvidia.com/gpu` for a request of 8 (3 nodes); the taint `gpu: yes`" in finding.summary


@pytest.mark.parametrize(
    ("others", "age", "severity"),
    [
        ([], 1, "info"),
        ([], 10, "error"),
        ([(WORKER, "TriggeredScaleUp", "pod triggered scale-up: [{gpu 0->1}]")], 10, "info"),
        ([(WORKER, "TriggeredScaleUp", "pod triggered scale-up: [{gpu 0->1}]")], 30, "error"),
    ],
)
def test_a_short_wait_for_a_node_is_normal(others, age, severity):
    report = diagnose_objects(cluster(), unschedulable(WORKER, age), *(event(*each) for each in others))
    assert only(report, "pod-unschedulable").severity == severity


def test_a_group_that_has_running_workers_is_only_held_back():
    report = diagnose_objects(cluster(), pod("demo-gpu-worker-runs1"), unschedulable(WORKER))
    assert only(report, "pod-unschedulable").severity == "warning"


def test_a_head_that_still_pulls_its_image_raises_no_alarm():
    head = pod(HEAD, status(waiting("ContainerCreating")), age=6)
    assert not alarms(diagnose_objects(cluster(), head, waits_for_gcs(5), logs=STILL_WAITING))


@pytest.mark.parametrize(
    "head",
    [
        lambda: unschedulable(HEAD),
        lambda: pod(HEAD, crash_loop()),
        lambda: pod(HEAD, status(waiting("ErrImagePull", "not found"))),
    ],
    ids=["unschedulable", "crash loop", "image"],
)
def test_waiting_workers_are_a_consequence_of_a_head_that_is_down(head):
    cause, effect = diagnose_objects(cluster(), head(), waits_for_gcs(30), logs=STILL_WAITING).findings
    assert HEAD in cause.title + cause.summary
    assert (effect.rule, effect.caused_by) == ("gcs-unreachable", cause.id)


def test_another_workers_trouble_does_not_explain_an_unreachable_gcs():
    report = diagnose_objects(cluster(), pod(HEAD), waits_for_gcs(30), unschedulable("demo-gpu-worker-other"))
    assert [finding.caused_by for finding in report.findings] == [None, None]


def test_a_known_error_in_the_previous_log_is_the_cause_of_a_crash_loop():
    log = TRACEBACK.replace(
        "ValueError: the checkpoint has 3 shards, not 4",
        "RuntimeError: Version mismatch: The cluster was started with:\n    Ray: 2.50.0\n    Python: 3.11.9\n"
        "This process on node 10.0.0.2 was started with:\n    Ray: 2.9.0\n    Python: 3.11.9",
    )
    objects = [cluster(workers=group("gpu", "rayproject/ray:2.9.0")), pod(HEAD), pod(WORKER, crash_loop())]
    report = diagnose_objects(*objects, logs={f"{WORKER}/ray-worker.previous.log": log})
    assert report.findings[0].rule == "version-mismatch"
    assert only(report, "pod-crash-loop").caused_by == "F1"
    assert only(report, "kuberay-spec-risky").severity == "warning"


def test_a_risky_spec_is_a_warning_once_it_has_had_its_effect():
    risky = ready_cluster(workers=group("gpu", parameters={"object-store-memory": "8000000000"}))
    assert (
        only(diagnose_objects(risky, deleted_worker(137, "OOMKilled")), "kuberay-spec-risky").severity
        == "warning"
    )


def test_each_container_gets_advice_about_its_own_limit():
    killed = status(running(1), terminated(137, "OOMKilled"), 1)
    report = diagnose_objects(
        ready_cluster(), pod(HEAD, sidecars={"fluentbit": killed, "autoscaler": killed})
    )
    remedies = sorted(finding.remedy for finding in report.findings)
    assert "autoscalerOptions" in remedies[0]
    assert "container `fluentbit`" in remedies[1]
    assert "num-cpus" not in "".join(remedies)


def test_old_failures_are_no_errors():
    old = pod(HEAD, status(running(4000), terminated(137, "OOMKilled", 4000), 1), age=9000)
    assert only(diagnose_objects(old), "oom-kernel").severity == "warning"


def test_the_events_of_an_earlier_cluster_of_the_same_name_are_ignored():
    evicted = event("demo-head-older", "Evicted", "The node was low on resource: memory.", minutes=70)
    assert not diagnose_objects(ready_cluster(), pod(HEAD), evicted).findings


def test_a_job_whose_cluster_is_blocked_is_stuck_for_that_reason():
    report = diagnose_objects(ray_job("Initializing"), cluster(), unschedulable(HEAD))
    assert [(run.name, run.outcome, run.cause) for run in report.runs] == [("train", "running", "F1")]
    assert "nvidia.com/gpu" in report.verdict


def test_a_deadline_is_explained_by_the_events_of_pods_that_are_gone():
    job = ray_job("Failed", reason="DeadlineExceeded", message="ActiveDeadlineSeconds: 600")
    report = diagnose_objects(job, event(WORKER, "FailedScheduling", NO_GPU, 3, 12))
    assert only(report, "rayjob-failed").caused_by == only(report, "pod-unschedulable").id
    assert report.runs[0].outcome == "failed"
    assert "nvidia.com/gpu" in report.verdict


def test_a_job_that_succeeded_has_no_error_for_a_worker_that_it_lost():
    report = diagnose_objects(ray_job("Complete", jobStatus="SUCCEEDED"), deleted_worker(137, "OOMKilled"))
    assert report.runs[0].outcome == "succeeded"
    assert only(report, "oom-kernel").severity != "error"


@pytest.mark.parametrize(
    ("entrypoint", "is_split"), [("cd /app; python a.py", True), ("bash -c 'cd /app && python a.py'", False)]
)
def test_an_entrypoint_that_the_submitters_shell_splits(entrypoint, is_split):
    job = ray_job("Failed", {"entrypoint": entrypoint}, reason="SubmissionFailed")
    assert ("outside quotes" in only(diagnose_objects(job), "rayjob-failed").summary) == is_split


@pytest.mark.parametrize(
    "log", [f"{SUBMITTER}/ray-job-submitter.log", f"{WORKER}/download.log", "operator/manager.log"]
)
def test_signatures_are_found_in_every_containers_log(log):
    text = TRACEBACK.replace(
        "ValueError: the checkpoint has 3 shards, not 4", "ModuleNotFoundError: No module named 'peft'"
    )
    assert "peft" in only(diagnose_objects(logs={log: text}), "import-failed").title


def test_an_operator_that_is_down_explains_a_cluster_without_pods():
    operator = pod("kuberay-operator-7f8-x7k2p", crash_loop(137, "OOMKilled"))
    operator["metadata"]["labels"] = {"app.kubernetes.io/name": "kuberay-operator"}
    report = diagnose_objects(cluster({}), operator)
    assert only(report, "kuberay-not-reconciled").caused_by == only(report, "oom-kernel").id


@pytest.mark.parametrize(
    ("environment", "labels", "is_missed"),
    [({}, {}, False), ({"RAY_CLUSTER_NAME": "demo"}, {}, True), ({}, {"ray.io/node-group": "gpu"}, True)],
)
def test_kubernetes_objects_are_missed_only_on_kuberay(environment, labels, is_missed):
    files = {
        "hosts/head/processes.json": [{"pid": 7, "name": "raylet", "environment": environment}],
        "cluster/nodes.json": [{"node_id": "a" * 56, "state": "ALIVE", "labels": labels}],
    }
    unchecked = {entry.rule for entry in diagnose_files(files, live=True).not_checked}
    assert ("rayjob-failed" in unchecked) == is_missed


def test_a_worker_that_was_lost_long_before_does_not_explain_a_running_jobs_deadline():
    job = ray_job(
        "Failed", jobStatus="RUNNING", reason="DeadlineExceeded", message="ActiveDeadlineSeconds: 600"
    )
    evicted = event(WORKER, "Evicted", "The node was low on resource: memory.", 10, 10)
    report = diagnose_objects(job, evicted)
    assert only(report, "rayjob-failed").caused_by is None
    assert "time limit" in report.verdict
