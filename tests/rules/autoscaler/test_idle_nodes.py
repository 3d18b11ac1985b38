import pytest

from tests.support.analysis import alarms, found, only
from tests.support.clusters import Cluster

RULE = "node-idle-stuck"


def autoscaled(min_workers=0, **options):
    return Cluster(
        {"worker": {"resources": {"CPU": 4}, "min_workers": min_workers, "max_workers": 9}}, **options
    )


def add_held_node(cluster, ago=2400):
    node = cluster.node({"CPU": 4}, object_bytes=36_000_000)
    task = cluster.task("load", "FINISHED", ago, node_id=node)
    cluster.reference(task, 4242, 36_000_000, "DRIVER")
    return node


def test_a_pinned_object_is_traced_to_its_holder():
    cluster = autoscaled()
    add_held_node(cluster)
    finding = only(cluster.diagnose(), RULE)
    assert finding.nodes == ["10.0.0.2 (02020202)"]
    for words in (
        "no work for 40 min",
        "36.0 MB",
        "`load`",
        "driver of job nightly (pid 4242",
        "timeout is 5 min",
    ):
        assert words in finding.summary


def test_a_node_within_its_timeout_is_not_stuck():
    cluster = autoscaled()
    add_held_node(cluster, ago=200)
    assert not cluster.diagnose().findings


def test_a_static_cluster_and_the_head_are_never_stuck():
    static = Cluster()
    add_held_node(static)
    assert not static.diagnose().findings
    cluster = autoscaled()
    cluster.state["node_states"][0]["available_resources"]["object_store_memory"] = 0
    cluster.task("load", "FINISHED", 2400, node_id=cluster.head)
    assert not cluster.diagnose().findings


@pytest.mark.parametrize(("min_workers", "stuck"), [(0, [3]), (2, [1]), (3, [])])
def test_min_workers_is_not_counted(min_workers, stuck):
    cluster = autoscaled(min_workers)
    for _ in range(3):
        add_held_node(cluster)
    assert [finding.count for finding in found(cluster.diagnose(), RULE)] == stuck


def test_a_users_actor_or_running_task_is_work():
    cluster = autoscaled()
    cluster.actor("Cache", add_held_node(cluster))
    cluster.task("train", "RUNNING", 3000, node_id=add_held_node(cluster))
    assert not cluster.diagnose().findings


def test_secondary_copies_are_told_from_pinned_objects():
    cluster = autoscaled()
    node = cluster.node({"CPU": 4}, object_bytes=36_000_000)
    cluster.task("use", "FINISHED", 2400, node_id=node)
    cluster.files["cluster/node-stats.json"] = [{"node_id": node, "object_store_primary": 0}]
    assert only(cluster.diagnose(), RULE).details["held_by"] == "secondary"


def test_with_a_cut_task_table_the_duration_is_unknown_and_a_busy_cluster_is_left_alone():
    cluster = autoscaled()
    add_held_node(cluster)
    cluster.cut = ["tasks"]
    assert "since when is unknown" in only(cluster.diagnose(), RULE).summary
    cluster.task("train", "RUNNING", 5, node_id=cluster.node({"CPU": 4}), shape={"CPU": 1})
    assert not cluster.diagnose().findings


def test_rays_own_actor_holds_a_node_however_often_it_is_called():
    cluster = autoscaled()
    node = cluster.node({"CPU": 4})
    cluster.task("map", "FINISHED", 2400, node_id=node)
    cluster.task("record", "FINISHED", 1, actor=cluster.actor("_StatsActor", node))
    assert "`_StatsActor`" in only(cluster.diagnose(), RULE).summary


def test_a_leaked_group_is_the_cause_of_the_node_that_it_holds():
    cluster = autoscaled()
    cluster.group("old", [{"CPU": 4}], on=cluster.node({"CPU": 4}), ago=5000, is_detached=True)
    cluster.tables["jobs"][0] |= {"status": "SUCCEEDED", "end_time": 1_749_997_000_000}
    report = cluster.diagnose()
    assert only(report, RULE).caused_by == only(report, "placement-group-leaked").id


@pytest.mark.parametrize(("idle", "expected"), [(330, set()), (900, {RULE})])
def test_an_idle_node_is_given_time_to_be_removed(idle, expected):
    cluster = autoscaled()
    cluster.node({"CPU": 4}, idle=idle)
    assert alarms(cluster.diagnose()) == expected


def test_a_standing_request_is_named():
    cluster = autoscaled()
    cluster.node({"CPU": 4}, idle=900)
    request = {"request": {"resources_bundle": {"CPU": 1}}, "count": "4"}
    cluster.state["cluster_resource_constraints"] = [{"resource_requests": [request]}]
    assert "4 x {1 CPU}" in only(cluster.diagnose(), RULE).summary


def test_without_idle_state_the_node_check_makes_no_claim():
    cluster = autoscaled()
    add_held_node(cluster)
    assert not cluster.diagnose(without=("autoscaler.json",)).findings
