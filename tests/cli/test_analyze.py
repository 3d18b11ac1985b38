import io
import json
import os
import subprocess
import sys
from datetime import datetime, timezone
from pathlib import Path

import pytest

from raydoctor.api.arguments import parse_scope
from raydoctor.cli.app import main
from tests.support.analysis import ROOT

RULE = """
id = 'loader-slow'
detects = 'A slow loader.'
explanation = 'It holds up training.'
remedy = 'Add readers.'

[[signature]]
anchors = ['loader is slow']
match = 'loader is slow: (?P<what>.*)'
severity = 'warning'
title = 'Slow loader: {what}'
summary = 'It is slow.'
examples = ['loader is slow: x']
near_misses = ['loader is fast']
"""
ERROR = "OSError: AF_UNIX path length cannot exceed 107 bytes: '/scratch/café/ray/session_1/sockets/raylet'\n"
SECRET = "hunter2-Zq81x7Lw"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules" / "loader-slow.toml").write_text(RULE)
    (tmp_path / "error.txt").write_text(ERROR, "utf-8")
    (tmp_path / "warning.txt").write_text(f"loader is slow: password={SECRET}\n")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch, capsys):
    def command(line, stdin=""):
        monkeypatch.setattr(sys, "argv", ["raydoctor", *line.split()])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return command


def spawn(*arguments, stdout=subprocess.PIPE, **variables):
    command = [sys.executable, "-m", "raydoctor", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=environment)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("error.txt", 0),
        ("error.txt --fail-on warning", 1),
        ("error.txt --fail-on error --ignore socket-path-too-long", 0),
        ("error.txt --fail-on error --rule loader-slow", 0),
        ("warning.txt --fail-on warning", 1),
        ("warning.txt --fail-on error", 0),
    ],
)
def test_exit_status(run, arguments, status):
    assert run(f"analyze --rules-dir rules {arguments}")[0] == status


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        ("-o out.json", "{"),
        ("-o out.MD", "**Ray cannot start"),
        ("-o out.html", "<!doctype html>"),
        ("-o out.txt", "Ray cannot start"),
        ("--format json -o out.html", "{"),
    ],
)
def test_the_format_follows_the_suffix_unless_it_is_given(run, arguments, start):
    name = arguments.split()[-1]
    assert run(f"analyze - {arguments}", ERROR) == (0, "", f"Wrote {name}\n")
    assert Path(name).read_text("utf-8").startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("error.txt --rule socket-path-to-long", "Did you mean socket-path-too-long?"),
        ("error.txt --ignore socket-path", "Did you mean socket-path-too-long?"),
        ("error.txt --since yesterday", "--since cannot read 'yesterday'"),
        ("error.txt --since 0m", "leaves no time"),
        ("error.txt --format pdf", "'pdf' is not one of"),
        ("absent.txt", "absent.txt"),
        ("error.txt -o rules", "rules is a folder"),
        ("error.txt -o absent/out.md", "there is no folder absent"),
        ("error.txt -o rules/../error.txt", "would overwrite"),
        (". -o error.txt", "would overwrite"),
    ],
)
def test_wrong_usage_names_the_cause(run, arguments, message):
    status, out, err = run(f"analyze {arguments}")
    assert (status, out) == (2, "")
    assert message in err
    assert Path("error.txt").read_text("utf-8") == ERROR


@pytest.mark.parametrize("format", ["terminal", "json", "markdown", "html"])
def test_secrets_in_raw_input_are_masked(run, format):
    text = f"export DB_PASSWORD={SECRET}\nloader is slow: password={SECRET}\n"
    _, out, _ = run(f"analyze - --rules-dir rules --format {format}", text)
    assert "Slow loader" in out
    assert SECRET not in out


def test_an_empty_report_says_that_it_was_narrowed(run):
    assert "Narrowed by --ignore" in run("analyze error.txt --ignore socket-path-too-long")[2]


def test_since_narrows_the_report(run):
    def rules(since):
        text = "2026-03-01 13:00:00,000\tERROR main.py:1 -- " + ERROR
        report = json.loads(run(f"analyze - --format json --since {since}", text)[1])
        return [finding["rule"] for finding in report["findings"]]

    assert rules("2026-03-01T12:59") == ["socket-path-too-long"]
    assert rules("2026-03-01T13:01") == []


@pytest.mark.parametrize(
    ("text", "seconds"), [("90m", 5400), ("2d", 172800), ("1h30m", 5400), ("1.5h", 5400)]
)
def test_spans(text, seconds):
    assert parse_scope(None, None, text).last_seconds == seconds


@pytest.mark.parametrize(
    "text",
    ["2026-03-01T14:00", "2026-03-01 14:00:00 UTC", "2026-03-01T16:00+02:00", "2026-03-01 14:00:00,000"],
)
def test_moments(text):
    assert parse_scope(None, None, text).since == datetime(2026, 3, 1, 14, tzinfo=timezone.utc).timestamp()


def test_a_closed_pipe_is_quiet_and_keeps_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        results = [
            spawn("analyze", "error.txt", *more, stdout=closed) for more in ([], ["--fail-on", "error"])
        ]
    assert [(result.returncode, result.stderr) for result in results] == [(0, b""), (1, b"")]


def test_documents_are_utf_8_whatever_the_locale():
    assert rb"caf\xe9" in spawn("analyze", "error.txt", PYTHONIOENCODING="ascii").stdout
    assert (
        "café".encode() in spawn("analyze", "error.txt", "--format", "html", PYTHONIOENCODING="ascii").stdout
    )


def test_issue_masks_raw_input_and_says_not_to_attach_it(run):
    Path("error.txt").write_text(ERROR.replace("\n", f" password={SECRET}\n"), "utf-8")
    status, out, _ = run("issue error.txt")
    assert status == 0
    assert SECRET not in out
    assert "a set-up problem, not a Ray bug" in " ".join(out.split())
    assert "raydoctor redact error.txt -o for-github.zip" in out


def test_issue_names_the_bundle_to_attach(run):
    Path("bundle.zip").write_bytes((ROOT / "fixtures" / "bundles" / "ray-2.60.zip").read_bytes())
    _, out, _ = run("issue bundle.zip --repo kuberay")
    assert "Attach bundle.zip" in out
    assert "github.com/ray-project/kuberay/issues/new?template=bug-report.yml&title=%5BBug%5D" in out
