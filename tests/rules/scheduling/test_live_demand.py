import pytest

from tests.support.analysis import alarms, only
from tests.support.clusters import Cluster, ms_ago

GPU_TYPE = {"gpu": {"resources": {"CPU": 8, "GPU": 4}, "max_workers": 2}}
NO_TYPE = (
    "INFO monitor.py:1 -- :event_summary:Error: No available node types can fulfill resource request {'GPU': "
    "8.0}."
)


def two_nodes():
    cluster = Cluster()
    return cluster, [cluster.node({"CPU": 8, "GPU": 4}) for _ in range(2)]


@pytest.mark.parametrize("without", [(), ("autoscaler.json",)], ids=["gcs", "tables-only"])
def test_an_infeasible_request_is_set_against_the_largest_node(without):
    cluster, _ = two_nodes()
    cluster.waiting("train", {"GPU": 8})
    finding = only(cluster.diagnose(without), "demand-infeasible")
    assert "needs 8 GPU on one node, and the largest node has 4 GPU" in finding.summary


def test_a_label_that_no_node_has():
    cluster, _ = two_nodes()
    selector = {"label_key": "zone", "operator": "LABEL_OPERATOR_IN", "label_values": ["b"]}
    cluster.waiting("train", {"CPU": 1}, selectors=[selector])
    assert "zone in (b)" in only(cluster.diagnose(), "demand-infeasible").title


@pytest.mark.parametrize(
    ("waited", "expected"), [(120, set()), (3600, {"demand-starved", "placement-group-pending"})]
)
def test_work_waits_in_silence_while_a_node_that_fits_is_coming(waited, expected):
    cluster = Cluster(GPU_TYPE)
    cluster.waiting("train", {"GPU": 4}, ago=waited)
    cluster.group("workers", [{"GPU": 4}] * 2, ago=waited)
    cluster.scaling["pending_instances"] = [{"ray_node_type_name": "gpu", "details": "allocated"}]
    assert alarms(cluster.diagnose()) == expected


def test_a_coming_node_that_does_not_fit_excuses_nothing():
    cluster = Cluster(GPU_TYPE)
    cluster.waiting("train", {"GPU": 8})
    cluster.scaling["pending_instances"] = [{"ray_node_type_name": "gpu"}]
    assert alarms(cluster.diagnose()) == {"demand-infeasible"}


def test_a_queue_behind_running_tasks_is_normal():
    cluster, nodes = two_nodes()
    for node in nodes:
        cluster.task("crunch", "RUNNING", 900, node_id=node, shape={"CPU": 8})
    cluster.waiting("crunch", {"CPU": 8}, ago=900)
    assert not cluster.diagnose().findings


def test_actors_at_max_workers_starve_a_task():
    cluster = Cluster(GPU_TYPE)
    for _ in range(2):
        cluster.actor("Model", cluster.node({"CPU": 8, "GPU": 4}, "gpu"), {"GPU": 4})
    cluster.waiting("score", {"GPU": 1})
    finding = only(cluster.diagnose(), "demand-starved")
    assert finding.severity == "error"
    assert "{8 GPU} by 2 `Model` actors of job nightly" in finding.summary
    assert "`max_workers`" in finding.summary


def test_work_inside_a_full_group_is_not_told_to_add_nodes():
    cluster = Cluster(GPU_TYPE)
    node = cluster.node({"CPU": 8, "GPU": 4}, "gpu")
    shape = {f"CPU_group_{cluster.group('trial', [{'CPU': 1}], on=node)}": 1}
    cluster.actor("Trial", node, shape)
    cluster.waiting("helper", shape)
    assert only(cluster.diagnose(), "demand-starved").remedy.endswith("give the group more bundles.")


def test_a_task_that_holds_the_gpu_that_its_child_needs():
    cluster = Cluster()
    parent = cluster.task("outer", "RUNNING", 90, node_id=cluster.node({"GPU": 1}), shape={"GPU": 1})
    cluster.waiting("inner", {"GPU": 1}, parent=parent)
    assert "1 `outer` task" in only(cluster.diagnose(), "demand-starved").summary


