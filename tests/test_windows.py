from types import SimpleNamespace

import pytest

from raydoctor.collect.discovery.targets import session_name
from raydoctor.report import command_line
from raydoctor.rules.advice.windows import for_windows


@pytest.mark.parametrize(
    ("linux", "windows"),
    [
        ("/tmp/ray/session_latest/logs", r"%TEMP%\ray\session_*\logs"),
        ("~/.ray/auth_token", r"%USERPROFILE%\.ray\auth_token"),
        ("kill -9 12 34", "Stop-Process 12,34"),
        ("ray stop", "ray stop"),
    ],
)
def test_paths_and_commands_are_replaced(linux, windows):
    assert for_windows([f"See `{linux}`. ", "Raise `ulimit -n`."]) == [f"See `{windows}`. "]


def test_a_session_is_named_alike_on_both_systems():
    for folder in ("/tmp/ray/session_1", r"C:\Temp\ray\session_1"):
        assert session_name({"session_dir": folder}) == "session_1"


def test_a_command_is_quoted_for_cmd(monkeypatch):
    monkeypatch.setattr(command_line, "os", SimpleNamespace(name="nt"))
    words = ["raydoctor", r"C:\logs\a.zip", r"C:\my logs\a&b.zip"]
    assert command_line.command_line(words) == r'raydoctor C:\logs\a.zip "C:\my logs\a&b.zip"'
