"""--keep and --redact work in every command that masks what it shows."""

import pytest

from tests.support.analysis import FIXTURES
from tests.support.commands import raydoctor
from tests.support.credentials import generated
from tests.support.environments import empty_venv, install

VARIANT, KEY = generated("variant"), generated("key")
MESSAGE = f"no variant {VARIANT} for api_key={KEY}"
KEEP = "--keep=variant .*"


def assert_keeps_only_when_asked(*arguments, **options):
    for flags in ([], [KEEP]):
        shown = raydoctor(*arguments, *flags, **options).stdout
        assert ("no variant" in shown, VARIANT in shown, KEY in shown) == (True, bool(flags), False)


@pytest.mark.parametrize("command", ["analyze", "logs", "show F1", "diff good.log", "issue"])
def test_commands_that_read_logs(tmp_path, command):
    (tmp_path / "good.log").write_text("Started a local Ray instance.\n")
    traceback = f'Traceback (most recent call last):\n  File "t.py", line 1, in main\nValueError: {MESSAGE}\n'
    (tmp_path / "bad.log").write_text(traceback)
    assert_keeps_only_when_asked(*command.split(), "bad.log", cwd=tmp_path)


def test_check(tmp_path):
    python, packages = empty_venv(tmp_path)
    install(packages, "ray", "2.9.3", files={"ray.py": f"raise ValueError({MESSAGE!r})"})
    assert_keeps_only_when_asked("check", "--python", python, "--format=json")


@pytest.mark.parametrize("command", ["analyze", "logs --errors", "show F1", "issue"])
def test_redact_masks_more_of_a_bundle_that_is_masked_already(command):
    arguments = [*command.split(), FIXTURES / "bundles/failed-job.zip"]
    assert "user_id" in raydoctor(*arguments).stdout
    shown = raydoctor(*arguments, "--redact=user_id").stdout
    assert ("KeyError: '[masked]'" in shown, "user_id" in shown) == (True, False)


def test_an_issue_does_not_attach_a_bundle_that_redact_has_not_seen():
    shown = raydoctor("issue", FIXTURES / "bundles/failed-job.zip", "--redact=user_id").stdout
    assert "Do not attach the input itself" in shown
    assert "with the same --redact" in " ".join(shown.split())
