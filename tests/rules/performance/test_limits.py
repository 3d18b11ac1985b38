"""Where the performance rules start and stop warning, on made-up cluster state."""

import pytest

from raydoctor.facts.performance.metrics import metrics
from tests.support.analysis import bundle_of, facts_of, found
from tests.support.clusters import NOW, Cluster, log_time, ms_ago


@pytest.fixture
def cluster():
    cluster = Cluster(ray_version="2.60.1")
    cluster.worker = cluster.node({"CPU": 8, "GPU": 4})
    cluster.tables["jobs"][0]["start_time"] = ms_ago(3600)
    return cluster


def severities(cluster, rule):
    return [finding.severity for finding in found(cluster.diagnose(), rule)]


def finish(cluster, name, ago, seconds, queued=0, **fields):
    times = {"start_time_ms": ms_ago(ago), "end_time_ms": ms_ago(ago - seconds)}
    return cluster.task(name, "FINISHED", ago + queued, **times, **fields)


def process(pid, age, cores=0):
    thread = {"tid": pid, "cpu_percent": 100 * cores, "cpu_seconds": [0, cores * age]}
    return {"pid": pid, "role": "worker", "command": "ray::A", "started": NOW - age, "threads": [thread]}


@pytest.mark.parametrize(
    ("age", "peer_seconds", "peers_ended", "expected"),
    [(100, 1, 90, ["warning"]), (100, 1, 2, ["info"]), (20, 0.1, 19, []), (100, 20, 70, [])],
)
def test_a_straggler_must_be_late_and_hold_up_its_job(cluster, age, peer_seconds, peers_ended, expected):
    for _ in range(20):
        finish(cluster, "f", peers_ended + peer_seconds, peer_seconds)
    cluster.task("f", "RUNNING", age, node_id=cluster.worker)
    assert severities(cluster, "task-straggler") == expected


def test_a_task_that_waits_for_its_children_is_no_straggler(cluster):
    for _ in range(20):
        finish(cluster, "f", 90, 1)
    parent = cluster.task("f", "RUNNING", 100, node_id=cluster.worker)
    cluster.task("g", "RUNNING", 99, node_id=cluster.worker, parent=parent)
    assert severities(cluster, "task-straggler") == []


def test_a_task_whose_end_was_not_recorded_is_no_straggler(cluster):
    for _ in range(20):
        finish(cluster, "f", 90, 1, worker_id="ab")
    cluster.task("f", "RUNNING", 100, node_id=cluster.worker, worker_id="ab")
    assert severities(cluster, "task-straggler") == []


def test_a_blocking_method_of_one_actor_is_no_straggler(cluster):
    queue = cluster.actor("Queue", cluster.worker)
    for _ in range(20):
        finish(cluster, "Queue.get", 90, 1, actor=queue)
    cluster.task("Queue.get", "RUNNING", 100, actor=queue)
    assert severities(cluster, "task-straggler") == []


@pytest.mark.parametrize(
    ("every", "seconds", "cpus", "count", "expected"),
    [(2, 2, 1, 30, ["warning"]), (2, 2, 8, 30, []), (10, 1, 1, 30, []), (1, 2, 1, 60, []), (2, 2, 1, 12, [])],
    ids=["serial", "each fills the cluster", "periodic", "overlapping", "brief"],
)
def test_serial_tasks(cluster, every, seconds, cpus, count, expected):
    for step in range(count):
        finish(cluster, "f", seconds + step * every, seconds, shape={"CPU": cpus})
    assert severities(cluster, "tasks-run-serially") == expected


