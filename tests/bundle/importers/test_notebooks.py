import gzip
import json

import pytest

from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.errors import RaydoctorError
from tests.support.archives import folder_of

TABLE = "<style>td {}</style><h3>Trial Status</h3><table><tr><td>train_00000</td><td>ERROR</td></tr></table>"
CELLS = [
    {"cell_type": "markdown", "source": ["If you see `ray.exceptions.OutOfMemoryError`, ask for more."]},
    {
        "cell_type": "code",
        "source": ["raise KeyError('in the source')"],
        "outputs": [
            {"output_type": "stream", "name": "stdout", "text": ["one\n", "tw"]},
            {"output_type": "stream", "name": "stdout", "text": "o"},
            {"output_type": "stream", "name": "stderr", "text": "three\n"},
            {"output_type": "display_data", "data": {"image/png": "iVBORw0KGgo="}},
            {"output_type": "execute_result", "data": {"text/plain": ["4"], "text/html": "<b>4</b>"}},
            {
                "output_type": "display_data",
                "data": {"text/plain": ["<IPython.core.display.HTML object>"], "text/html": [TABLE]},
            },
            {
                "output_type": "error",
                "ename": "KeyError",
                "evalue": "5",
                "traceback": ["Cell", "KeyError: 5"],
            },
        ],
    },
]
NOTEBOOK = json.dumps({"cells": CELLS, "metadata": {}, "nbformat": 4}, indent=1)
OUTPUTS = b"one\ntwo\nthree\n4\nTrial Status\n| train_00000 | ERROR |\nCell\nKeyError: 5\n"


def pasted(path):
    with open_inputs([str(path)]) as bundle:
        return [(member.cited_as, member.read()) for member in bundle.members if member.is_pasted]


@pytest.mark.parametrize(
    "content",
    [
        NOTEBOOK.encode(),
        NOTEBOOK.replace("\n", "\r\n").encode("utf-8-sig"),
        NOTEBOOK.encode("utf-16"),
        gzip.compress(NOTEBOOK.encode()),
        json.dumps({"nbformat": 4, "metadata": {"colab": {}}, "cells": CELLS}).encode(),
    ],
    ids=["jupyter", "windows", "powershell", "gzip", "colab"],
)
def test_outputs_are_read_in_order_and_source_is_not(tmp_path, content):
    (path := tmp_path / "train.ipynb").write_bytes(content)
    assert pasted(path) == [(str(path), OUTPUTS)]


def test_a_notebook_beside_logs_is_pasted_text(tmp_path):
    files = {
        "raylet.out": "x",
        "train.ipynb": NOTEBOOK,
        ".ipynb_checkpoints/train-checkpoint.ipynb": NOTEBOOK,
    }
    assert pasted(folder_of(tmp_path, files)) == [("train.ipynb", OUTPUTS)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(NOTEBOOK[:400], "not a valid Jupyter notebook"), (json.dumps({"cells": CELLS[:1]}), "no saved output")],
)
def test_an_unusable_notebook_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(RaydoctorError, match=cause):
        pasted(folder_of(tmp_path, {"train.ipynb": content}) / "train.ipynb")


def test_a_notebook_renamed_to_text_still_leaves_its_source_out(tmp_path):
    assert pasted(folder_of(tmp_path, {"train.ipynb.txt": NOTEBOOK})) == [("train.ipynb.txt", OUTPUTS)]


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ({"data": {"application/json": {"loss": float("nan")}}}, b""),
        ({"text": "half of \ud83d"}, b"half of ?\n"),
        ({"ename": "Stop", "evalue": None}, b"Stop: \n"),
        ({"data": {"text/html": "<p>seen</p><![odd"}}, b"seen\n"),
        ({"data": {"text/html": "<p>seen</p><![odd[ ]]>"}}, b"seen\n"),
    ],
)
def test_one_odd_output_does_not_lose_the_others(tmp_path, output, text):
    notebook = json.dumps({"metadata": {"widgets": "x" * 9000}, "cells": [{"outputs": [output]}, *CELLS]})
    assert pasted(folder_of(tmp_path, {"train.ipynb": notebook})) == [("train.ipynb", text + OUTPUTS)]
