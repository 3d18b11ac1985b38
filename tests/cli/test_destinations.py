"""Commands whose output cannot be written say why, without a traceback."""

import os
import subprocess
import sys

import pytest

from tests.support.analysis import ROOT


def shell(script, folder):
    (folder / "job.log").write_text("KeyError: 'user_id'\n")
    function = f'raydoctor() {{ {sys.executable} -m raydoctor "$@"; }}; '
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)}
    argv = ["sh", "-c", function + script]
    return subprocess.run(argv, cwd=folder, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("redact job.log -o - >/dev/full", "No space left"),
        ("redact job.log -o - >&-", "Standard output is closed"),
        ("analyze job.log >&-", "Standard output is closed"),
        ("redact job.log -o .", "is a folder"),
        ("redact job.log -o bundles/", "is a folder"),
    ],
)
def test_an_unusable_destination_is_named(tmp_path, arguments, cause):
    result = shell(f"raydoctor {arguments}", tmp_path)
    assert (result.returncode, cause in result.stderr.splitlines()[-1]) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["job.log"]


def test_standard_input_is_read_from_a_deleted_folder(tmp_path):
    result = shell("mkdir gone; { cd gone; rmdir ../gone; raydoctor analyze -; } <job.log", tmp_path)
    assert "KeyError: 'user_id'" in result.stdout


@pytest.mark.parametrize("arguments", ["analyze ../job.log", "collect --session-dir . -o -"])
def test_a_path_relative_to_a_deleted_folder_is_named(tmp_path, arguments):
    result = shell(f"mkdir gone; cd gone; rmdir ../gone; raydoctor {arguments}", tmp_path)
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("raydoctor: Cannot read ")


def test_collect_reports_on_standard_error_if_standard_output_is_closed(tmp_path):
    result = shell("mkdir logs; mv job.log logs; raydoctor collect --session-dir . -o b.zip >&-", tmp_path)
    assert (result.returncode, "1 host" in result.stderr, (tmp_path / "b.zip").exists()) == (0, True, True)