@pytest.mark.parametrize(
    ("gpus", "actors", "expected"),
    [(1, 1, ["warning"]), (4, 1, []), (1, 2, [])],
    ids=["one", "no room", "a pool"],
)
def test_an_actors_queue_matters_only_if_another_actor_could_help(cluster, gpus, actors, expected):
    for _ in range(actors):
        actor = cluster.actor("Model", cluster.worker, {"GPU": gpus})
        for step in range(30):
            finish(cluster, "Model.run", step + 1, 1, actor=actor)
            cluster.task("Model.run", "SUBMITTED_TO_WORKER", 60, actor=actor)
    assert severities(cluster, "actor-bottleneck") == expected


@pytest.mark.parametrize(("cores", "waits", "expected"), [(0.1, True, ["warning"]), (0.1, False, ["info"])])
def test_unused_cpus_are_a_warning_only_if_work_waits(cluster, cores, waits, expected):
    actor = cluster.actor("A", cluster.worker, {"CPU": 8})
    cluster.files["hosts/head/processes.json"] = [process(actor["pid"], 100, cores)]
    if waits:
        cluster.waiting("f", {"CPU": 1})
    assert severities(cluster, "resources-unused") == expected


def test_the_cpu_of_a_workers_children_counts_as_used(cluster):
    actor = cluster.actor("A", cluster.worker, {"CPU": 8})
    children = [process(pid, 90, 1) | {"ppid": actor["pid"], "role": "descendant"} for pid in (1, 2, 3)]
    cluster.files["hosts/head/processes.json"] = [*children, process(actor["pid"], 100)]
    assert severities(cluster, "resources-unused") == []


@pytest.mark.parametrize(
    ("age", "used", "expected"), [(900, 1, ["warning"]), (90, 0, ["info"]), (900, 4, [])]
)
def test_gpus_that_no_process_has_opened(cluster, age, used, expected):
    actor = cluster.actor("A", cluster.worker, {"GPU": 4})
    cluster.files["hosts/head/processes.json"] = [process(actor["pid"], age)]
    gpus = [{"index": n, "memory_used": 8 * 10**9 if n < used else 10**6} for n in range(4)]
    cluster.files["hosts/head/host.json"] = {"gpus": gpus}
    assert severities(cluster, "resources-unused") == expected


@pytest.mark.parametrize(
    ("limit", "throttled", "seconds", "expected"),
    [(2, 900, 300, ["warning"]), (8, 900, 10, ["info"]), (8, 900, 900, ["warning"]), (2, 100, 50, [])],
    ids=["Ray counts more CPUs", "merely full", "too many threads", "seldom"],
)
def test_throttling(cluster, limit, throttled, seconds, expected):
    counts = {"cpu_periods": 1000, "cpu_throttled_periods": throttled, "cpu_throttled_seconds": seconds}
    cluster.files["hosts/head/host.json"] = {"cgroup": {"cpu_limit": limit, **counts}}
    assert severities(cluster, "cpu-throttled") == expected


@pytest.mark.parametrize(("last_report", "expected"), [(5, []), (100, ["warning"]), (700, ["error"])])
def test_a_rank_outside_a_collective_is_stuck_only_once_reports_stop(cluster, last_report, expected):
    reduce = {
        "name": "all_reduce",
        "filename": "/site-packages/torch/distributed/distributed_c10d.py",
        "line": 9,
    }
    loop, lines = {"name": "loop", "filename": "/app/train.py", "line": 7}, []
    for rank in range(3):
        pid = cluster.actor("RayTrainWorker", cluster.worker)["pid"]
        cluster.files[f"hosts/head/stacks/{pid}.json"] = [
            {"pid": pid, "frames": [reduce] * (rank != 1) + [loop]}
        ]
        lines.append(f"- (ip=10.0.0.2, pid={pid}) world_rank={rank}, local_rank={rank}, node_rank=0\n")
    cluster.tables["workers"] = [{"worker_id": "ab" * 28, "node_id": cluster.worker, "pid": 100}]
    reports = [
        f"{log_time(last_report + 3 * n)}\tINFO -- Reporting training result {9 - n}\n" for n in (2, 1, 0)
    ]
    cluster.files[f"hosts/head/logs/train/ray-train-app-worker-{'ab' * 28}.log"] = "".join(reports)
    cluster.files["hosts/head/logs/job-driver-nightly.log"] = "".join(lines)
    findings = found(cluster.diagnose(), "train-rank-stuck")
    assert [finding.severity for finding in findings] == expected
    assert all(finding.title.startswith("Rank 1 has not reached `all_reduce`") for finding in findings)


