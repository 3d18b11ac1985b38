"""Made-up reports and clusters for the renderers' tests, which no rule's wording can break."""

import io
from collections import defaultdict
from datetime import datetime, timezone

from raydoctor.bundle.manifest import HostEntry
from raydoctor.diagnosis.model import (
    ClusterSummary,
    Finding,
    Gap,
    KnownIssue,
    NotChecked,
    Report,
    Unexplained,
)
from raydoctor.facts.evidence import Evidence
from raydoctor.report.issue.forms import kuberay_form, ray_form
from raydoctor.report.issue.text import render_issue
from raydoctor.report.issue.versions import Versions
from raydoctor.report.terminal import print_report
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


def terminal(report):
    print_report(report, text := io.StringIO())
    return text.getvalue()


def issue_text(report, repo="ray"):
    versions = Versions("v1.6.0", {"torch": "2.4.0"})
    form = {"ray": ray_form, "kuberay": kuberay_form}[repo](report, versions)
    natures = defaultdict(lambda: "ray", {"zombie-processes": "setup"})
    return render_issue(report, form, natures, ["Attach bundle.zip."])


def finding(id="F1", **fields):
    usual = {"rule": "worker-died", "severity": "error", "title": "T", "summary": "S.", "remedy": "R."}
    return Finding(id=id, **usual | fields)


def small_report():
    crash = finding(
        rule="native-crash",
        title="Actor Trainer crashed with SIGSEGV in `decode_batch`",
        summary="Its worker (pid 412) died in native code while Python was in `step` (train.py:31). "
        "Ray lists three possible causes for such a death; this trace settles it.",
        remedy="Run the same call outside Ray. If it crashes there too, the fault is in the library.",
        nodes=["10.0.0.2"],
        count=2,
        first_seen="2026-03-01T13:40:00Z",
        last_seen="2026-03-01T13:41:30Z",
        evidence=[Evidence(WORKER_LOG, number, WORKER_LINES[number - 1]) for number in (4, 5)],
        known_issues=[KnownIssue("https://github.com/ray-project/ray/issues/1", "2.4.0", "A similar trace.")],
        details={"signature": "SIGSEGV decode_batch"},
    )
    failed_job = finding(
        "F2",
        title="Job train-7 failed when Trainer died",
        summary="The job's driver raised ActorDiedError.",
        remedy="Set `max_restarts` if the actor can resume.",
        caused_by="F1",
        nodes=["10.0.0.1"],
        first_seen="2026-03-01T13:41:31Z",
        evidence=[Evidence("cluster/jobs.json", 2, "job train-7 is FAILED")],
    )
    zombies = finding(
        "F3",
        rule="zombie-processes",
        severity="warning",
        title="40 zombie processes on 10.0.0.1",
        summary="PID 1 (`ray start --block`) does not reap them.",
        remedy="Run an init as PID 1:\n  docker run --init IMAGE",
        nodes=["10.0.0.1"],
        count=40,
        ongoing=True,
        evidence=[Evidence("hosts/host-0/processes.json", 7, "pid 900 (sh) is a zombie of pid 1")],
    )
    pool = finding(
        "F4",
        rule="idle-worker-pool",
        severity="info",
        title="4 ray::IDLE workers are Ray's warm pool",
        summary="This is expected.",
        remedy="Nothing.",
    )
    error = Evidence("hosts/host-0/logs/dashboard.log", 88, "ERROR head.py:12 -- Failed to reach port 4317")
    return Report(
        cluster=ClusterSummary(
            live=True,
            collected_at="2026-03-01T14:00:00Z",
            ray_version="2.60.0",
            python_version="3.11.7",
            system="Debian 12",
            nodes_alive=2,
            nodes_dead=1,
            resources={"CPU": 16, "GPU": 1},
        ),
        findings=[crash, failed_job, zombies, pool],
        unexplained=[Unexplained("Failed to reach port <n>", 7, [error])],
        not_checked=[
            NotChecked("actor-deadlock", "the input has no cluster/tasks.json"),
            NotChecked("oom-kernel", "the input has no kernel log"),
            NotChecked("clock-skew", "only one host was reached"),
        ],
        gaps=[
            Gap("kernel log on host-0", "permission denied"),
            Gap("kernel log on host-1", "permission denied"),
        ],
    )


def large_report(count=500, nodes=100):
    """One cause with 200 consequences, then findings that stand alone."""
    report = small_report()
    rules = ("worker-died", "object-lost", "oom-kernel", "gpu-oom")
    report.findings = [
        finding(
            f"F{n}",
            rule=rules[n % 4],
            severity="error" if n <= 300 else "warning" if n <= 450 else "info",
            title=f"Actor Shard{n} died on {address(n % nodes)}",
            summary="Its worker exited without a trace, a moment after the node ran short of memory. " * 2,
            remedy="Give the actor more memory with `memory=`, or run fewer on each node.",
            nodes=[address(n % nodes)],
            caused_by="F1" if 1 < n <= 201 else None,
            first_seen=f"2026-03-01T13:{20 + n * 7 % 37}:{n % 60:02}Z",
            evidence=report.findings[0].evidence,
        )
        for n in range(1, count + 1)
    ]
    report.cluster.nodes_alive = nodes - 1
    return report


def report_saying(text):
    """A report with `text` wherever the input could have put it."""
    evidence = [Evidence(text, 1, text)]
    words = {"title": text, "summary": text, "remedy": text, "nodes": [text], "evidence": evidence}
    words |= {"known_issues": [KnownIssue(text, text, text)], "details": {"signature": text}}
    return Report(
        cluster=ClusterSummary(ray_version=text, python_version=text, system=text),
        findings=[finding(**words), finding("F2", caused_by="F1", **words), finding("F3", **words)],
        unexplained=[Unexplained(text, 2, evidence), Unexplained(text, 1)],
        not_checked=[NotChecked("clock-skew", text)],
        gaps=[Gap(text, text)],
    )


def address(index):
    return f"10.0.0.{index + 1}"


def node_id(index):
    return f"{index + 10:02x}" * 28


def cluster_facts(nodes=3, actor="Trainer"):
    """A cluster with something for every section of the HTML report. Its last node is dead."""
    live = range(nodes - 1)
    files = _tables(nodes, actor) | {WORKER_LOG: "\n".join(WORKER_LINES)}
    files["hosts/host-0/logs/monitor.log"] = (
        "2026-03-01 13:04:00,000\tINFO monitor.py:1 -- :event_summary:Adding 2 node(s) of type gpu.\n"
    )
    for index in live:
        files[f"hosts/host-{index}/processes.json"] = _processes(actor, zombies=0 if index else 40)
        files[f"hosts/host-{index}/host.json"] = {"memory_total": 64 * 10**9, "memory_available": 48 * 10**9}
    files["hosts/host-1/profiles/perf-record.folded"] = (
        "ray::IDLE 412/430;start_thread;PyEval;sgemm 70\nray::IDLE 412/430;start_thread;PyEval;malloc 20\n"
        "raylet 20/20;main;epoll_wait 10\n"
    )
    files["hosts/host-1/profiles/py-spy-412.folded"] = f"run (loop.py:9);{actor} (train.py:31) 50\n"
    files |= _history()
    hosts = [
        HostEntry(name=f"host-{i}", addresses=[address(i)], node_ids=[node_id(i)], utc_offset=0) for i in live
    ]
    return facts_of(bundle_of(files, hosts=hosts, started_at=NOW, live=True))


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
