import pytest

from tests.support.analysis import alarms, diagnose_files, only

ID = "3f" * 28
MARKED_DEAD = f"""The node with node id: {ID} and address: 10.0.0.7 and node name: 10.0.0.7 has been marked \
dead because the detector has missed too many heartbeats from it."""
LOST_ACTOR = {
    "actor_id": "a1",
    "class_name": "Trainer",
    "state": "DEAD",
    "node_id": ID,
    "death_cause": {
        "actor_died_error_context": {"error_message": "The actor died because its node has died."}
    },
}


def diagnose(message, log="", actors=()):
    node = {"node_id": ID, "node_ip": "10.0.0.7", "state": "DEAD", "state_message": message}
    files = {"cluster/nodes.json": [node], "cluster/actors.json": list(actors)}
    return diagnose_files(files | {"hosts/head/logs/gcs_server.out": log})


def test_an_unexpected_death_is_counted_once_and_names_what_it_killed():
    message = "Unexpected termination: health check failed due to missing too many heartbeats"
    finding = only(diagnose(message, MARKED_DEAD, [LOST_ACTOR]), "node-dead")
    assert (finding.count, finding.nodes) == (1, ["10.0.0.7"])
    assert "killed 1 actor (Trainer)" in finding.summary


@pytest.mark.parametrize(
    "message", ["Expected termination: received SIGTERM", "Terminated due to idle (no Ray activity)", None]
)
def test_a_scale_down_or_an_orderly_stop_is_no_failure(message):
    assert diagnose(message).findings == []


def test_where_the_table_gives_no_reason_the_log_decides():
    assert only(diagnose(None, MARKED_DEAD), "node-dead").nodes == ["10.0.0.7"]


def test_a_preempted_node_is_not_also_dead():
    report = diagnose("Terminated due to preemption: spot", MARKED_DEAD)
    assert alarms(report) == {"node-preempted"}
    assert only(report, "node-preempted").severity == "warning"


def test_a_preemption_that_killed_an_actor_is_an_error():
    report = diagnose("Terminated due to preemption: spot", actors=[LOST_ACTOR])
    assert only(report, "node-preempted").severity == "error"
