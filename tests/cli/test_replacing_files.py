"""-o replaces only an empty file, or raydoctor's own output of the same kind."""

import zipfile

import pytest

import raydoctor
from tests.support.commands import raydoctor as run

LOG = 'Traceback (most recent call last):\n  File "t.py", line 1, in main\nKeyError: 7\n'


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("slurm-1.out", "slurm-2.out"):
        (tmp_path / name).write_text(LOG)


@pytest.mark.parametrize("command", ["analyze", "redact"])
def test_a_glob_after_the_option_does_not_cost_the_first_log(tmp_path, command):
    result = run(command, "-o", tmp_path / "slurm-1.out", tmp_path / "slurm-2.out", status=2)
    assert "slurm-1.out" in result.stderr
    assert (tmp_path / "slurm-1.out").read_text() == LOG


@pytest.mark.parametrize("name", ["r.txt", "r.md", "r.json", "r.html", "b.zip"])
def test_an_empty_file_and_then_the_output_itself_are_replaced(tmp_path, name):
    (tmp_path / name).touch()
    for _ in range(2):
        command = "redact" if name == "b.zip" else "analyze"
        assert run(command, tmp_path / "slurm-1.out", "-o", tmp_path / name).returncode == 0


def test_a_log_that_ends_with_a_report_is_not_raydoctors(tmp_path):
    (tmp_path / "job.out").write_text(LOG + raydoctor.analyze_text(LOG).to_text())
    assert "not a report" in run("analyze", "slurm-1.out", "-o", "job.out", status=2).stderr


def test_another_programs_zip_is_not_replaced(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("manifest.json", "{}")
    with pytest.raises(raydoctor.RaydoctorError, match=r"model\.zip, which is not a bundle"):
        raydoctor.collect_bundle(tmp_path / "model.zip", session_dir=tmp_path)
