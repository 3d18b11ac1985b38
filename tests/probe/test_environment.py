"""Reading an environment's requirements and imports without running its packages."""

import json
import subprocess
import sys

from raydoctor.probe.state.gcs import script_source
from tests.support.environments import install

PACKAGE = {
    "trainer/__init__.py": '''"""Use it so:

import ray.in_a_docstring
"""
import os, numpy as np
from .deep import model
try:
    import ray.optional
except ImportError:
    pass
raise SystemExit("it was run")
''',
    "trainer/deep/__init__.py": "",
    "trainer/deep/model.py": """import pyarrow as pa, numpy as np
from ray.tune.suggest import (
    Searcher as Base,  # the old place
    ConcurrencyLimiter,
)
class Tensor(pa.PyExtensionType):
    pass
FLOAT = np.float_
EITHER = np.bool8 if os.name else bool
""",
    "trainer/extras.py": "from rayon import x\nfrom torch import *\n",
    "trainer/tests/test_it.py": "import pandas\n",
}


def ask(folder, query, *more):
    command = [sys.executable, "-S", "-c", script_source("node.environment_script"), query]
    env = {"PYTHONPATH": ":".join(map(str, (folder, *more)))}
    return json.loads(subprocess.check_output(command, env=env, cwd=folder))


def test_only_names_that_are_sure_to_be_used_on_import_are_listed(tmp_path):
    install(tmp_path, "trainer", "1.0", files=PACKAGE)
    assert {row["name"]: (row["entry"], row["line"]) for row in ask(tmp_path, "imports")} == {
        "numpy": ("trainer", 5),
        "pyarrow": ("trainer", 1),
        "ray.tune.suggest.Searcher": ("trainer", 2),
        "ray.tune.suggest.ConcurrencyLimiter": ("trainer", 2),
        "pyarrow.PyExtensionType": ("trainer", 6),
        "numpy.float_": ("trainer", 8),
        "torch": ("trainer.extras", 2),
    }


def test_a_checkout_that_is_installed_in_place_is_read(tmp_path):
    files = {"trainer-1.0.dist-info/direct_url.json": '{"dir_info": {"editable": true}}'}
    install(tmp_path, "trainer", "1.0", files=files)
    (tmp_path / "src/trainer").mkdir(parents=True)
    (tmp_path / "src/trainer/__init__.py").write_text("import vllm.gone")
    assert [row["name"] for row in ask(tmp_path, "imports", tmp_path / "src")] == ["vllm.gone"]


def test_of_two_copies_the_one_that_python_imports_is_listed(tmp_path):
    install(tmp_path / "first", "numpy", "1.0")
    install(tmp_path / "second", "numpy", "2.0")
    assert ask(tmp_path / "first", "packages", tmp_path / "second").splitlines()[1:] == ["numpy==1.0"]


def test_requirements_of_extras_and_other_platforms_do_not_count(tmp_path):
    import packaging

    (tmp_path / "packaging").symlink_to(packaging.__path__[0])
    needs = ["Old_Lib<2", "nightly>=1", "absent", "x; extra == 'all'", "y; os_name == 'java'", "bad >>> 1"]
    install(tmp_path, "trainer", "1.0", needs)
    install(tmp_path, "old.lib", "2.1")
    install(tmp_path, "nightly", "3.0.0.dev0")
    rows = {row["name"]: (row["installed"], row["met"]) for row in ask(tmp_path, "requirements")}
    assert rows == {"old-lib": ("2.1", False), "nightly": ("3.0.0.dev0", True), "absent": (None, False)}
