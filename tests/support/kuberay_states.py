"""Broken states that only a kubelet or KubeRay's operator can report, each with a healthy twin.

The states that the real scheduler and API server produce are in tests/live/test_kuberay.py.
"""

import re
from dataclasses import dataclass, field

from tests.support.kuberay import (
    HEAD,
    SUBMITTER,
    WORKER,
    cluster,
    condition,
    crash_loop,
    deleted_worker,
    event,
    group,
    pod,
    ray_job,
    ray_service,
    ready_cluster,
    running,
    status,
    terminated,
    waiting,
)

TRACEBACK = """Traceback (most recent call last):
  File "/app/train.py", line 3, in <module>
    load()
ValueError: the checkpoint has 3 shards, not 4
"""


@dataclass
class State:
    rule: str
    # A regex for the finding's title and summary.
    says: str
    broken: list
    healthy: list
    severity: str = "error"
    logs: dict = field(default_factory=dict)
    # What a bundle says in addition, from the logs or the time of collection.
    bundle_says: str = ""
    shows_in_a_paste: bool = True


def assert_found(state, report, in_bundle):
    """A paste may not show for how long a state has lasted, which decides the severity."""
    texts = [
        f"{finding.rule} {finding.severity} {finding.title}. {finding.summary}" for finding in report.findings
    ]
    assert texts, report.gaps
    first = report.findings[0]
    assert state.rule in ("", first.rule), texts
    assert re.search(state.says, texts[0]), texts
    if in_bundle:
        assert re.search(state.bundle_says, texts[0]), texts
        assert first.severity == state.severity, texts
        assert all(finding.caused_by for finding in report.findings[1:]), texts


def states():
    """Times are relative to the call."""
    return _never_started() | _died() | _jobs_and_services() | _risky_specs()


def _stuck_head(rule, says, state, reason, message):
    """The twin still has the event, but its pod has started since."""
    warning = event(HEAD, reason, message, minutes=5)
    started = event(HEAD, "Started", "Started container ray-head", 3, 3, normal=True)
    healthy = [ready_cluster(), pod(HEAD, status(running(3))), warning, started]
    return State(rule, says, [cluster(), pod(HEAD, status(state)), warning], healthy)


def _never_started():
    creating = waiting("ContainerCreating")
    no_key = "couldn't find key token in Secret ml/hf"
    invalid = (
        "The RayCluster spec is invalid ml/demo: worker group gpu has minReplicas 3 greater than "
        "maxReplicas 1"
    )
    no_quota = (
        "couldn't assign flavors to pod set gpu: insufficient unused quota for nvidia.com/gpu in flavor "
        "a100, 2 more needed"
    )
    queued = event("Workload/rayjob-train-3fa9c", "Pending", no_quota)
    in_queue = {"kueue.x-k8s.io/queue-name": "research"}
    suspended = ray_job("Suspended", {"suspend": True}, in_queue)
    runs = [ray_job("Running", labels=in_queue, jobStatus="RUNNING"), ready_cluster(), pod(HEAD)]
    gang = "2/3 tasks in gang unschedulable: pod group is not ready, 3 Pending, 3 minAvailable"
    in_gang = pod(
        HEAD,
        phase="Pending",
        containerStatuses=[],
        conditions=[condition("PodScheduled", False, "Unschedulable", gang)],
    )
    in_gang["spec"] = {"containers": in_gang["spec"]["containers"], "schedulerName": "volcano"}

    def waits_for_gcs(minutes):
        started = event(WORKER, "Started", "Started container wait-gcs-ready", minutes, minutes, normal=True)
        init = {"wait-gcs-ready": status(running(minutes), ready=False)}
        return [cluster(), pod(HEAD), pod(WORKER, status(waiting("PodInitializing")), init=init), started]

    return {
        "image-missing": _stuck_head(
            "image-pull-failed",
            r"rayproject/ray:2\.99 cannot be pulled: it does not exist",
            waiting("ImagePullBackOff", 'Back-off pulling image "rayproject/ray:2.99"'),
            "Failed",
            'Failed to pull image "rayproject/ray:2.99": rpc error: code = NotFound desc = not found',
        ),
        "secret-missing": _stuck_head(
            "pod-setup-failed",
            "Secret hf does not exist",
            waiting("CreateContainerConfigError", 'secret "hf" not found'),
            "Failed",
            'Error: secret "hf" not found',
        ),
        "secret-key-missing": _stuck_head(
            "pod-setup-failed",
            "Secret hf has no key token",
            waiting("CreateContainerConfigError", no_key),
            "Failed",
            f"Error: {no_key}",
        ),
        "configmap-missing": _stuck_head(
            "pod-setup-failed",
            "ConfigMap code does not exist",
            creating,
            "FailedMount",
            'MountVolume.SetUp failed for volume "source" : configmap "code" not found',
        ),
        "mount": _stuck_head(
            "pod-setup-failed",
            "cannot mount volume data.*access denied",
            creating,
            "FailedMount",
            'MountVolume.SetUp failed for volume "data" : mount failed: exit status 32: access denied',
        ),
        "creating": State(
            "pod-setup-failed",
            f"No container of head pod {HEAD} has started",
            [cluster(), pod(HEAD, status(creating))],
            [ready_cluster(), pod(HEAD)],
            "warning",
            shows_in_a_paste=False,
        ),
        "spec-invalid": State(
            "kuberay-spec-invalid",
            "spec of RayCluster demo is invalid.*minReplicas 3",
            [cluster({}), event("RayCluster/demo", "InvalidRayClusterSpec", invalid, 50)],
            [ready_cluster(), pod(HEAD), event("RayCluster/demo", "InvalidRayClusterSpec", invalid, 50)],
        ),
        "suspended": State(
            "kuberay-suspended",
            "RayCluster demo is suspended",
            [cluster({"state": "suspended"}, suspend=True)],
            [ready_cluster(suspend=False), pod(HEAD)],
            "warning",
        ),
        "kueue": State(
            "pod-queued", "waits for Kueue.*2 more needed", [suspended, queued], [*runs, queued], "warning"
        ),
        "volcano": State(
            "pod-queued",
            "waits for Volcano",
            [cluster(), in_gang, event(HEAD, "FailedScheduling", gang)],
            [ready_cluster(), pod(HEAD), event(HEAD, "FailedScheduling", gang)],
            "warning",
        ),
        "no-operator": State(
            "kuberay-not-reconciled",
            "has not acted on RayCluster demo",
            [cluster({})],
            [ready_cluster(), pod(HEAD)],
            shows_in_a_paste=False,
        ),
        "wait-gcs": State(
            "gcs-unreachable",
            f"{WORKER}.* cannot reach the GCS",
            waits_for_gcs(30),
            waits_for_gcs(0),
            logs={f"{WORKER}/wait-gcs-ready.log": "DNS resolution failed for demo-head-svc:6379\n"},
            bundle_says=r"3\d min.*DNS resolution",
        ),
    }


