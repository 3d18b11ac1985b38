"""Builders for the objects that KubeRay's operator and the kubelet write, in the words of their source."""

import itertools
from datetime import datetime, timedelta, timezone

from tests.support.analysis import bundle_of, diagnose_bundle

IMAGE = "rayproject/ray:2.50.0"
HEAD, WORKER, SUBMITTER = "demo-head-x7k2p", "demo-gpu-worker-b4n8q", "train-q8x2z"
LIMITS = {"cpu": "2", "memory": "4Gi"}
_numbers = itertools.count()


def ago(minutes):
    return (datetime.now(timezone.utc) - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")


def metadata(name, age=60, **labels):
    return {"name": name, "namespace": "ml", "creationTimestamp": ago(age), "labels": labels}


def group(name=None, image=IMAGE, parameters=None, shm=None):
    container = {
        "name": "ray-worker" if name else "ray-head",
        "image": image,
        "resources": {"limits": LIMITS},
    }
    spec = {"containers": [container]}
    if shm:
        container["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
        spec["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": shm}}]
    return {"rayStartParams": parameters or {}, "template": {"spec": spec}} | (
        {"groupName": name} if name else {}
    )


def resource(kind, name, spec, status, **labels):
    fields = {"apiVersion": "ray.io/v1", "kind": kind, "metadata": metadata(name, **labels), "spec": spec}
    return fields | {"status": status}


def cluster(status=None, workers=None, name="demo", **spec):
    spec = {
        "rayVersion": "2.50.0",
        "headGroupSpec": group(),
        "workerGroupSpecs": [workers or group("gpu")],
    } | spec
    return resource("RayCluster", name, spec, {"desiredWorkerReplicas": 1} if status is None else status)


def ready_cluster(**options):
    return cluster({"state": "ready", "desiredWorkerReplicas": 1, "availableWorkerReplicas": 1}, **options)


def ray_job(deployment_status, spec=None, labels=None, **status):
    status = {
        "jobDeploymentStatus": deployment_status,
        "jobId": "train-m9d4z",
        "rayClusterName": "demo",
        **status,
    }
    if deployment_status in ("Failed", "Complete"):
        status |= {"startTime": ago(12), "endTime": ago(2)}
    return resource(
        "RayJob", "train", {"entrypoint": "python train.py", **(spec or {})}, status, **labels or {}
    )


def ray_service(*conditions, active=None, pending=None):
    """`active` and `pending` are the statuses of the one application on each cluster."""
    status = {"conditions": list(conditions)}
    for key, name, application in (("active", "demo", active), ("pending", "demo-new", pending)):
        if application:
            status[f"{key}ServiceStatus"] = {
                "rayClusterName": name,
                "applicationStatuses": {"chat": application},
            }
    return resource("RayService", "llm", {}, status)


def condition(kind, holds, reason, message="", minutes=5):
    fields = {"type": kind, "status": str(holds), "reason": reason, "lastTransitionTime": ago(minutes)}
    return fields | ({"message": message} if message else {})


def running(minutes=50):
    return {"running": {"startedAt": ago(minutes)}}


def waiting(reason, message=None):
    return {"waiting": {"reason": reason} | ({"message": message} if message else {})}


def terminated(code, reason="Error", minutes=2):
    times = {"startedAt": ago(minutes + 1), "finishedAt": ago(minutes)}
    return {"terminated": {"exitCode": code, "reason": reason, **times}}


def status(state=None, last=None, restarts=0, ready=None):
    state = state or running()
    fields = {
        "state": state,
        "lastState": last or {},
        "restartCount": restarts,
        "image": IMAGE,
        "imageID": "",
    }
    return fields | {"ready": "running" in state if ready is None else ready}


def crash_loop(code=1, reason="Error"):
    return status(
        waiting("CrashLoopBackOff", "back-off 5m0s restarting failed container"), terminated(code, reason), 6
    )


def new_pod(name, age=55, limits=LIMITS, **spec):
    """A pod as the operator submits it, before the scheduler has seen it."""
    role = "head" if "-head-" in name else "worker" if "-worker-" in name else "job-submitter"
    labels = {
        "ray.io/cluster": "demo",
        "ray.io/node-type": role,
        "ray.io/group": "gpu" if role == "worker" else "headgroup",
    }
    container = {
        "name": f"ray-{role}",
        "image": IMAGE,
        "args": ["ray start --block"],
        "resources": {"limits": limits},
    }
    fields = metadata(name, age, **({"job-name": "train"} if name == SUBMITTER else labels))
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": fields,
        "spec": {"containers": [container], **spec},
    }


def pod(name, ray=None, sidecars=None, init=None, age=55, **fields):
    """A scheduled pod. `ray` is the first container's status; the others' are given by name."""
    built, ray = new_pod(name, age, nodeName="node-1"), ray or status()
    spec, statuses = built["spec"], {built["spec"]["containers"][0]["name"]: ray, **(sidecars or {})}
    small = {"image": IMAGE, "resources": {"limits": {"memory": "128Mi"}}}
    spec["containers"] += [{"name": each, **small} for each in sidecars or {}]
    has_started = "waiting" not in ray["state"] or ray["lastState"]
    built["status"] = {
        "phase": "Running" if has_started else "Pending",
        "containerStatuses": [{"name": each, **statuses[each]} for each in sorted(statuses)],
        **fields,
    }
    if init:
        spec["initContainers"] = [{"name": each, **small} for each in init]
        built["status"]["initContainerStatuses"] = [{"name": each, **its} for each, its in init.items()]
    return built


def event(about, reason, message, minutes=1, first=20, normal=False):
    """`about` is a pod's name, or KIND/NAME."""
    kind, _, name = about.rpartition("/")
    version = {"": "v1", "Workload": "kueue.x-k8s.io/v1beta1"}.get(kind, "ray.io/v1")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{name}.{next(_numbers)}", "namespace": "ml"},
        "involvedObject": {"apiVersion": version, "kind": kind or "Pod", "name": name, "namespace": "ml"},
        "type": "Normal" if normal else "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": "controller" if kind else "kubelet"},
        "count": 3 if first > minutes else 1,
        "firstTimestamp": ago(max(first, minutes)),
        "lastTimestamp": ago(minutes),
    }


def deleted_worker(code, reason, phase="Failed"):
    ended = (datetime.now(timezone.utc) - timedelta(minutes=2)).strftime("%Y-%m-%d %H:%M:%S +0000 UTC")
    state = (
        f"&ContainerStateTerminated{{ExitCode:{code},Signal:0,Reason:{reason},Message:,StartedAt:{ended},"
        f"FinishedAt:{ended},ContainerID:containerd://ab12,}}"
    )
    message = (
        f"Deleted worker Pod ml/{WORKER}; Pod status: {phase}; Pod restart policy: Never; Ray container "
        f"terminated status: {state}"
    )
    return event("RayCluster/demo", "DeletedWorkerPod", message, 2, 2, normal=True)


def diagnose_objects(*objects, logs=None):
    """Diagnose a bundle of these objects, collected now. `logs` maps POD/FILE to a container's log."""
    files = {f"kubernetes/logs/{name}": text for name, text in (logs or {}).items()}
    files |= {f"kubernetes/{table}.json": [] for table in ("pods", "events", "resources")}
    for each in objects:
        table = {"Pod": "pods", "Event": "events"}.get(each["kind"], "resources")
        files[f"kubernetes/{table}.json"].append(each)
    return diagnose_bundle(bundle_of(files, started_at=datetime.now(timezone.utc)))
