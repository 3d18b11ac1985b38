import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, only
from tests.support.clusters import Cluster, status

GPU_TYPE = {"gpu": {"resources": {"CPU": 8, "GPU": 1}, "max_workers": 2}}
QUOTA = (
    "INFO node_launcher.py:177 -- NodeLauncher0: Failed to launch 1 node(s) of type gpu. "
    "(VcpuLimitExceeded): No."
)
ROUND_FAILED = """ERROR monitor.py:395 -- Monitor: Execution exception. Trying again...
Traceback (most recent call last):
  File "/opt/site-packages/ray/autoscaler/_private/monitor.py", line 389, in _run
  File "/opt/site-packages/ray/autoscaler/_private/kuberay/node_provider.py", line 268, in _get
requests.exceptions.HTTPError: 403 Client Error: Forbidden for url: https://kubernetes.default:443/apis"""
V2_UPDATE = (
    "INFO instance_manager.py:262 -- Update instance {} (id=1f, type=gpu, cloud_instance_id=w-1, ray_id=): {}"
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (QUOTA, "quota"),
        (
            '  File "/ray/autoscaler/node_launcher.py", line 70, in _launch_node\nApiError: Forbidden',
            "perm",
        ),
        (
            "Failed to launch 1 nodes of type gpu: Node Launch Exception (VcpuLimitExceeded): No.",
            "type `gpu`: the",
        ),
        ("Exception: {'errors': [{'code': 'ZONE_RESOURCE_POOL_EXHAUSTED'}]}", "no capacity"),
        ("Exception: {'code': 'QUOTA_EXCEEDED', 'message': \"Quota 'GPUS_ALL_REGIONS' exceeded.\"}", "quota"),
        (
            "azure.core.exceptions.HttpResponseError: (SkuNotAvailable) The size is not available",
            "no capacity",
        ),
        (
            "ClientError: An error occurred (UnauthorizedOperation) when calling the RunInstances operation",
            "permis",
        ),
        (
            "An error occurred (InvalidAMIID.NotFound) when calling the RunInstances operation: no",
            "node_config",
        ),
        (
            "An error occurred (RequestLimitExceeded) when calling the RunInstances operation: no",
            "throttling",
        ),
        (V2_UPDATE.format("ALLOCATED->ALLOCATION_TIMEOUT", "timeout=600s"), "stays pending"),
        (" gpu: InsufficientInstanceCapacity (latest_attempt: 10:00:01) - none in us-west-2a", "no capacity"),
    ],
)
def test_a_failed_launch_is_given_its_cause(text, cause):
    assert cause in only(diagnose_text(text), "node-launch-failed").title


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("bash: ray: command not found", "PATH"),
        ("ERROR: No matching distribution found for torchh", "package"),
        ("Error response from daemon: manifest unknown", "image"),
        ("ubuntu@10.0.0.4: Permission denied (publickey).", "key"),
    ],
)
def test_a_failed_setup_takes_its_cause_from_another_file(output, cause):
    files = {"monitor.err": output, "monitor.log": "Removing 1 nodes of type gpu (launch failed)."}
    report = diagnose_files({f"hosts/head/logs/{name}": text for name, text in files.items()})
    assert alarms(report) == {"node-setup-failed"}
    assert cause in only(report, "node-setup-failed").title


@pytest.mark.parametrize(
    "text",
    [
        status(["0.0/4.0 CPU"], failures=["gpu: NodeTerminated (ip: 10.0.0.9)"]),
        status(["0.0/4.0 CPU"], ["{'GPU': 1.0}: 1+ pending tasks/actors"], pending=["gpu, 1 launching"]),
        V2_UPDATE.format("RAY_RUNNING->RAY_STOP_REQUESTED", "draining ray: idle for 61.2 secs"),
        "SSH still not available (SSH command failed.), retrying in 5 seconds.\n" * 9
        + "New status: syncing-files",
        "create_instances: Attempt failed with An error occurred (InsufficientInstanceCapacity) when calling "
        "the "
        "RunInstances operation, retrying.\nLaunched 1 nodes [subnet_id=subnet-1]",
        "The autoscaler failed with the following error:\nTerminated with signal 15\n"
        '  File "/opt/site-packages/ray/autoscaler/_private/monitor.py", line 720, in run',
        "slurm_script: line 12: ray: command not found",
        "Shared connection to 10.0.0.4 closed.\nError: SSH command failed.",
    ],
    ids=[
        "scale-down",
        "launching",
        "draining",
        "booting",
        "other-zone",
        "ray-stop",
        "no-launcher",
        "ray-exec",
    ],
)
def test_ordinary_events_raise_nothing(text):
    assert not diagnose_text(text).findings