def _died():
    up = [ready_cluster(), pod(HEAD)]
    killed = status(running(2), terminated(137), 3)
    unhealthy = event(WORKER, "Unhealthy", "Liveness probe failed: command timed out after 2s", 3)
    killing = event(
        WORKER, "Killing", "Container ray-worker failed liveness probe, will be restarted", 2, normal=True
    )
    not_ready = event(WORKER, "Unhealthy", "Readiness probe failed: bash: wget: command not found")
    oom = status(running(2), terminated(137, "OOMKilled"), 1)
    initializing = status(waiting("PodInitializing"))

    def evicted(message):
        return [*up, pod(WORKER, status(terminated(137)), phase="Failed", reason="Evicted", message=message)]

    def with_init(init, ray):
        return [*up, pod(WORKER, ray, init={"download": init})]

    healthy = [*up, pod(WORKER)]
    return {
        "crash-loop": State(
            "pod-crash-loop",
            f"Head pod {HEAD} keeps crashing.*code 1",
            [cluster(), pod(HEAD, crash_loop())],
            up,
            logs={f"{HEAD}/ray-head.previous.log": TRACEBACK},
            bundle_says="ValueError: the checkpoint has 3 shards",
        ),
        "liveness": State(
            "node-dead",
            "killed by its liveness probe.*timed out",
            [*up, pod(WORKER, killed), unhealthy, killing],
            [*healthy, unhealthy],
        ),
        "not-ready": State(
            "pod-not-ready",
            "is not ready.*wget",
            [*up, pod(WORKER, status(ready=False)), not_ready],
            [*healthy, not_ready],
            "warning",
        ),
        "evicted-for-memory": State(
            "oom-kernel",
            "evicted for lack of memory",
            evicted("The node was low on resource: memory."),
            healthy,
        ),
        "evicted-for-disk": State(
            "disk-full",
            "evicted for lack of disk",
            evicted("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."),
            healthy,
        ),
        "oom": State(
            "oom-kernel",
            f"Head pod {HEAD} was OOMKilled.*limit of 4Gi",
            [ready_cluster(), pod(HEAD, oom)],
            up,
        ),
        "sidecar-oom": State(
            "oom-kernel",
            "Sidecar fluentbit .*limit of 128Mi",
            [ready_cluster(), pod(HEAD, sidecars={"fluentbit": oom})],
            [ready_cluster(), pod(HEAD, sidecars={"fluentbit": status()})],
            "warning",
        ),
        "init-oom": State(
            "oom-kernel",
            "Init container download .*limit of 128Mi",
            with_init(crash_loop(137, "OOMKilled"), initializing),
            with_init(
                status(terminated(0, "Completed"), terminated(137, "OOMKilled", 9), 1), status(running(1))
            ),
        ),
        "deleted-after-oom": State(
            "oom-kernel",
            f"{WORKER}.* was OOMKilled.*KubeRay has deleted",
            [*up, deleted_worker(137, "OOMKilled")],
            [*up, deleted_worker(0, "Completed", "Succeeded")],
            bundle_says="limit of 4Gi",
        ),
        "deleted-after-crash": State(
            "container-crashed",
            f"{WORKER}.* crashed.*code 1",
            [*up, deleted_worker(1, "Error")],
            [*up, event("RayCluster/demo", "DeletedWorkerPod", f"Deleted pod ml/{WORKER}", normal=True)],
        ),
    }


