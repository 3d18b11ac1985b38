"""The Python functions, without a cluster. tests/live/test_run.py calls them from a driver and a notebook."""

import asyncio
import inspect
import json
import logging
import pickle
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import raydoctor
from raydoctor.collect.subprocesses import Runner
from tests.support import commands
from tests.support.analysis import FIXTURES, ROOT
from tests.support.archives import folder_of

FAULT = "ray::load() (pid=7, ip=10.0.0.7)\nModuleNotFoundError: No module named 'pyarrow'\n"
TOKEN = "hf_" + "Qw3rTy9uIoP4aSdF7gHjK2lZxC5vBnM8qW"


@pytest.fixture(autouse=True)
def _nothing_is_printed(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def session(tmp_path):
    return folder_of(tmp_path / "session", {"logs/raylet.err": FAULT})


def member(path, name):
    with zipfile.ZipFile(path) as bundle:
        return bundle.read(name).decode()


def test_importing_the_package_imports_nothing_else():
    script = "import sys; before = set(sys.modules); import raydoctor; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split() == [b"raydoctor"]


def test_a_report_renders_as_the_command_does():
    path = FIXTURES / "bundles/ray-2.60.zip"
    report = pickle.loads(pickle.dumps(raydoctor.analyze(path)))
    assert isinstance(report, raydoctor.Report)
    assert report.to_json() == commands.raydoctor("analyze", path, "--format=json", encoding="utf-8").stdout
    title = report.findings[0].title.split()[0]
    assert all(title in text for text in (report.to_text(), report.to_markdown(), report.to_html()))


def test_text_is_analyzed_masked_and_cited_by_its_name():
    report = raydoctor.analyze_text(f"{FAULT.rstrip()} {TOKEN}\n".encode("utf-16"), name="job.log")
    (finding,) = report.findings
    assert (finding.rule, finding.evidence[0].file) == ("import-failed", "job.log")
    assert TOKEN not in report.to_json() + report.to_html()
    narrowed = raydoctor.analyze_text(FAULT, ignore="import-failed", since=timedelta(hours=1))
    assert "import-failed" not in [finding.rule for finding in narrowed.findings]


def test_a_notebook_shows_users_text_as_text():
    shown = raydoctor.analyze_text(FAULT.replace("\n", " <img src=x onerror=alert(1)>\n"))._repr_html_()
    assert "&lt;img src=x" in shown
    assert "<img" not in shown


def test_the_functions_work_in_threads_and_in_an_event_loop(session):
    def both(_):
        return raydoctor.analyze(raydoctor.collect_bundle(session_dir=session)).findings[0].rule

    async def in_a_loop():
        return both(0)

    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(both, range(2)), asyncio.run(in_a_loop())] == ["import-failed"] * 3


def test_collections_in_the_same_second_keep_their_own_files(session, monkeypatch):
    monkeypatch.setattr("raydoctor.api.bundles.default_name", lambda: "raydoctor-now.zip")
    paths = [raydoctor.collect_bundle(session_dir=session, analyze=False) for _ in range(2)]
    assert [path.name for path in paths] == ["raydoctor-now.zip", "raydoctor-now-2.zip"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: raydoctor.analyze(), "at least one path"),
        (lambda: raydoctor.analyze("missing.zip"), "No such file"),
        (lambda: raydoctor.analyze(FAULT), "use analyze_text"),
        (lambda: raydoctor.analyze_text(""), "empty"),
        (lambda: raydoctor.analyze_text(FAULT, rules=["no-such-rule"]), "no-such-rule"),
        (lambda: raydoctor.analyze_text(FAULT, since="soon"), "cannot read 'soon'"),
        (lambda: raydoctor.collect_bundle("-"), "standard output"),
        (lambda: raydoctor.collect_bundle(session_dir="missing"), "No such file"),
        (lambda: raydoctor.collect_on_failure(via="pigeon"), "pigeon"),
        (lambda: raydoctor.collect_on_failure(print), "needs parentheses"),
    ],
)
def test_wrong_arguments_raise_the_packages_error(call, message):
    with pytest.raises(raydoctor.RaydoctorError, match=message):
        call()


def test_a_block_that_raises_gets_a_bundle_and_keeps_its_exception():
    error = KeyError(f"user_id {TOKEN}")
    with pytest.raises(KeyError) as raised, raydoctor.collect_on_failure("b.zip") as failure:
        raise error
    assert raised.value is error
    output = member(failure.path, "text/command-output.log")
    assert "KeyError: 'user_id " in output
    assert "KeyError" in failure.verdict
    assert TOKEN not in output + failure.verdict


def test_without_user_logs_only_the_exceptions_type_and_place_are_kept():
    patient = "Zebedee"
    with pytest.raises(KeyError), raydoctor.collect_on_failure("b.zip", user_logs=False) as failure:
        raise KeyError(patient)
    with zipfile.ZipFile("b.zip") as bundle:
        assert not [name for name in bundle.namelist() if patient.encode() in bundle.read(name)]
    assert re.search(r"KeyError.*test_functions\.py:\d+", failure.verdict)


def test_a_coroutine_can_be_decorated(tmp_path):
    @raydoctor.collect_on_failure("b.zip")
    async def share(count):
        return 6 // count

    assert inspect.iscoroutinefunction(share)
    assert (asyncio.run(share(2)), list(tmp_path.iterdir())) == (3, [])
    with pytest.raises(ZeroDivisionError):
        asyncio.run(share(0))
    assert json.loads(member("b.zip", "command.json"))["exception"] == "ZeroDivisionError"


@pytest.mark.parametrize("ending", [KeyboardInterrupt(), SystemExit(0), asyncio.CancelledError()], ids=repr)
def test_an_ending_on_purpose_writes_nothing(ending, tmp_path):
    with pytest.raises(type(ending)), raydoctor.collect_on_failure():
        raise ending
    assert not list(tmp_path.iterdir())


def test_a_failure_to_collect_is_only_logged(caplog):
    with pytest.raises(ZeroDivisionError), raydoctor.collect_on_failure("missing/b.zip") as failure:
        _ = 1 / 0
    assert failure.path is None
    assert [record.levelno for record in caplog.records] == [logging.ERROR]


def test_a_programs_own_handlers_get_no_secret(caplog):
    caplog.set_level(logging.DEBUG, "raydoctor")
    Runner().run(["true", "--token", TOKEN], 60)
    with pytest.raises(ValueError, match=TOKEN), raydoctor.collect_on_failure("missing/b.zip"):
        raise ValueError(TOKEN)
    assert "true --token [masked]" in caplog.text
    assert "ValueError: [masked]" in caplog.text
    assert TOKEN not in repr([vars(record) for record in caplog.records])


def test_verbose_shows_durations_and_masks_secrets(session):
    assert "logs on " in commands.raydoctor("--verbose", "collect", "--session-dir", session).stderr
    script = f"""
from raydoctor.api.verbose import log_to_stderr
from raydoctor.collect.subprocesses import Runner
log_to_stderr(["--header", "X-Api-Key: b7Gq2LmX9sTa"])
Runner().run(["true", "{TOKEN}", "b7Gq2LmX9sTa"], 60)
"""
    said = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stderr
    assert re.fullmatch(r"raydoctor [\d:.]+ true .* in [\d.]+ s\n", said)
    assert TOKEN not in said
    assert "b7Gq2LmX9sTa" not in said
