from tests.support.analysis import alarms, diagnose_files, only

CONTROLLER = "hosts/head/logs/serve/controller_1.log"
SLOW = "Deployment 'Ranker' has 1 replicas that have taken more than 30s to initialize.\n"
STARTED = "Replica(id='ab12', deployment='{}', app='search') started successfully on node '3f1c' after 41s.\n"


def serve_status(status, message):
    application = {"status": "DEPLOYING", "deployments": {"Ranker": {"status": status, "message": message}}}
    return {"cluster/serve.json": {"applications": {"search": application}}}


def test_a_slow_replica_is_ignored_only_by_its_own_later_start():
    assert not alarms(diagnose_files({CONTROLLER: SLOW + STARTED.format("Ranker")}))
    for log in (SLOW + STARTED.format("Other"), STARTED.format("Ranker") + SLOW):
        assert alarms(diagnose_files({CONTROLLER: log})) == {"serve-replica-stuck"}


def test_serves_status_says_whether_the_wait_goes_on():
    assert not alarms(diagnose_files({CONTROLLER: SLOW} | serve_status("HEALTHY", "")))
    assert only(
        diagnose_files({CONTROLLER: SLOW} | serve_status("UPDATING", SLOW)), "serve-replica-stuck"
    ).ongoing


def test_a_failed_deployment_is_named_with_its_error():
    message = "The deployment failed to start 3 times in a row. Error:\nKeyError: 'MODEL_PATH'"
    finding = only(diagnose_files(serve_status("DEPLOY_FAILED", message)), "serve-replica-unhealthy")
    assert "`Ranker`" in finding.title
    assert "KeyError: 'MODEL_PATH'" in finding.summary


def test_an_unhealthy_deployment_is_reported_whatever_its_message():
    assert only(diagnose_files(serve_status("UNHEALTHY", "New wording.")), "serve-replica-unhealthy").ongoing


def test_a_slow_operator_is_ignored_when_its_dataset_finishes():
    path, slow = (
        "hosts/head/logs/ray-data.log",
        "Operator Map(f) is running but has no outputs for 10 seconds.\n",
    )
    assert alarms(diagnose_files({path: slow})) == {"data-stalled"}
    assert not alarms(
        diagnose_files({path: slow + "Dataset dataset_2_0 execution finished in 14.20 seconds"})
    )
