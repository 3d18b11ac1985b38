import pytest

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
