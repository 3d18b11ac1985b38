from datetime import datetime, timezone

from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import alarms, diagnose_files, found, only

NOW = 1_700_000_000
INIT = {"pid": 1, "ppid": 0, "name": "ray", "command": "ray start --block"}
RAYLET = {"pid": 10, "ppid": 1, "name": "raylet", "role": "raylet", "node_id": "n1"}


def diagnose(processes, host=None, **tables):
    files = {
        "hosts/a/processes.json": [INIT, RAYLET, *processes],
        "hosts/a/host.json": host or {},
        "cluster/nodes.json": [
            {"node_id": "n1", "node_ip": "10.0.0.1", "state": "ALIVE", "resources_total": {"CPU": 2}}
        ],
        **{f"cluster/{name.replace('_', '-')}.json": rows for name, rows in tables.items()},
    }
    entry = HostEntry(name="a", node_ids=["n1"])
    return diagnose_files(files, hosts=[entry], started_at=datetime.fromtimestamp(NOW, timezone.utc))


def zombies(count, ppid=1, lasting=True):
    return [
        {"pid": 100 + n, "ppid": ppid, "name": "sh", "state": "Z", "lasting": lasting} for n in range(count)
    ]


def idle(pid, *threads):
    row = {"pid": pid, "ppid": 10, "command": "ray::IDLE", "role": "worker", "node_id": "n1"}
    return {**row, "threads": [{"tid": tid, "name": name, "cpu_percent": cpu} for tid, name, cpu in threads]}


def stats(pids, **fields):
    return [{"node_id": "n1", "pid": pid, **fields} for pid in pids]


def test_zombies_that_pass_or_are_another_programs_are_ignored():
    cron = {"pid": 50, "ppid": 1, "name": "cron"}
    assert not diagnose(zombies(20, lasting=False)).findings
    assert not diagnose([cron, *zombies(20, ppid=50)]).findings


def test_zombies_near_the_pid_limit_are_an_error():
    finding = only(
        diagnose(zombies(95), {"cgroup": {"pids_limit": 100, "pids_used": 97}}), "zombie-processes"
    )
    assert finding.severity == "error"
    assert "3 of 100 pids are left" in finding.summary


def test_a_workers_own_zombies_are_put_down_to_its_code():
    worker = {"pid": 20, "ppid": 10, "command": "ray::Encoder", "role": "worker"}
    finding = only(diagnose([worker, *zombies(9, ppid=20)]), "zombie-processes")
    assert "ray::Encoder" in finding.title
    assert "join()" in finding.remedy


def test_a_worker_caught_between_short_tasks_is_not_busy_idling():
    assert alarms(diagnose([idle(20, (20, "ray::IDLE", 60), (21, "ray::f", 80))])) == set()
    assert alarms(diagnose([idle(20, (20, "ray::IDLE", 0), (21, "ray::f", 80))])) == {"idle-worker-busy"}


def test_on_a_loaded_host_a_thread_is_judged_by_what_it_would_use():
    def starved(title, name, cpu, waiting):
        thread = {"tid": 21, "name": name, "cpu_percent": cpu, "waiting_percent": waiting}
        return diagnose([{**idle(20), "command": title, "threads": [thread]}])

    left_behind = only(starved("ray::IDLE", "ray::f", 1.6, 98.7), "idle-worker-busy")
    assert "used 2% of a core. The thread would use more: 99% of the time" in left_behind.summary
    assert alarms(starved("ray::Ranker.rank", "ray::IDLE", 3.2, 90.2)) == {"idle-thread-mislabel"}
    # One that only wakes now and then also waits long for each turn.
    assert not starved("ray::Ranker.rank", "ray::IDLE", 0.7, 66.1).findings
    assert alarms(starved("ray::IDLE", "ray::f", 0.3, 100)) == set()


def test_many_replicas_sharing_a_core_are_mislabelled_but_a_resting_serve_is_not():
    def actors(title):
        return [{**idle(pid, (pid + 100, "ray::IDLE", 8)), "command": title} for pid in range(20, 26)]

    assert only(diagnose(actors("ray::Embedder.handle")), "idle-thread-mislabel").count == 6
    assert not diagnose(actors("ray::ProxyActor")).findings


def test_a_burst_that_owns_nothing_is_not_a_leak():
    report = diagnose([idle(pid) for pid in range(20, 28)], worker_stats=stats(range(20, 28)))
    assert "surplus should exit" in only(report, "idle-worker-pool").summary
    assert alarms(report) == set()


def test_workers_that_hold_a_captured_handle_are_a_leak():
    pids = range(20, 25)
    handles = [
        {"object_id": "ff", "reference_type": "ACTOR_HANDLE", "ip": "10.0.0.1", "pid": p} for p in pids
    ]
    report = diagnose(map(idle, pids), worker_stats=stats(pids), objects=handles)
    assert "still refer to an actor" in only(report, "idle-workers-leaked").summary
    assert not found(report, "idle-worker-pool")


def test_without_worker_figures_a_leak_is_not_checked():
    report = diagnose([idle(pid) for pid in range(20, 28)])
    assert "idle-workers-leaked" in [entry.rule for entry in report.not_checked]


def test_workers_that_outlive_their_job_are_a_leak_unless_a_detached_actor_remains():
    job = {"job_id": "02000000", "status": "SUCCEEDED", "end_time": (NOW - 600) * 1000}
    tables = {"worker_stats": stats([20], job_id="02000000"), "jobs": [job]}
    assert "10 min ago" in only(diagnose([idle(20)], **tables), "idle-workers-leaked").summary
    detached = {"actor_id": "a1", "job_id": "02000000", "state": "ALIVE"}
    assert not found(diagnose([idle(20)], actors=[detached], **tables), "idle-workers-leaked")
