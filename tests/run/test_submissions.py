import pytest

from raydoctor.run.submissions import Submission, submission_of, submitted_jobs

URL = "http://head:8265"


@pytest.mark.parametrize(
    ("command", "environment", "address"),
    [
        (f"ray job submit --address {URL} -- python t.py --address other", {}, URL),
        (f"python /opt/bin/ray job submit --working-dir . --address={URL} -- python t.py", {}, URL),
        ("uv run ray job submit -- python t.py --address other", {"RAY_ADDRESS": URL}, URL),
        ("ray job submit -- python t.py", {}, None),
    ],
)
def test_the_address_is_the_one_that_ray_would_use(command, environment, address):
    assert submission_of(command.split(), environment) == Submission(address, {}, None)


def test_headers_are_taken_and_other_commands_are_not():
    assert submission_of(["ray", "job", "submit", "--headers", '{"X": "1"}'], {}).headers == {"X": "1"}
    assert submission_of(["python", "t.py", "--address", URL], {}) is None


def test_jobs_come_from_rays_message_and_from_the_entrypoints_environment(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", '{"metadata": {"job_submission_id": "outer"}}')
    assert submitted_jobs("\x1b[32mJob 'nightly 7' submitted successfully\x1b[39m\n") == [
        "nightly 7",
        "outer",
    ]