def _jobs_and_services():
    done = [ray_job("Complete", jobStatus="SUCCEEDED", message="Job finished successfully.")]
    deadline = (
        "The RayJob has passed the activeDeadlineSeconds. StartTime: 2026-03-01 08:00:00 +0000 UTC. "
        "ActiveDeadlineSeconds: 600"
    )
    backoff = (
        "Job submission has failed. Reason: BackoffLimitExceeded. Message: Job has reached the specified "
        "backoff limit"
    )
    exited = f"Job entrypoint command failed with exit code 1, last available logs:\n{TRACEBACK}"
    invalid = (
        "The RayJob spec is invalid: a RayJob with shutdownAfterJobFinishes set to false is not allowed to "
        "be suspended"
    )
    serving, ready = {"status": "RUNNING"}, condition("Ready", True, "NonZeroServeEndpoints")
    starting = condition("Ready", False, "Initializing")
    failed = {
        "status": "DEPLOY_FAILED",
        "serveDeploymentStatuses": {"Model": {"status": "DEPLOY_FAILED", "message": TRACEBACK}},
    }
    deploying = {
        "status": "DEPLOYING",
        "serveDeploymentStatuses": {"Model": {"status": "UPDATING", "message": "1 replica waits for a GPU."}},
    }
    timeout = condition(
        "Ready",
        False,
        "InitializingTimeout",
        "RayService failed to become ready within the configured timeout of 10m0s.",
    )

    def upgrade(minutes):
        upgrading = condition("UpgradeInProgress", True, "BothActivePendingClustersExist", minutes=minutes)
        return [ray_service(ready, upgrading, active=serving, pending=deploying)]

    return {
        "job-deadline": State(
            "rayjob-failed",
            "RayJob passed its deadline of 10 min",
            [ray_job("Failed", jobStatus="RUNNING", reason="DeadlineExceeded", message=deadline)],
            done,
        ),
        "job-submission": State(
            "rayjob-failed",
            "submitter failed.*BackoffLimitExceeded",
            [
                ray_job("Failed", reason="SubmissionFailed", message=backoff),
                pod(SUBMITTER, status(terminated(127)), phase="Failed"),
            ],
            [*done, pod(SUBMITTER, status(terminated(1)), phase="Failed")],
            logs={f"{SUBMITTER}/ray-job-submitter.log": "/bin/bash: line 1: ray: command not found\n"},
            bundle_says="ray: command not found",
        ),
        # Whichever rule explains the exception.
        "job-application": State(
            "",
            "the checkpoint has 3 shards",
            [ray_job("Failed", jobStatus="FAILED", reason="AppFailed", message=exited)],
            done,
        ),
        "job-validation": State(
            "kuberay-spec-invalid",
            "spec of RayJob train is invalid.*not allowed to be suspended",
            [ray_job("ValidationFailed", reason="ValidationFailed", message=invalid)],
            [ray_job("Initializing")],
        ),
        "service-deployment": State(
            "",
            "the checkpoint has 3 shards",
            [ray_service(starting, pending=failed)],
            [ray_service(starting, pending=deploying)],
        ),
        "service-timeout": State(
            "rayservice-failed",
            "RayService llm timed out.*10m0s",
            [ray_service(timeout)],
            [ray_service(ready, active=serving)],
        ),
        "service-upgrade": State(
            "rayservice-failed",
            "upgrade of RayService llm has not finished.*waits for a GPU",
            upgrade(45),
            upgrade(5),
            "warning",
            bundle_says=r"after 4\d min",
        ),
    }


def _risky_specs():
    def risk(says, broken, healthy):
        return State(
            "kuberay-spec-risky", says, [ready_cluster(**broken)], [ready_cluster(**healthy)], "info"
        )

    def workers(**options):
        return {"workers": group("gpu", **options)}

    store = "object-store-memory"
    return {
        "num-cpus": risk(
            "offers Ray 16 CPUs, but its limit is 2",
            workers(parameters={"num-cpus": "16"}),
            workers(parameters={"num-cpus": "2"}),
        ),
        "object-store": risk(
            r"object store of 8\.0 GB",
            workers(parameters={store: "8000000000"}),
            workers(parameters={store: "1000000000"}),
        ),
        "ray-version": risk(r"rayVersion is 2\.9\.0", {"rayVersion": "2.9.0"}, {}),
        "images": risk(
            "another image",
            workers(image="rayproject/ray:2.49.0"),
            workers(image="rayproject/ray:2.50.0-gpu"),
        ),
        "shm": risk(r"/dev/shm of 67\.1 MB", workers(shm="64Mi"), workers(shm="4Gi")),
    }
