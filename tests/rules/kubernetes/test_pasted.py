"""Parts of kubectl's and the operator's output, as people post them."""

import json

import pytest

from tests.support.analysis import alarms, diagnose_text

NO_CPU = "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available: 3 No victims."
UNSCHEDULABLE = f"  Warning  FailedScheduling  9m  default-scheduler  {NO_CPU}"
DESCRIBED = """Name:             demo-gpu-worker-b4n8q
Namespace:        ml
Status:           Pending
Init Containers:
  wait-gcs-ready:
    Container ID:  containerd://0f30
    Image:         rayproject/ray:2.50.0
    State:          Running
      Started:      Sun, 01 Mar 2026 10:00:00 +0000
    Ready:          False
Containers:
  ray-worker:
    Container ID:
    State:          Waiting
      Reason:       PodInitializing
Events:
  Type    Reason   Age   From     Message
  ----    ------   ----  ----     -------
  Normal  Started  AGE   kubelet  Started container wait-gcs-ready
"""
JOB = """Name:         train
API Version:  ray.io/v1
Kind:         RayJob
Status:
  Job Deployment Status:  Failed
  Job Id:                 train-m9d4z
  Job Status:             FAILED
  Message:                Job entrypoint command failed with exit code 1, last available logs:
Traceback (most recent call last):
  File "/app/train.py", line 3, in <module>
    load()
KeyError: 'label'

  Ray Cluster Name:  train-x7k2p
  Reason:            AppFailed
Events:              <none>
"""
QUOTA = 'pods "demo-gpu-worker-b4n8q" is forbidden: exceeded quota: team, requested: cpu=4, limited: cpu=2'


def operator_line(**fields):
    about = {"RayCluster": {"name": "demo", "namespace": "ml"}}
    return json.dumps(
        {"level": "error", "ts": "2026-03-01T10:00:00.000Z", "msg": "Reconciler error", **about, **fields}
    )


FAULTS = [
    (UNSCHEDULABLE, "pod-unschedulable", "not enough cpu"),
    (NO_CPU, "pod-unschedulable", "not enough cpu"),
    (
        f"9m  Warning  FailedScheduling  pod/demo-head-x7k2p  {NO_CPU}",
        "pod-unschedulable",
        "Head pod demo-head-x7k2p",
    ),
    (f"Failed to create worker Pod, {QUOTA}", "pod-refused", "ResourceQuota team"),
    (operator_line(error=QUOTA), "pod-refused", "pods of RayCluster demo"),
    (
        "2024-06-12T16:04:27.127Z\tERROR\tcontrollers.RayCluster\tFailed\t"
        '{"error": "serviceaccount \\"trainer\\" not found"}',
        "pod-setup-failed",
        "ServiceAccount trainer",
    ),
    (
        operator_line(
            reason="The worker Pod demo-gpu-worker-b4n8q status is Failed which is a terminal state."
        ),
        "container-crashed",
        "demo-gpu-worker-b4n8q",
    ),
    (
        '  Warning  Failed  12s  kubelet  Failed to pull image "rayproject/ray:2.99": manifest unknown',
        "image-pull-failed",
        "does not exist",
    ),
    ("demo-gpu-worker-x7k2p   0/1   Init:ImagePullBackOff   0   4m", "image-pull-failed", "cannot be pulled"),
    (
        "ml  demo-worker-small-group-x7k2p   0/1   CrashLoopBackOff   12 (9s ago)   41m",
        "pod-crash-loop",
        "keeps crashing",
    ),
    (
        "demo-head-x7k2p  1/1  Running  0  41m\ndemo-gpu-worker-b4n8q  0/1  Init:0/1  0  41m",
        "gcs-unreachable",
        "cannot reach",
    ),
    (
        "Normal  Killing  2m  kubelet  Container ray-worker failed liveness probe, will be restarted",
        "node-dead",
        "liveness",
    ),
    (DESCRIBED.replace("AGE", "25m"), "gcs-unreachable", "cannot reach the GCS"),
    ("NAME  JOB STATUS  DEPLOYMENT STATUS  AGE\ntrain  FAILED  Failed  9m", "rayjob-failed", "RayJob train"),
    ("status:\n  jobDeploymentStatus: Failed\n  reason: DeadlineExceeded\n", "rayjob-failed", "deadline"),
]


