"""Real jobs that end in every way, and what `collect` and the session's logs alone say of each."""

import pytest

from raydoctor.diagnosis.scope import Scope
from tests.support.analysis import diagnose_path
from tests.support.hosts import Host
from tests.support.jobs import run_jobs

# The outcome, the first finding's rule, and words of the verdict.
EXPECTED = {
    "task": (
        "failed",
        "python-exception",
        ["KeyError: 'user_id' in normalize (", "job-task.py:5), task normalize"],
    ),
    "constructor": (
        "failed",
        "python-exception",
        ["TypeError: unsupported operand", "actor Ranker.__init__"],
    ),
    "data": ("failed", "python-exception", ["KeyError: 'price' in parse", "MapBatches(parse)"]),
    "train": ("failed", "python-exception", ["FloatingPointError", "in loop", "rank 1"]),
    "tune": ("failed", "tune-trials-failed", ["2 of 2 trials failed with IndexError", "in objective"]),
    "tune-partly": (
        "succeeded",
        "tune-trials-failed",
        ["succeeded", "1 of 2 trials failed with ZeroDivisionError"],
    ),
    "serve": ("failed", "serve-replica-unhealthy", ["`Model`", "FileNotFoundError", "job-serve.py:7"]),
    "exit-code": ("failed", "run-failed", ["failed with exit code 3"]),
    "killed": ("failed", "run-failed", ["killed by SIGKILL"]),
    "stopped": ("stopped", None, ["was cancelled"]),
    "retried": ("succeeded", None, ["succeeded"]),
    "caught": ("succeeded", None, ["succeeded"]),
}


@pytest.fixture(scope="module")
def inputs():
    with Host() as host:
        # The jobs mostly wait, so they may reserve more CPUs than there are.
        host.start_ray(cpus=16)
        run_jobs(host)
        logs = next(host.ray_tmp.glob("session_2*")) / "logs"
        yield {"bundle": host.collect(), "logs": logs, "no-user-logs": host.collect("--no-user-logs")}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("source", ["bundle", "logs"])
def test_each_job_gets_its_own_verdict(inputs, source, name):
    outcome, rule, words = EXPECTED[name]
    report = diagnose_path(inputs[source], scope=Scope(jobs=(name,)))
    assert [(run.name, run.outcome) for run in report.runs] == [(name, outcome)]
    assert [word for word in words if word not in report.verdict] == [], report.verdict
    own = [finding for finding in report.findings if finding.run and finding.severity != "info"]
    assert [(finding.id, finding.rule, finding.run) for finding in own[:1]] == [("F1", rule, name)] * bool(
        rule
    )
    assert any(finding.severity == "error" for finding in report.findings) == (outcome == "failed")


def test_the_outcomes_hold_without_the_jobs_output(inputs):
    report = diagnose_path(inputs["no-user-logs"])
    assert {run.name: run.outcome for run in report.runs} == {name: row[0] for name, row in EXPECTED.items()}
    rules = {finding.id: finding.rule for finding in report.findings}
    assert [rules[run.cause] for run in report.runs if run.name == "killed"] == ["run-failed"]
