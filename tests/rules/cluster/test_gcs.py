from raydoctor.bundle.manifest import Outcome
from tests.support.analysis import alarms, diagnose_files, only

FAILED = [Outcome(source="gcs", status="failed", reason="no answer within 6 s")]
LOST = "[2025-01-07 09:01:00,000 E 9 9] x.h:1: Failed to connect to GCS within 60 seconds."


def gcs_server(state):
    return {
        "hosts/head/processes.json": [{"pid": 41, "name": "gcs_server", "role": "gcs_server", "state": state}]
    }


def test_a_frozen_gcs_is_named_with_its_cure():
    report = diagnose_files(gcs_server("T"), sources=FAILED, live=True, gcs_address="10.0.0.5:6379")
    finding = only(report, "gcs-unreachable")
    assert finding.ongoing
    assert "10.0.0.5:6379" in finding.title
    assert "kill -CONT 41" in finding.remedy


def test_a_cluster_that_is_not_running_is_not_blamed_on_its_gcs():
    assert not alarms(diagnose_files({}, sources=FAILED, live=False))


def test_a_collection_that_ran_out_of_time_after_the_gcs_answered_is_no_fault():
    assert not alarms(diagnose_files({"cluster/nodes.json": []}, sources=FAILED, live=True))


def test_a_raylet_that_outlived_its_head_is_a_failure_unless_the_head_was_stopped():
    files = {"hosts/worker/logs/raylet.out": LOST}
    assert alarms(diagnose_files(files)) == {"gcs-unreachable"}
    stop = "[2025-01-07 09:00:00,000 I 4 4] (gcs_server) gcs_server_main.cc:130: GCS server received SIGTERM"
    assert not alarms(diagnose_files(files | {"hosts/head/logs/gcs_server.out": stop}))


def test_a_raylet_that_waited_for_its_head_and_then_joined_is_no_fault():
    waited = "[2025-01-07 09:00:05,000 W 9 9] x.h:1: Failed to connect to GCS at address head:6379\n"
    joined = "[2025-01-07 09:00:09,000 I 9 9] raylet.cc:134: Raylet of id, 3f1c started."
    assert alarms(diagnose_files({"hosts/worker/logs/raylet.out": waited})) == {"gcs-unreachable"}
    assert not alarms(diagnose_files({"hosts/worker/logs/raylet.out": waited + joined}))


def test_joining_a_new_session_does_not_excuse_the_loss_of_the_last_ones_gcs():
    joined = "[2025-01-07 09:02:00,000 I 9 9] raylet.cc:134: Raylet of id, 3f1c started."
    files = {"hosts/worker/previous-logs/raylet.out": LOST, "hosts/worker/logs/raylet.out": joined}
    assert only(diagnose_files(files), "gcs-unreachable").previous_session
