"""The probe is sent to nodes whose Python may be as old as 3.8."""

import os
import re
import subprocess

import pytest

from raydoctor.collect.discovery.replies import ask
from raydoctor.collect.logs.selection import choose_logs
from raydoctor.collect.transports.command import CommandTransport
from raydoctor.collect.transports.stream import PYTHON_ARGUMENTS
from raydoctor.redact.redactor import Redactor
from tests.support.analysis import ROOT
from tests.support.hosts import require

MODULES = sorted((ROOT / "raydoctor/probe").rglob("[a-z]*.py"))


@pytest.fixture(scope="module")
def python():
    path = os.environ.get("RAYDOCTOR_TEST_PYTHON_3_8")
    require(path, "needs RAYDOCTOR_TEST_PYTHON_3_8 to name a Python 3.8")
    return path


def test_every_module_imports(python):
    paths = [path.relative_to(ROOT).with_suffix("") for path in MODULES if path.stem != "psutil_reader"]
    script = f"import sys, {', '.join('.'.join(path.parts) for path in paths)}; print(sys.version_info[:2])"
    assert subprocess.check_output([python, "-B", "-S", "-c", script], cwd=ROOT, text=True) == "(3, 8)\n"


def test_imports_are_relative_since_a_node_has_no_raydoctor():
    absolute = re.compile(r"(?m)^ *(from|import) raydoctor\b")
    assert [path.name for path in MODULES if absolute.search(path.read_text("utf-8"))] == []


def test_it_surveys_a_host_and_cuts_its_logs(python, tmp_path):
    (tmp_path / "logs").mkdir()
    noise = os.urandom(200_000).hex("\n", 20)
    (tmp_path / "logs/raylet.out").write_text(f"{noise}\nneedle\n{noise}\n")
    transport = CommandTransport("local", [python, *PYTHON_ARGUMENTS])
    request = {"step": "survey", "cluster": {"session_dir": str(tmp_path), "python": python}, "sample": 0.1}
    survey = ask(transport, request, 60, Redactor())
    assert {"host.json", "processes.json", "packages.txt"} <= set(survey.files)

    logs = choose_logs(survey.info["logs"], (), None, user_logs=True)
    request = {"step": "logs", "logs": logs, "budget": 50_000, "literals": ["needle"], "seconds": 60}
    sent = b"".join(frame.data for frame in transport.ask(request, 60))
    assert b"\nneedle\n" in sent
    assert len(sent) < 100_000
