"""A bundle with something for every section of the HTML report."""

from datetime import datetime, timezone

from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import bundle_of, facts_of

NOW = datetime(2026, 3, 1, 14, 0, tzinfo=timezone.utc)
WORKER_LOG = "hosts/host-1/logs/worker-ab12-01000000-412.err"
WORKER_LINES = [
    ":job_id:01000000",
    ":actor_name:Trainer",
    "epoch 3: loss 0.41",
    "*** SIGSEGV received at time=1772372400 on cpu 1 ***",
    "PC: @     0x7f5c1a2b3c4d  (unknown)  decode_batch",
    "Fatal Python error: Segmentation fault",
    "",
    "Stack (most recent call first):",
    '  File "/app/train.py", line 31 in step',
]


def address(index):
    return f"10.0.0.{index + 1}"


def node_id(index):
    return f"{index + 10:02x}" * 28


def cluster_facts(nodes=3, actor="Trainer"):
    hosts = [
        HostEntry(name=f"host-{i}", addresses=[address(i)], node_ids=[node_id(i)], utc_offset=0)
        for i in range(nodes - 1)
    ]
    return facts_of(bundle_of(cluster_files(nodes, actor), hosts=hosts, started_at=NOW, live=True))


def cluster_files(nodes=3, actor="Trainer"):
    """The last node is dead."""
    files = _tables(nodes, actor) | {WORKER_LOG: "\n".join(WORKER_LINES)}
    files["hosts/host-0/logs/monitor.log"] = (
        "2026-03-01 13:04:00,000\tINFO monitor.py:1 -- :event_summary:Adding 2 node(s) of type gpu.\n"
        "2026-03-01 13:04:01,000\tINFO autoscaler.py:1 -- StandardAutoscaler: {'idle_timeout_minutes': 3}\n"
    ) + "".join(
        f"2026-03-01 13:{minute}:00,000\tDEBUG legacy_info_string.py:1 -- Cluster status: 2 nodes\n"
        f" - NodeIdleSeconds: Min=0 Mean={idle // 3} Max={idle}\n"
        for minute, idle in ((10, 0), (13, 150), (14, 0), (21, 400))
    )
    for index in range(nodes - 1):
        files[f"hosts/host-{index}/processes.json"] = _processes(actor, zombies=0 if index else 40)
        files[f"hosts/host-{index}/host.json"] = {"memory_total": 64 * 10**9, "memory_available": 48 * 10**9}
    files["hosts/host-1/profiles/perf-record.folded"] = (
        "ray::IDLE 412/430;start_thread;PyEval;sgemm 70\nray::IDLE 412/430;start_thread;PyEval;malloc 20\n"
        "raylet 20/20;main;epoll_wait 10\n"
    )
    files["hosts/host-1/profiles/py-spy-412.folded"] = f"run (loop.py:9);{actor} (train.py:31) 50\n"
    return files | _history()


def _ago(minutes):
    return (NOW.timestamp() - minutes * 60) * 1000


def _history():
    times = [_ago(minutes) / 1000 for minutes in (40, 30, 20, 10)]
    return {
        "history/hosts.json": [
            {"time": t, "host": "host-0", "zombies": 10 * n} for n, t in enumerate(times, 1)
        ],
        "history/cluster.json": [{"time": t, "nodes": 3 if n < 2 else 2} for n, t in enumerate(times)],
        "history/events.json": [
            {"time": _ago(28) / 1000, "kind": "outage", "text": "The GCS did not answer"}
        ],
    }


def _tables(count, actor):
    total = {"CPU": 8, "GPU": 1, "object_store_memory": 2 * 10**9}
    nodes = [
        {"node_id": node_id(i), "node_ip": address(i), "state": "ALIVE", "is_head_node": not i}
        | {"resources_total": total, "start_time_ms": _ago(55 - i % 9 if i else 60)}
        for i in range(count)
    ]
    nodes[-1] |= {"state": "DEAD", "end_time_ms": _ago(30), "state_message": "Health checks failed"}
    states = [
        {"node_id": node_id(i), "node_ip_address": address(i), "total_resources": total}
        | (
            {"status": "IDLE", "idle_duration_ms": 400_000, "available_resources": total}
            if i % 2
            else {"status": "RUNNING", "available_resources": total | {"CPU": 2}}
            | {"node_activity": ["Resource: CPU currently in use."]}
        )
        for i in range(count - 1)
    ]
    held = {"ip": address(1), "pid": 412, "type": "WORKER", "reference_type": "LOCAL_REFERENCE"}
    return {
        "cluster/nodes.json": nodes,
        "cluster/autoscaler.json": {"status": {"cluster_resource_state": {"node_states": states}}},
        "cluster/actors.json": [
            {"actor_id": "a1", "class_name": actor, "state": "ALIVE", "node_id": node_id(1), "pid": 412}
        ],
        "cluster/jobs.json": [
            {"submission_id": "train-7", "status": "FAILED", "start_time": _ago(45), "end_time": _ago(18)}
        ],
        "cluster/workers.json": [
            {"worker_id": "w1", "pid": 77, "node_id": node_id(1), "exit_type": "SYSTEM_ERROR"}
            | {"end_time_ms": _ago(25)}
        ],
        "cluster/placement-groups.json": [
            {"placement_group_id": "c0ffee00" * 4, "name": actor, "state": "PENDING", "strategy": "PACK"}
            | {"creator_job_id": "01000000", "bundles": [{"unit_resources": {"CPU": 1, "GPU": 1}}] * 4}
        ],
        "cluster/objects.json": [
            held | {"object_id": "o1", "object_size": 36_000_000, "call_site": "train.py:12"},
            held | {"object_id": "o2", "object_size": 4_000_000},
            held | {"object_id": "o2", "object_size": 4_000_000, "pid": 9, "type": "DRIVER"},
        ],
    }


def _processes(actor, zombies):
    def ray(pid, ppid, command, role, **more):
        figures = {"rss": 90_000_000, "cpu_percent": 0, "thread_count": 20}
        return (
            {
                "pid": pid,
                "ppid": ppid,
                "name": command.split()[0].rpartition("/")[2][:15],
                "command": command,
                "role": role,
            }
            | figures
            | more
        )

    threads = [{"tid": 430, "name": "ray::IDLE", "cpu_percent": 97}, {"tid": 431, "name": "ray::IDLE"}]
    return [
        ray(1, 0, "/usr/bin/python /usr/bin/ray start --block", ""),
        ray(20, 1, "/opt/ray/raylet --node_ip_address=x", "raylet"),
        {"pid": 30, "ppid": 1, "name": "cron"},
        *(ray(400 + n, 20, "ray::IDLE", "worker") for n in range(4)),
        ray(412, 20, f"ray::{actor}.step", "worker", cpu_percent=98, threads=threads),
        *({"pid": 900 + n, "ppid": 1, "name": ("sh", "sleep")[n % 2], "state": "Z"} for n in range(zombies)),
    ]
