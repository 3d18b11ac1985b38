import shlex
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from raydoctor.cli.app import COMMANDS, app, command
from tests.support.analysis import ROOT


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_80_columns_and_its_examples_use_real_flags(name):
    text = CliRunner().invoke(app, [name, "--help"], prog_name="raydoctor", terminal_width=80).output
    assert max(map(len, text.splitlines())) <= 80
    examples = [line for line in text.partition("Examples:")[2].splitlines() if f"raydoctor {name}" in line]
    assert examples
    flags = {flag for parameter in command(name).params for flag in parameter.opts}
    for example in examples:
        words = shlex.split(example.partition(f"raydoctor {name}")[2].partition(" | ")[0].rstrip("\\"))
        assert {word for word in words if word.startswith("--")} <= flags | {"--"}


def test_help_imports_none_of_the_work():
    script = "from raydoctor.cli.app import *; [*map(command, COMMANDS)]; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True
    ).stdout.split()
    assert "raydoctor.cli.analyze" in modules
    assert not {"hyperscan", "jinja2", "requests", "rich.console", "raydoctor.rules"} & set(modules)


def test_no_summary_is_cut_short():
    commands = CliRunner().invoke(app, ["--help"], terminal_width=78).stdout.partition("Commands:")[2]
    assert "analyze" in commands
    assert "..." not in commands


def test_ctrl_c_during_the_imports_prints_no_traceback(tmp_path):
    (tmp_path / "click.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGINT)")
    environment = {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    result = subprocess.run([sys.executable, "-m", "raydoctor"], env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (-signal.SIGINT, b"")


def test_completion_is_installed_and_completes_a_rules_id(tmp_path):
    home = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "SHELL": "/usr/bin/fish"}
    assert CliRunner().invoke(app, ["--install-completion"], env=home).exit_code == 0
    assert "_RAYDOCTOR_COMPLETE" in (tmp_path / ".config/fish/completions/raydoctor.fish").read_text()
    asked = {
        "_RAYDOCTOR_COMPLETE": "bash_complete",
        "COMP_WORDS": "raydoctor explain node-de",
        "COMP_CWORD": "2",
    }
    assert "node-dead" in CliRunner().invoke(app, env=asked, prog_name="raydoctor").output