@pytest.mark.parametrize(("text", "rule", "title"), FAULTS)
def test_a_fault_gives_one_finding(text, rule, title):
    (finding,) = diagnose_text(text).findings
    assert (finding.rule, finding.severity) == (rule, "error")
    assert title in finding.title
    assert finding.evidence[0].text in text


@pytest.mark.parametrize("text", [text for text, *_ in FAULTS])
def test_a_title_windows_line_ends_and_a_byte_order_mark_change_nothing(text):
    saved = "\ufeffMy cluster:\r\n\r\n" + text.replace("\n", "\r\n")
    assert diagnose_text(saved).findings[0].title == diagnose_text(text).findings[0].title


@pytest.mark.parametrize(
    "text",
    [
        f"{UNSCHEDULABLE}\n  Normal  Scheduled  1m  default-scheduler  Successfully assigned ml/a to b",
        f"Name:  nginx-5d4f\n{UNSCHEDULABLE}",
        UNSCHEDULABLE.replace("9m", "20s"),
        'Warning  Failed  5m  kubelet  Failed to pull image "ray:2": i/o timeout\n'
        'Normal  Pulled  1m  kubelet  Successfully pulled image "ray:2"',
        "nginx-5d4f   0/1   ImagePullBackOff   0   4m",
        "demo-head-x7k2p  1/1  Running  0  41m\nweb-5d4f  0/1  CrashLoopBackOff  9  41m",
        "demo-head-x7k2p  0/1  ContainerCreating  0  4m\ndemo-gpu-worker-b4n8q  0/1  Init:0/1  0  4m",
        f"5m  Warning  FailedCreate  replicaset/web-5d4f  Error creating: {QUOTA}",
        QUOTA.replace("demo-gpu-worker", "nginx"),
        "Normal  Killing  2m  kubelet  Container nginx failed liveness probe, will be restarted",
        DESCRIBED.replace("AGE", "25s"),
        operator_line(
            error='Operation cannot be fulfilled on rayclusters.ray.io "demo": the object has been modified'
        ),
        '(fetch pid=7) could not read: secret "hf" not found',
        "apiVersion: ray.io/v1\nkind: RayJob\nmetadata:\n  name: train\nspec:\n  suspend: true\n",
    ],
)
def test_what_is_over_starting_or_not_rays_raises_no_alarm(text):
    assert not alarms(diagnose_text(text))


def test_a_described_job_is_one_run_that_failed_with_its_exception():
    report = diagnose_text(JOB)
    assert [(run.name, run.outcome) for run in report.runs] == [("train", "failed")]
    assert "KeyError: 'label'" in report.verdict


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\nkind: Pod\nstatus: [1, 2]\nmetadata: 7\n",
        "apiVersion: v1\nitems: " + "[" * 5000,
        '{"apiVersion": "v1", "items": [' + '{"a": ' * 5000,
        "apiVersion: v1\nkind: Pod\nstatus: &a\n" + "- *a # itself\n" * 9,
        "apiVersion: v1\nkind: RayJob\nstatus:\n  startTime: 99999-01-01T00:00:00Z\n  endTime: 2026-13-45\n",
        JOB[:200],
    ],
)
def test_malformed_objects_crash_no_rule(text):
    assert not alarms(diagnose_text(text)) - {"rayjob-failed"}


KILLED = """apiVersion: v1
kind: Pod
metadata:
  name: demo-gpu-worker-b4n8q
  namespace: ml
spec:
  containers:
  - name: ray-worker
    resources:
      limits:
        memory: 2Gi
status:
  containerStatuses:
  - name: ray-worker
    lastState:
      terminated:
        exitCode: 137
        reason: OOMKilled
"""


@pytest.mark.parametrize(
    "text",
    [
        *(KILLED.replace(" " * width, "\t") for width in (2, 4, 8)),
        KILLED.replace("  name: demo", "\tname: demo"),
        KILLED.replace("\n", "\r"),
        KILLED.replace("\n", "\r") + "\n",
    ],
)
def test_yaml_with_tabs_or_carriage_returns_reads_like_the_original(text):
    (finding,), (original,) = diagnose_text(text).findings, diagnose_text(KILLED).findings
    assert "pod demo-gpu-worker-b4n8q at its memory limit of 2Gi" in finding.summary
    assert [cited.line for cited in finding.evidence] == [cited.line for cited in original.evidence]