@pytest.mark.parametrize(
    ("state", "rule"), [("uninitialized", "node-launch-failed"), ("setting-up", "node-setup-failed")]
)
def test_a_node_that_stays_pending(state, rule):
    times = ("10:00:00", "10:10:00", "10:20:00")
    log = "".join(status(["0.0/4.0 CPU"], pending=[f"10.0.0.9: gpu, {state}"], time=time) for time in times)
    assert alarms(diagnose_text(log)) == {rule}


def test_a_failed_launch_is_the_cause_of_the_work_that_waits_for_it():
    cluster = Cluster(GPU_TYPE)
    cluster.waiting("train", {"GPU": 1})
    cluster.scaling["failed_instance_requests"] = [{"ray_node_type_name": "gpu", "reason": "quota exceeded"}]
    report = cluster.diagnose()
    assert only(report, "demand-starved").caused_by == only(report, "node-launch-failed").id


@pytest.mark.parametrize(
    ("message", "rule"), [(QUOTA, "node-launch-failed"), (ROUND_FAILED, "autoscaler-crashed")]
)
def test_a_failure_that_live_state_shows_to_be_past_is_only_noted(message, rule):
    cluster = Cluster(GPU_TYPE)
    cluster.logs(7200, message)
    assert only(cluster.diagnose(), rule).severity == "info"


def test_a_failing_round_gives_the_exception_its_place_and_a_count():
    cluster = Cluster(GPU_TYPE)
    for ago in (15, 10, 5):
        cluster.logs(ago, ROUND_FAILED)
    finding = only(cluster.diagnose(), "autoscaler-crashed")
    assert (finding.severity, finding.count, finding.ongoing) == ("error", 3, True)
    assert "403 Client Error" in finding.title
    assert "_get (kuberay/node_provider.py:268)" in finding.summary
    assert "service account" in finding.remedy


def test_an_autoscaler_that_was_killed_is_seen_by_its_stale_summary():
    cluster = Cluster(GPU_TYPE)
    cluster.files["cluster/autoscaler.json"] = {"version": 1, "v1_status": {"time": 1_749_990_000}}
    assert only(cluster.diagnose(), "autoscaler-crashed").title == "The autoscaler has stopped"


def test_a_failed_round_is_past_if_a_dead_clusters_log_goes_on_without_it():
    log = f"2024-03-01 10:00:00,000\t{ROUND_FAILED}\n"
    later = "2024-03-01 12:00:00,000\tINFO cloud_provider.py:452 -- Fetched pod data.\n"
    assert alarms(diagnose_files({"hosts/head/logs/monitor.log": log})) == {"autoscaler-crashed"}
    assert not alarms(diagnose_files({"hosts/head/logs/monitor.log": log + later}))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("text/stdin", "RuntimeError: MemoryAllocationFailed"),
        ("hosts/a/logs/job-driver-a.log", "An error occurred (X) when calling the RunInstances operation"),
    ],
)
def test_a_jobs_own_error_is_no_failed_launch(path, text):
    assert "node-launch-failed" not in alarms(diagnose_files({path: text}))


@pytest.mark.parametrize(
    ("time", "launch", "severity"),
    [
        ("10:05", "NodeLauncher0: Launching 1 nodes, type gpu.", "warning"),
        ("10:05", "Launched 1 nodes of type gpu.", "warning"),
        ("10:05", "Launching 1 nodes of type gpu.", "error"),
        ("10:05", "Launched 1 nodes of type cpu.", "error"),
        ("09:55", "Launched 1 nodes of type gpu.", "error"),
    ],
)
def test_without_live_state_only_a_later_launch_of_that_type_softens_a_failure(time, launch, severity):
    lines = [
        f"2026-01-05 10:00:00,000\t{QUOTA}",
        f"2026-01-05 {time}:00,000\tINFO node_launcher.py:9 -- {launch}",
    ]
    report = diagnose_files({"hosts/head/logs/monitor.log": "\n".join(sorted(lines))})
    assert only(report, "node-launch-failed").severity == severity
