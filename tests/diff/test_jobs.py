import json

import pytest

from tests.diff.test_diff import diff_of, host, shown, values
from tests.support.commands import raydoctor

GOOD = {
    "submission_id": "good",
    "job_id": "01000000",
    "status": "SUCCEEDED",
    "entrypoint": "python train.py --lr 0.1 data.batch=8",
    "runtime_env": {"env_vars": {"NCCL_DEBUG": "a", "DB_URL": "q8Zr2mXw7"}, "pip": ["numpy==1.26", "pandas"]},
}
BAD = GOOD | {
    "submission_id": "bad",
    "job_id": "02000000",
    "status": "FAILED",
    "entrypoint": "python train.py --lr 0.1 data.batch=64",
    "runtime_env": {
        "env_vars": {"NCCL_DEBUG": "b", "DB_URL": "q8Zr2mXw7"},
        "pip": ["numpy==2.1", "pandas"],
        "working_dir": "s3://a.zip",
    },
}
CHANGES = {
    "entrypoint": ("data.batch=8", "data.batch=64"),
    "variable NCCL_DEBUG": ("a", "b"),
    "package numpy": ("1.26", "2.1"),
    "working_dir": (None, "s3://a.zip"),
}


def task(job, name, **resources):
    row = {"task_id": name + job["job_id"], "type": "NORMAL_TASK", "func_or_class_name": name}
    return row | {"job_id": job["job_id"], "required_resources": resources}


def test_the_only_job_of_each_input_is_compared():
    before = {
        "cluster/jobs.json": [GOOD],
        "cluster/tasks.json": [task(GOOD, "fit", GPU=1), task(GOOD, "save", CPU=1)],
    }
    diff = diff_of(before, {"cluster/jobs.json": [BAD], "cluster/tasks.json": [task(BAD, "fit", GPU=0.5)]})
    assert values(diff.job) == CHANGES | {"resources of task fit": ("{1 GPU}", "{0.5 GPU}")}
    assert "entrypoint: data.batch=8 -> data.batch=64" in shown(diff)


def test_watched_commands_are_compared():
    sides = ({"command.json": {"argv": ["python", "a.py", "--n", n], "exit_code": 0}} for n in "12")
    assert values(diff_of(*sides).job) == {"entrypoint": ("--n 1", "--n 2")}


def test_masked_arguments_and_daemon_variables_are_not_taken_to_be_equal():
    side = host(environment={"RAY_REDIS": "[masked]"}) | {"command.json": {"argv": ["a", "--key=[masked]"]}}
    masked = [entry.what for entry in diff_of(side, side).not_compared if entry.reason == "it is masked"]
    assert masked == ["the unmasked value of entrypoint", "the unmasked value of RAY_REDIS"]


def test_among_several_jobs_none_is_chosen():
    diff = diff_of({"cluster/jobs.json": [GOOD]}, {"cluster/jobs.json": [GOOD, BAD]})
    assert diff.job == []
    assert "--job" in shown(diff)


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "cluster").mkdir()
    (tmp_path / "manifest.json").write_text('{"format": 1}')
    (tmp_path / "cluster" / "jobs.json").write_text(json.dumps([GOOD, BAD]))
    return str(tmp_path)


@pytest.mark.parametrize("inputs", [1, 2])
def test_two_named_jobs_are_compared_in_one_input_or_two(bundle, inputs):
    result = raydoctor("diff", *[bundle] * inputs, "--job", "good", "--job", "02000000", "--format", "json")
    diff = json.loads(result.stdout)
    assert {change["name"]: (change["before"], change["after"]) for change in diff["job"]} == CHANGES
    assert "the unmasked value of variable DB_URL" in [entry["what"] for entry in diff["not_compared"]]
    assert [(entry["change"], entry["after"]["run"]) for entry in diff["findings"]] == [("new", "bad")]


@pytest.mark.parametrize(
    ("options", "reason"),
    [((), "--job twice"), (("--job", "good"), "--job twice"), (("--job", "good", "--job", "worse"), "worse")],
)
def test_a_missing_job_is_refused(bundle, options, reason):
    assert reason in raydoctor("diff", bundle, *options, status=2).stderr
