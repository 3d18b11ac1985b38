"""A secret that is named beside the input is masked where the output prints it bare."""

import json

import pytest

import raydoctor

PASSWORD = "blue-horse4711x"
CRASH = (
    f'Traceback (most recent call last):\n  File "a.py", line 1, in f\nValueError: {PASSWORD} was refused\n'
)


@pytest.mark.parametrize("source", [f'db_password = "{PASSWORD}"', f"%env UPSTREAM={PASSWORD}"])
def test_a_notebooks_source(tmp_path, source):
    output = {"output_type": "error", "ename": "ValueError", "traceback": CRASH.splitlines()}
    cells = [
        {"cell_type": "code", "source": source},
        {"cell_type": "code", "source": "f()", "outputs": [output]},
    ]
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
    assert "[masked] was refused" in raydoctor.analyze(tmp_path / "a.ipynb").verdict


@pytest.mark.parametrize("given", ["app/logs/train.log", "app/logs", "app", "."])
@pytest.mark.parametrize("line", [f"DB_PASSWORD={PASSWORD}", f'UPSTREAM = "{PASSWORD}"\r'])
def test_a_dotenv_file(tmp_path, given, line):
    (tmp_path / "app/logs").mkdir(parents=True)
    (tmp_path / "app/logs/train.log").write_text(CRASH)
    (tmp_path / "app/.env").write_text(f"STAGE=refused\n{line}\n")
    assert "[masked] was refused" in raydoctor.analyze(tmp_path / given).verdict