@pytest.mark.parametrize(
    ("bundles", "strategy", "reason"),
    [
        ([{"GPU": 5}], "PACK", "largest node has 4 GPU"),
        ([{"GPU": 3}] * 2, "STRICT_PACK", "needs 6 GPU on one node"),
        ([{"GPU": 1}] * 3, "STRICT_SPREAD", "3 separate nodes that fit, and the cluster has 2"),
        ([{"GPU": 1}] * 9, "SPREAD", "needs 9 GPU in all, and the cluster has 8 GPU"),
        ([{"CPU": 5}] * 3, "PACK", "cannot be divided"),
        ([{"TPU": 1}], "PACK", "No node has any `TPU`"),
    ],
)
def test_why_a_group_can_never_be_placed(bundles, strategy, reason):
    cluster, _ = two_nodes()
    cluster.group("workers", bundles, strategy=strategy)
    assert reason in only(cluster.diagnose(), "placement-group-pending").summary


def test_a_group_behind_working_groups_is_noted_and_behind_unused_ones_is_an_error():
    cluster = Cluster()
    node = cluster.node({"CPU": 8})
    first = cluster.group("trial-1", [{"CPU": 8}], on=node)
    cluster.group("trial-2", [{"CPU": 8}])
    assert only(cluster.diagnose(), "placement-group-pending").severity == "error"
    cluster.task("train", "RUNNING", 30, actor=cluster.actor("Trial", node, {f"CPU_group_{first}": 8}))
    assert only(cluster.diagnose(), "placement-group-pending").severity == "info"


def test_an_unrelated_infeasible_task_is_not_a_groups_cause():
    cluster, _ = two_nodes()
    cluster.waiting("train", {"GPU": 8})
    cluster.group("workers", [{"CPU": 64}])
    assert only(cluster.diagnose(), "placement-group-pending").caused_by is None


def test_a_pending_groups_readiness_check_is_not_demand_of_its_own():
    cluster, _ = two_nodes()
    group = cluster.group("workers", [{"CPU": 64}])
    cluster.waiting("bundle_reservation_check_func", {f"bundle_group_{group}": 0.001})
    assert [finding.rule for finding in cluster.diagnose().findings] == ["placement-group-pending"]
    cluster.tables["placement-groups"][0]["state"] = "REMOVED"
    assert [(f.rule, f.severity) for f in cluster.diagnose().findings] == [
        ("placement-group-stale-demand", "info")
    ]


def test_a_group_is_leaked_only_when_its_job_has_ended_and_nothing_lives_in_it():
    cluster, nodes = two_nodes()
    group = cluster.group("shared", [{"GPU": 2}], on=nodes[0], is_detached=True)
    assert not cluster.diagnose().findings
    cluster.tables["jobs"][0] |= {"status": "SUCCEEDED", "end_time": ms_ago(600)}
    assert "{2 GPU}" in only(cluster.diagnose(), "placement-group-leaked").title
    cluster.actor("Replica", nodes[0], {f"GPU_group_{group}": 1})
    assert not cluster.diagnose().findings


def test_live_state_decides_whether_a_logged_warning_still_holds():
    cluster, _ = two_nodes()
    cluster.logs(3600, NO_TYPE)
    assert only(cluster.diagnose(), "demand-infeasible").severity == "info"
    cluster.waiting("train", {"GPU": 8})
    report = cluster.diagnose()
    assert (only(report, "demand-infeasible").severity, report.unexplained) == ("error", [])


def test_a_wait_is_measured_on_the_clusters_clock():
    cluster = Cluster()
    cluster.actor("Hog", cluster.node({"CPU": 1}), {"CPU": 1})
    cluster.waiting("train", {"CPU": 1}, ago=602)
    cluster.group("trial", [{"CPU": 1}], ago=602)
    assert alarms(cluster.diagnose()) == {"demand-starved", "placement-group-pending"}
    cluster.clock_offset = -600
    assert not alarms(cluster.diagnose())


def test_holders_are_not_called_idle_without_the_task_table():
    cluster = Cluster()
    cluster.group("running", [{"CPU": 1}], on=cluster.node({"CPU": 1}))
    cluster.group("queued", [{"CPU": 1}])
    assert only(cluster.diagnose(), "placement-group-pending").severity == "error"
    assert only(cluster.diagnose(without=("tasks.json",)), "placement-group-pending").severity == "info"
