"""A real kube-apiserver, etcd and kube-scheduler on a test host, with objects shaped as KubeRay makes them.

There is no operator and no kubelet: tests write the statuses, and `kubelet_stand_in` enters the pods.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.certificates import self_signed
from tests.support.hosts import require, wait_until

NAMESPACE = "ml"
RUNNING = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
_USERS = {"admin": "system:masters", "limited": "users"}
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "users": ["limited"]}],
}


class Kubernetes:
    """kubectl works on `host` with `env`. The context "limited" may do only what `allow` grants."""

    def __init__(self, host):
        programs = ("kubectl", "kube-apiserver", "etcd")
        require(all(map(shutil.which, programs)), "needs kubectl, kube-apiserver and etcd on the PATH")
        self.host, self.folder = host, host.folder / "kubernetes"
        self.folder.mkdir()
        self.env = {"KUBECONFIG": str(self.folder / "config")}
        self._entered = {}
        self._start()

    def start_scheduler(self):
        require(shutil.which("kube-scheduler"), "needs kube-scheduler on the PATH")
        options = [f"--kubeconfig={self.env['KUBECONFIG']}", "--leader-elect=false", "--secure-port=0"]
        with (self.folder / "scheduler.log").open("w") as log:
            self.host.spawn("kube-scheduler", *options, stdout=log, stderr=log)

    def ready(self):
        """Wait for the server, and give it a node, the namespaces and KubeRay's kinds."""
        wait_until(
            lambda: self.kubectl("get", "--raw=/readyz", check=False).returncode == 0, "kube-apiserver"
        )
        status = {
            "addresses": [{"type": "InternalIP", "address": self.host.address}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        }
        self.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"}, "status": status},
            *namespace(NAMESPACE),
            *namespace("operators"),
            *map(_definition, ("RayCluster", "RayJob", "RayService")),
        )
        self.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")

    def kubectl(self, *arguments, **options):
        return self.host.run("kubectl", f"--namespace={NAMESPACE}", *arguments, env=self.env, **options)

    def create(self, *objects):
        self.apply(objects)
        # The API server ignores the status with which these are created.
        with_status = [
            each for each in objects if each["kind"] in ("Pod", "ResourceQuota") and "status" in each
        ]
        if with_status:
            self.apply(with_status, "--subresource=status")

    def apply(self, objects, *options, **run_options):
        path = self.folder / "objects.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        command = ["kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", path]
        return self.host.run(*command, *options, env=self.env, **run_options)

    def allow(self, *rules):
        """Replace what "limited" may do in the namespace. A rule is (API group, resources, verbs)."""
        api, named = "rbac.authorization.k8s.io", {"name": "limited", "namespace": NAMESPACE}
        granted = [{"apiGroups": [group], "resources": what, "verbs": verbs} for group, what, verbs in rules]
        binding = {
            "subjects": [{"kind": "User", "name": "limited"}],
            "roleRef": {"kind": "Role", "name": "limited", "apiGroup": api},
        }
        self.create(
            {"apiVersion": f"{api}/v1", "kind": "Role", "metadata": named, "rules": granted},
            {"apiVersion": f"{api}/v1", "kind": "RoleBinding", "metadata": named, **binding},
        )

    def asked_for(self):
        """The (verb, resource) pairs that "limited" has tried."""
        events = map(json.loads, (self.folder / "audit.log").read_text().splitlines())
        return {(event["verb"], event["objectRef"]["resource"]) for event in events if "objectRef" in event}

    def run_on(self, pod, host):
        self._entered[pod] = {"enter": host.enter, "env": host.env}
        (self.folder / "pods.json").write_text(json.dumps(self._entered))

    def write_log(self, pod, name, text):
        (self.folder / "logs" / pod).mkdir(parents=True, exist_ok=True)
        (self.folder / "logs" / pod / name).write_text(text)

    def _start(self):
        folder, host = self.folder, self.host
        certificate, key = self_signed(folder, host.address)
        (folder / "tokens").write_text("".join(f"{u}-token,{u},{u},{group}\n" for u, group in _USERS.items()))
        (folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        cluster = {"server": f"https://{host.address}:6443", "certificate-authority": str(certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": f"{user}-token"}} for user in _USERS],
            "contexts": [{"name": user, "context": {"cluster": "test", "user": user}} for user in _USERS],
            "current-context": "admin",
        }
        (folder / "config").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        options = {
            "etcd-servers": "http://127.0.0.1:2379",
            "advertise-address": host.address,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": folder / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": "test",
            "service-account-key-file": certificate,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.78.0.0/24",
            # It taints a new node until its kubelet reports.
            "disable-admission-plugins": "TaintNodesByCondition",
            "kubelet-preferred-address-types": "InternalIP",
            "audit-policy-file": folder / "audit.json",
            "audit-log-path": folder / "audit.log",
            # Pass kubectl's WebSocket on as it is, so that the stand-in need not speak SPDY.
            "feature-gates": "TranslateStreamCloseWebsocketRequests=false",
        }
        with (folder / "servers.log").open("w") as log:
            host.spawn("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync", stdout=log, stderr=log)
            host.spawn("kube-apiserver", *(f"--{k}={v}" for k, v in options.items()), stdout=log, stderr=log)
        # On the host's network, but among our processes, from where it can enter the other hosts.
        stand_in = [sys.executable, Path(__file__).with_name("kubelet_stand_in.py"), folder]
        self._kubelet = subprocess.Popen(
            ["nsenter", f"--target={host.init_pid}", "--net", *stand_in], stdout=subprocess.PIPE
        )
        assert self._kubelet.stdout.readline(), "the kubelet's stand-in did not start"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._kubelet.kill()
        self._kubelet.communicate()


def namespace(name):
    """A namespace, and the ServiceAccount that the controller manager would add."""
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}},
    ]


def _definition(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.ray.io"},
        "spec": {
            "group": "ray.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def resource(kind, name, *, labels=None, spec=None, status=None):
    metadata = {"name": name, "namespace": NAMESPACE, "labels": labels or {}}
    return {
        "apiVersion": "ray.io/v1",
        "kind": kind,
        "metadata": metadata,
        "spec": spec or {},
        "status": status or {},
    }


def pod(name, labels, containers, *, namespace=NAMESPACE, env=None, **status):
    """`containers` gives each container's status by its name, Ray's first."""
    variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
    common = {"image": "rayproject/ray", "args": ["ray start --block"], "env": variables}
    statuses = [
        {"name": each, "image": "rayproject/ray", "imageID": "", "ready": False, "restartCount": 0, **its}
        for each, its in containers.items()
        if its
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {
            "containers": [
                {"name": each, **common, "resources": {"limits": {"memory": "2Gi"}}} for each in containers
            ],
            **({"nodeName": "node-1"} if statuses else {}),
        },
        # As a kubelet does, in the order of their names.
        "status": {
            "phase": "Running",
            "containerStatuses": sorted(statuses, key=lambda s: s["name"]),
            **status,
        },
    }


def ray_labels(cluster, node_type):
    return {"ray.io/cluster": cluster, "ray.io/node-type": node_type, "app.kubernetes.io/name": "kuberay"}


def event(about, reason, message):
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{about}.1", "namespace": NAMESPACE},
        "involvedObject": {"kind": "Pod", "name": about, "namespace": NAMESPACE},
        "type": "Warning",
        "reason": reason,
        "message": message,
    }
