"""A secret that is named beside the input is masked where the output prints it bare."""

import pytest

import raydoctor

PASSWORD = "blue-horse4711x"
CRASH = (
    f'Traceback (most recent call last):\n  File "a.py", line 1, in f\nValueError: {PASSWORD} was refused\n'
)


@pytest.mark.parametrize("given", ["app/logs/train.log", "app/logs", "app", "."])
@pytest.mark.parametrize("line", [f"DB_PASSWORD={PASSWORD}", f'UPSTREAM = "{PASSWORD}"\r'])
def test_a_dotenv_file(tmp_path, given, line):
    (tmp_path / "app/logs").mkdir(parents=True)
    (tmp_path / "app/logs/train.log").write_text(CRASH)
    (tmp_path / "app/.env").write_text(f"STAGE=refused\n{line}\n")
    assert "[masked] was refused" in raydoctor.analyze(tmp_path / given).verdict
