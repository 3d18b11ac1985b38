from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import diagnose_files, found, only

RULE = "orphaned-ray-processes"
INIT = {"pid": 1, "ppid": 0, "name": "tini"}
RAYLET = {"pid": 10, "ppid": 1, "name": "raylet", "role": "raylet"}
LOG_MONITOR = {"pid": 11, "ppid": 1, "name": "python", "role": "log_monitor"}


def worker(pid, ppid, **fields):
    return {"pid": pid, "ppid": ppid, "role": "worker", "command": "ray::Trainer.fit", **fields}


def diagnose(processes, files=None):
    files = {"hosts/a/processes.json": [INIT, *processes], **(files or {})}
    return diagnose_files(files, hosts=[HostEntry(name="a", node_ids=["n1"])])


def test_a_worker_left_by_an_earlier_raylet_is_reported_with_what_it_holds():
    host = {
        "hosts/a/host.json": {"gpus": [{"index": 0, "processes": [{"pid": 7, "memory": 30_000_000_000}]}]}
    }
    finding = only(diagnose([RAYLET, worker(20, 10), worker(7, 1, rss=2_000_000_000)], host), RULE)
    assert "2.0 GB of memory and 30.0 GB of GPU memory" in finding.summary
    assert finding.remedy == "On a, run `kill -9 7`."


def test_services_are_orphans_only_once_their_node_has_gone():
    assert not found(diagnose([RAYLET, LOG_MONITOR]), RULE)
    assert only(diagnose([RAYLET | {"state": "Z"}, LOG_MONITOR]), RULE).count == 1


def test_a_worker_behind_a_wrapper_or_in_its_own_container_is_no_orphan():
    wrapper = {"pid": 19, "ppid": 10, "name": "uv", "role": "descendant"}
    stats = {"cluster/worker-stats.json": [{"node_id": "n1", "pid": 21}]}
    assert not found(diagnose([RAYLET, wrapper, worker(20, 19), worker(21, 1)], stats), RULE)
