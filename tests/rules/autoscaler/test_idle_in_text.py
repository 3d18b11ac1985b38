import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, only
from tests.support.clusters import status

RULE = "node-idle-stuck"
UNUSED = ["0.0/24.0 CPU", "0B/60.00GiB memory", "34.37MiB/27.00GiB object_store_memory"]
CONFIG = (
    "2024-03-01 09:00:00,000\tINFO autoscaler.py:367 -- StandardAutoscaler: {'idle_timeout_minutes': 3}\n"
)


def sample(time="10:00:00", cpus=0.0, clocks="Min=0 Mean=0 Max=0", workers=3, objects=0.13):
    return (
        f"2024-03-01 {time},000\tDEBUG legacy_info_string.py:24 -- Cluster status: {workers} nodes\n"
        f" - NodeIdleSeconds: {clocks}\n"
        f" - ResourceUsage: {cpus}/32.0 CPU, 0.0 GiB/90.0 GiB memory, {objects} GiB/40.0 GiB "
        "object_store_memory\n"
        f"Worker node types:\n - worker: {workers}\n"
    )


def free_by_node(*cpus):
    nodes = [{"node:10.0.0.1": 1.0, "CPU": 8.0, "memory": 6e10}]
    nodes += [{f"node:10.0.0.{i}": 1.0, "CPU": free, "memory": 1e10} for i, free in enumerate(cpus, 2)]
    return f"2024-03-01 10:00:00,000\tDEBUG resource_demand_scheduler.py:189 -- Cluster resources: {nodes}\n"


def from_log(text):
    return diagnose_files({"hosts/head/logs/monitor.log": CONFIG + text})


@pytest.mark.parametrize(("version", "held_by"), [("1.9.2", "secondary"), ("2.9.3", "objects")])
def test_the_version_tells_secondary_copies_from_pinned_objects(version, held_by):
    finding = only(diagnose_text(f"Ray version: {version}\n" + sample()), RULE)
    assert (finding.details["held_by"], finding.count) == (held_by, 3)


def test_the_nodes_without_work_are_named_while_another_works():
    finding = only(diagnose_text(sample(cpus=4.0) + free_by_node(8.0, 4.0, 8.0)), RULE)
    assert finding.nodes == ["10.0.0.2", "10.0.0.4"]


@pytest.mark.parametrize(
    "text",
    [
        sample(cpus=30.0),
        sample(cpus=12.0) + free_by_node(4.0, 4.0, 4.0),
        sample(workers=0),
        sample(clocks="Min=20 Mean=30 Max=40", objects=0.0),
        sample("10:00:00", cpus=30.0) + sample("10:00:05"),
        sample().replace("worker:", "node_0123456789abcdef:"),
        status(UNUSED),
        status(["0.0/24.0 CPU", "0B/27.00GiB object_store_memory"]),
        status(["23.0/24.0 CPU"], ["{'CPU': 1}: 24+ from request_resources()"]),
    ],
    ids=[
        "busy",
        "all-alike",
        "no-workers",
        "clocks-run",
        "just-ended",
        "static",
        "one-status",
        "unused",
        "request-in-use",
    ],
)
def test_look_alikes_raise_nothing(text):
    assert not diagnose_text(text).findings


def test_a_log_must_show_the_whole_timeout():
    assert not from_log(sample("10:00:00") + sample("10:02:00")).findings
    finding = only(from_log(sample("10:00:00") + sample("10:40:00")), RULE)
    assert "at least 40 min" in finding.summary
    assert "timeout is 3 min" in finding.summary


def test_the_statuses_in_a_log_are_enough_without_debug_output():
    assert alarms(from_log(status(UNUSED) + status(UNUSED, time="10:10:00"))) == {RULE}


def test_a_trifle_of_cpu_points_to_helper_actors():
    assert "proxy_location" in only(diagnose_text(sample(cpus=0.03, objects=0.0)), RULE).remedy


def test_verbose_status_and_ray_memory_name_the_node_and_the_holder():
    nodes = """
Node: demo-worker-abcde (worker)
 Id: 5d0c3f11aa
 Usage:
  0.0/12.0 CPU
  34.37MiB/9.00GiB object_store_memory
 Activity:
  Resource: object_store_memory currently in use.

10.0.0.1 | 404 | Driver | train.py:12 | FINISHED | 1 | 36035847.0 B | LOCAL_REFERENCE | 16310a0f0a45af5cff
"""
    finding = only(diagnose_text(status(UNUSED) + nodes), RULE)
    assert finding.nodes == ["demo-worker-abcde (5d0c3f11)"]
    assert "a driver (pid 404 on 10.0.0.1, made at train.py:12)" in finding.summary


def test_a_standing_request_with_nothing_to_do():
    text = status(UNUSED[:2], ["{'CPU': 1}: 24+ from request_resources()"])
    assert only(diagnose_text(text), RULE).details["held_by"] == "request"


def test_a_removal_is_stuck_only_once_a_log_shows_it_lasting():
    line = "2024-03-01 {},000\tWARNING node_provider.py:328 -- Waiting for operator to remove worker w-1.\n"
    assert not from_log(line.format("10:00:00") + line.format("10:00:05")).findings
    stuck = "".join(line.format(f"10:{n // 12:02}:{n % 12 * 5:02}") for n in range(360))
    finding = only(from_log(stuck), RULE)
    assert (finding.nodes, finding.first_seen) == (["w-1"], "2024-03-01T10:00:00")
    assert not from_log(
        f"{stuck}2024-03-01 11:00:00,000\tINFO node_provider.py:257 -- Fetched pod data.\n"
    ).findings


@pytest.mark.parametrize("count", [2, 100])
def test_ordinary_removals_from_one_group_do_not_add_up_to_a_stuck_one(count):
    line = "WARNING cloud_provider.py:169 -- There are workers to be deleted from: {'gpu'}. Waiting for them"
    log = "".join(f"2024-03-01 {n // 6:02}:{n % 6}0:00,000\t{line}\n" for n in range(count))
    assert not from_log(log).findings


def test_an_old_setup_failure_ranks_below_the_nodes_that_do_not_scale_down():
    failure = "2024-03-01 09:05:00,000 INFO -- Removing 1 nodes of type gpu (launch failed).\n"
    report = from_log(failure + status(UNUSED) + status(UNUSED, time="10:10:00"))
    assert [(f.rule, f.severity) for f in report.findings] == [
        (RULE, "warning"),
        ("node-setup-failed", "info"),
    ]
    waiting = status(UNUSED, ["{'CPU': 1.0}: 9+ pending tasks/actors"])
    assert only(from_log(failure + waiting), "node-setup-failed").severity == "error"
