"""Live cluster state made to order, in the shapes that Ray's state API and GCS give."""

from datetime import datetime, timezone

from raydoctor.bundle.manifest import Cut, FileEntry, HostEntry
from tests.support.analysis import bundle_of, diagnose_bundle

NOW = 1_750_000_000
JOB = "01000000"
STORE = 100_000_000


def ms_ago(seconds):
    return (NOW - seconds) * 1000


def log_time(seconds_ago):
    return datetime.fromtimestamp(NOW - seconds_ago, timezone.utc).strftime("%Y-%m-%d %H:%M:%S,000")


class Cluster:
    """A head without CPUs, and whatever a test adds. With `types`, it has an autoscaler."""

    def __init__(self, types=None, idle_timeout_minutes=5, ray_version="2.39.0"):
        self.ray_version, self.clock_offset = ray_version, None
        self.tables = {name: [] for name in ("nodes", "actors", "tasks", "placement-groups", "objects")}
        self.tables["jobs"] = [{"job_id": JOB, "submission_id": "nightly", "status": "RUNNING"}]
        self.state = {"node_states": [], "pending_resource_requests": [], "cluster_resource_constraints": []}
        self.scaling, self.files, self.cut = {}, {}, []
        config = {
            "provider": {"type": "aws" if types else "readonly"},
            "idle_timeout_minutes": idle_timeout_minutes,
            "head_node_type": "head",
            "available_node_types": {"head": {"resources": {}, "max_workers": 0}, **(types or {})},
        }
        self.log = [f"{log_time(90_000)}\tINFO autoscaler.py:367 -- StandardAutoscaler: {config}"]
        self.head = self.node({"node:__internal_head__": 1}, "head")
        self.tables["nodes"][0]["is_head_node"] = True

    def node(self, total, node_type="worker", *, object_bytes=0, idle=0, labels=None):
        number = len(self.tables["nodes"]) + 1
        node_id, address = f"{number:02x}" * 28, f"10.0.0.{number}"
        total = {"object_store_memory": STORE, **total}
        row = {"node_id": node_id, "node_ip": address, "state": "ALIVE", "resources_total": total}
        self.tables["nodes"].append(row | {"start_time_ms": ms_ago(80_000), "labels": labels or {}})
        self.state["node_states"].append(
            {
                "node_id": node_id,
                "node_ip_address": address,
                "ray_node_type_name": node_type,
                "status": "IDLE" if idle else "RUNNING",
                "idle_duration_ms": str(idle * 1000),
                "total_resources": total,
                "available_resources": total | {"object_store_memory": STORE - object_bytes},
            }
        )
        return node_id

    def _take(self, node_id, shape):
        (node,) = [node for node in self.state["node_states"] if node["node_id"] == node_id]
        for name, amount in shape.items():
            node["available_resources"][name] -= amount
        return node

    def _id(self, table, digits):
        return f"{len(self.tables[table]) + 1:02x}{len(table):02x}".ljust(digits - 8, "a") + JOB

    def actor(self, name, node_id, shape=None, **fields):
        self._take(node_id, shape or {})
        row = {"actor_id": self._id("actors", 32), "class_name": name, "state": "ALIVE", "job_id": JOB}
        row |= {
            "node_id": node_id,
            "pid": 100 + len(self.tables["actors"]),
            "required_resources": shape or {},
        }
        self.tables["actors"].append(row | fields)
        return self.tables["actors"][-1]

    def task(self, name, state, ago, *, node_id="", actor=None, shape=None, parent=None, **fields):
        row = {"task_id": self._id("tasks", 48), "name": name, "func_or_class_name": name, "state": state}
        row |= {"job_id": JOB, "type": "NORMAL_TASK", "node_id": node_id, "required_resources": shape or {}}
        row |= {"creation_time_ms": ms_ago(ago), "parent_task_id": parent["task_id"] if parent else ""}
        if actor:
            row |= {"type": "ACTOR_TASK", "actor_id": actor["actor_id"], "node_id": actor["node_id"]}
        if state == "RUNNING":
            row |= {"start_time_ms": ms_ago(ago), "worker_pid": actor["pid"] if actor else 900}
            self._take(row["node_id"], shape or {})
        elif state == "FINISHED":
            row["end_time_ms"] = ms_ago(ago)
        self.tables["tasks"].append(row | fields)
        return self.tables["tasks"][-1]

    def waiting(self, name, shape, ago=60, selectors=(), **fields):
        request = {"resources_bundle": shape, "label_selectors": [{"label_constraints": list(selectors)}]}
        self.state["pending_resource_requests"].append({"request": request, "count": "1"})
        return self.task(name, "PENDING_NODE_ASSIGNMENT", ago, shape=shape, **fields)

    def group(self, name, bundles, *, on=None, strategy="PACK", ago=60, **fields):
        """Pending, or placed whole on the node `on`."""
        group_id = self._id("placement-groups", 36)
        for bundle in bundles if on else ():
            node = self._take(on, bundle)
            for resources in (node["total_resources"], node["available_resources"]):
                for resource, amount in bundle.items():
                    key = f"{resource}_group_{group_id}"
                    resources[key] = resources.get(key, 0) + amount
        row = {"placement_group_id": group_id, "name": name, "state": "CREATED" if on else "PENDING"}
        row |= {"bundles": [{"unit_resources": bundle, "node_id": on or ""} for bundle in bundles]}
        row |= {"stats": {"creation_request_received_ns": str(ms_ago(ago) * 10**6)}}
        self.tables["placement-groups"].append(row | {"strategy": strategy, "creator_job_id": JOB} | fields)
        return group_id

    def reference(self, task, pid, size=-1, holder="WORKER", ip="10.0.0.1"):
        row = {"object_id": task["task_id"] + "01000000", "object_size": size, "pid": pid, "ip": ip}
        self.tables["objects"].append(row | {"type": holder, "reference_type": "LOCAL_REFERENCE"})

    def logs(self, seconds_ago, message):
        self.log.append(f"{log_time(seconds_ago)}\t{message}")

    def bundle(self, without=()):
        status = {"cluster_resource_state": self.state, "autoscaling_state": self.scaling}
        files = {f"cluster/{name}.json": rows for name, rows in self.tables.items()}
        files |= {"cluster/autoscaler.json": {"version": 2, "status": status}} | self.files
        files["hosts/head/logs/monitor.log"] = "\n".join(self.log) + "\n"
        cuts = [Cut(unit="rows", count=None)]
        bundle = bundle_of(
            {path: content for path, content in files.items() if not path.endswith(without)},
            live=True,
            ray_version=self.ray_version,
            started_at=datetime.fromtimestamp(NOW, timezone.utc),
            hosts=[
                HostEntry(
                    name="head",
                    utc_offset=0,
                    clock_offset=self.clock_offset,
                    node_ids=[n["node_id"] for n in self.tables["nodes"]],
                )
            ],
        )
        bundle.manifest.files = [
            FileEntry(path=f"cluster/{name}.json", size=1, cuts=cuts) for name in self.cut
        ]
        return bundle

    def diagnose(self, without=()):
        return diagnose_bundle(self.bundle(without))


def status(usage, demands=(), *, nodes=("1 head", "2 worker"), pending=(), failures=(), time="10:00:00"):
    """`ray status` as Ray 2.x with autoscaler v1 prints it."""
    sections = [
        f"======== Autoscaler status: 2024-03-01 {time}.000000 ========\nNode status\n{'-' * 63}\nActive:",
        *(f" {line}" for line in nodes),
        "Pending:",
        *(f" {line}" for line in pending or ["(no pending nodes)"]),
        "Recent failures:",
        *(f" {line}" for line in failures or ["(no failures)"]),
        f"\nResources\n{'-' * 63}\nUsage:",
        *(f" {line}" for line in usage),
        "\nDemands:",
        *(f" {line}" for line in demands or ["(no resource demands)"]),
    ]
    return "\n".join(sections) + "\n"
