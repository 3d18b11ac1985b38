"""Failures as real Ray printed them. scripts/capture_logs.py remakes the files."""

import pytest

from tests.support.analysis import FIXTURES, diagnose_path, only

CAPTURES = sorted((FIXTURES / "logs").glob("*/*.txt"))
# What the finding must have drawn from the text.
SAYS = {
    "auth-failed/authentication-off": "Set `RAY_AUTH_MODE=disabled` for this process",
    "auth-failed/client-without-token": "has no token, or",
    "auth-failed/head-without-token": "ray get-auth-token --generate",
    "auth-failed/no-token": "sent none",
    "auth-failed/wrong-token": "refused this process's token",
    "fd-exhaustion/task": "`/dev/null`",
    "gcs-unreachable/status": "127.0.0.1:6379",
    "import-failed/actor": "`Trainer` could not import `feature_store`",
    "import-failed/task": "`featurize` could not import `sklearn_extras`",
    "job-start-timeout/gpu": "after 2 s",
    "job-submit-failed/duplicate": "ray job delete nightly",
    "job-submit-failed/no-dashboard": "http://127.0.0.1:8266",
    "message-too-large/function": "104 MiB",
    "node-dead/killed": "127.0.0.1",
    "node-preempted/drained": "spot instance reclaimed",
    "port-conflict/second-head": "already running at 127.0.0.1:6379",
    "port-conflict/worker-range": "10500",
    "runtime-env-failed/conda": "RAY_CONDA_HOME",
    "runtime-env-failed/pip": "cannot install torchh==2.1.0",
    "serialization-failed/argument": "argument of `train.identity`",
    "serialization-failed/closure": "variable `lock`",
    "serialization-failed/exception": "Refused: refused with 7",
    "serve-replica-stuck/no-gpu": '"GPU": 1',
    "serve-replica-unhealthy/constructor": "/models/ranker.pt",
    "socket-path-too-long/temp-dir": "/tmp/ray/experimentexperiment",
    "version-mismatch/driver": "older Ray",
}
# Ray 2.9 ran without pip, and words some failures differently.
SAYS_ON_2_9 = SAYS | {
    "runtime-env-failed/pip": "needs `pip`",
    "serialization-failed/exception": "`Refused`",
    "version-mismatch/driver": "Ray 2.39.0 here, but Ray 2.9.3 in the cluster",
}


def scenario(path):
    return f"{path.parent.name}/{path.stem.rpartition('-')[0]}"


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_staged_failure_is_the_one_cause(path):
    report = diagnose_path(path)
    finding = only(report, path.parent.name)
    assert [other.rule for other in report.findings if not other.caused_by] == [finding.rule]
    says = SAYS_ON_2_9 if "-2.9." in path.name else SAYS
    assert says[scenario(path)] in f"{finding.title} {finding.summary} {finding.remedy}"


def test_every_scenario_has_a_capture():
    assert set(map(scenario, CAPTURES)) == SAYS.keys()
