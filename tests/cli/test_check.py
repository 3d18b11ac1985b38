"""`check` without Ray, and the packages that `run` records."""

import pytest

from raydoctor.api.check import checked
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.environment import record_packages
from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import Redactor
from tests.support.analysis import only
from tests.support.environments import empty_venv, install


def report_on(python, **options):
    with checked(CollectOptions(**options), str(python), ()) as analysis:
        return analysis.report


def test_an_environment_without_ray_is_told_how_to_get_it(tmp_path):
    python, _ = empty_venv(tmp_path)
    assert f"{python} -m pip install 'ray[default]'" in only(report_on(python), "ray-cannot-start").remedy


def test_an_import_that_crashes_the_interpreter_is_a_finding(tmp_path):
    python, packages = empty_venv(tmp_path)
    install(packages, "ray", "2.9.3", files={"ray.py": "import os; os.abort()"})
    assert "`import ray` fails" in only(report_on(python), "ray-cannot-start").title


@pytest.mark.parametrize(
    ("python", "options", "complaint"),
    [
        ("/no/such/python", {}, "is not a program"),
        ("true", {}, "No packages could be read: .*printed nothing"),
        ("python3", {"address": "localhost:1"}, "drop the options that name a cluster"),
    ],
)
def test_a_wrong_python_is_refused(python, options, complaint):
    with pytest.raises(RaydoctorError, match=complaint):
        report_on(python, **options)


@pytest.mark.parametrize(
    ("command", "on_path", "is_found"),
    [
        ("{}/python train.py", False, True),
        ("{}/ray start", False, True),
        ("env A=1 {}/python train.py", False, True),
        ("sh train.sh", True, True),
        ("uv run python train.py", True, False),
    ],
)
def test_the_packages_are_those_of_the_commands_own_python(tmp_path, monkeypatch, command, on_path, is_found):
    python, packages = empty_venv(tmp_path)
    install(packages, "features", "1.0")
    python.with_name("ray").write_text(f"#!{python}\n")
    python.with_name("ray").chmod(0o755)
    if on_path:
        monkeypatch.setenv("PATH", str(python.parent), prepend=":")
    with BundleWriter(None, Redactor()) as writer:
        record_packages(command.format(python.parent).split(), writer)
        assert [b"features==1.0" in member.read() for member in writer.staged().members] == [True] * is_found