def progress_log(reports, gpu_seconds):
    """A pipeline whose GPU actor works `gpu_seconds` of every five, in the format of Ray 2.60."""
    text = "decode: {{'block_generation_time': {0}}}\nEmbed: {{'block_generation_time': {1}}}\n\n"
    text += "{2}\tDEBUG -- Execution Progress:\n"
    text += "{2}\tDEBUG -- 1: decode - Tasks: 8; Actors: 0; Queued blocks: 90 (0B); Resources: 8.0 CPU, {3}\n"
    text += "{2}\tDEBUG -- 2: Embed - Tasks: 1; Actors: 1; Queued blocks: 0 (0B); "
    text += "Resources: 0.0 CPU, 1.0 GPU, {3}\n"
    return "".join(
        text.format(40 * n, gpu_seconds * n, log_time(5 * (reports - n)), f"Blocks Outputted: {n + 1}/9999")
        for n in range(reports)
    )


@pytest.mark.parametrize(
    ("reports", "gpu_seconds", "other_gpus", "expected"),
    [
        (12, 1, 3, "cannot keep the GPUs"),
        (2000, 5, 0, "with 3 GPUs unused"),
        (12, 5, 3, None),
        (4, 1, 3, None),
    ],
)
def test_a_gpu_operator_is_reported_when_idle_or_when_gpus_are_free(
    cluster, reports, gpu_seconds, other_gpus, expected
):
    cluster.actor("Embed", cluster.worker, {"GPU": 1 + other_gpus})
    cluster.files["hosts/head/logs/ray-data/ray-data-dataset_1_0.log"] = progress_log(reports, gpu_seconds)
    titles = [finding.title for finding in found(cluster.diagnose(), "data-operator-slow")]
    assert [expected in title for title in titles] == ([True] if expected else [])


def test_cpus_that_an_operator_has_released_count_as_free(cluster):
    cluster.actor("Embed", cluster.worker, {"CPU": 1})
    log = progress_log(12, 5).replace("0.0 CPU, 1.0 GPU", "1.0 CPU")
    before, _, after = log.rpartition("8.0 CPU")
    cluster.files["hosts/head/logs/ray-data/ray-data-dataset_1_0.log"] = f"{before}0.0 CPU{after}"
    assert severities(cluster, "data-operator-slow") == ["warning"]


def test_an_unknown_progress_format_is_not_checked(cluster):
    old = f"{log_time(9)}\tINFO -- Execution Progress:\n{log_time(9)}\tINFO -- 1: - Map: 2 active, 5 queued\n"
    cluster.files["hosts/head/logs/ray-data.log"] = old
    reasons = {entry.rule: entry.reason for entry in cluster.diagnose().not_checked}
    assert "this version of Ray Data" in reasons["data-operator-slow"]


def test_a_counter_rises_from_a_watchs_earlier_reading_and_bad_lines_are_named():
    files = {
        "hosts/a/metrics-history.txt": 'ray_x{k="v"} 100 1000000\nray_x{k="gone"} 5 1000000\n',
        "hosts/a/metrics.txt": 'ray_x{k="v"} 130 1060000\nray_x{k=" 1\nray_x{k="new"} 7 1060000\n',
    }
    facts = facts_of(bundle_of(files))
    assert {series.labels["k"]: series.increase for series in metrics(facts)["ray_x"]} == {"v": 30, "new": 7}
    assert facts.problems == {"hosts/a/metrics.txt": "line 2 is not a Prometheus sample"}
