import contextlib
import io
import random
import subprocess
import sys
import textwrap

import pytest
from rich.console import Console

from raydoctor.parsers.traceback.chains import parse_text
from raydoctor.parsers.traceback.context import ends_program, is_symptom

TASK = """\
Traceback (most recent call last):
  File "/app/main.py", line 9, in <module>
    ray.get(refs)
  File "/env/lib/python3.11/site-packages/ray/_private/worker.py", line 2667, in get
    raise value.as_instanceof_cause()
ray.exceptions.RayTaskError(KeyError): ray::normalize() (pid=7, ip=10.0.0.1)
  File "/app/etl/clean.py", line 88, in normalize
    return frame["user_id"]
  File "/env/lib/python3.11/site-packages/pandas/core/frame.py", line 4102, in __getitem__
    indexer = self.columns.get_loc(key)
KeyError: 'user_id'
"""


def only_chain(text):
    (chain,) = parse_text(text)
    return chain


def printed_by_python(tmp_path, program):
    (tmp_path / "job.py").write_text(textwrap.dedent(program))
    return subprocess.run([sys.executable, "job.py"], cwd=tmp_path, capture_output=True, text=True).stderr


def test_a_task_gives_its_root_place_and_library():
    chain = only_chain(TASK)
    assert str(chain.root) == "KeyError: 'user_id'"
    assert (chain.task.name, chain.task.pid, chain.task.ip) == ("normalize", 7, "10.0.0.1")
    assert str(chain.place) == "normalize (etl/clean.py:88)"
    assert chain.place.source.text.strip() == 'return frame["user_id"]'
    assert chain.raised_by.package == "pandas"
    assert ends_program(chain)


PROGRAMS = {
    "bare": ("def step():\n raise NotImplementedError\nstep()", "NotImplementedError", "step"),
    "from": (
        "def load():\n int('x')\ntry:\n load()\nexcept ValueError as e:\n raise OSError('a') from e",
        "ValueError: invalid literal for int() with base 10: 'x'",
        "load",
    ),
    "clean-up hides it": (
        "def step():\n 1/0\ndef close():\n None.flush()\ntry:\n step()\nfinally:\n close()",
        "ZeroDivisionError: division by zero",
        "step",
    ),
    "optional import": (
        "def slow():\n [][0]\ntry:\n import no_such_module\nexcept ImportError:\n slow()",
        "IndexError: list index out of range",
        "slow",
    ),
    "several lines": (
        "def load():\n raise OSError('Missing keys:\\n  a.weight\\n  a.bias')\nload()",
        "OSError: Missing keys: a.weight",
        "load",
    ),
    "own class": (
        "class Diverged(Exception): ...\ndef fit():\n raise Diverged('nan')\nfit()",
        "Diverged: nan",
        "fit",
    ),
    "syntax": ("def broken(:\n pass", "SyntaxError: invalid syntax", ""),
}


@pytest.mark.parametrize(("program", "root", "function"), PROGRAMS.values(), ids=PROGRAMS)
def test_what_python_prints(tmp_path, program, root, function):
    chain = only_chain(printed_by_python(tmp_path, program))
    assert (str(chain.root), chain.place.function) == (root, function)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="groups and notes came with Python 3.11")
def test_a_group_is_reported_by_its_first_member_with_its_note(tmp_path):
    program = """
        def fetch(n):
            try:
                raise TimeoutError(f"shard {n}")
            except TimeoutError as error:
                error.add_note("while reading the index")
                return error
        raise ExceptionGroup("two failed", [fetch(1), fetch(2)])
    """
    chain = only_chain(printed_by_python(tmp_path, program))
    assert (str(chain.root), chain.place.function) == ("TimeoutError: shard 1", "fetch")
    assert chain.root.message == "shard 1\nwhile reading the index"


def test_only_an_uncaught_exception_ends_the_program(tmp_path):
    logged = "import logging\ndef f():\n try:\n  1/0\n except Exception:\n  logging.exception('skipped')\nf()"
    thread = "import threading\nthreading.Thread(target=lambda: 1/0).start()"
    endings = [ends_program(only_chain(printed_by_python(tmp_path, p))) for p in (logged, thread, "1/0")]
    assert endings == [False, False, True]


def test_what_rich_prints():
    def tokenize(row):
        return row["text"]

    console = Console(file=io.StringIO(), width=200)
    with contextlib.suppress(KeyError):
        try:
            tokenize({})
        except KeyError:
            console.print_exception(show_locals=True)
            raise
    chain = only_chain(console.file.getvalue())
    assert (str(chain.root), chain.place.function) == ("KeyError: 'text'", "tokenize")


def test_what_pytest_prints(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "def split(row):\n    return row[3]\ndef test_it():\n    split([])\n"
    )
    for style in ("long", "short"):
        command = [sys.executable, "-m", "pytest", "-q", f"--tb={style}", "-p", "no:cacheprovider"]
        output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
        chain = parse_text(output)[0]
        assert (str(chain.root), chain.place.line) == ("IndexError: list index out of range", 2)


IPYTHON = """\
---------------------------------------------------------------------------
ValueError                                Traceback (most recent call last)
Cell In[4], line 2
      1 model = build()
----> 2 model.fit(rows)

File ~/app/model.py:31, in Model.fit(self, rows)
     30 if not rows:
---> 31     raise ValueError("no rows")

ValueError: no rows
"""
LOGURU = """\
2026-03-01 10:00:00.123 | ERROR    | __main__:main:12 - It failed
Traceback (most recent call last):

> File "/app/main.py", line 10, in main
    fit(rows)
    │   └ []
    └ <function fit at 0x7f0a>

  File "/app/model.py", line 31, in fit
    raise ValueError("no rows")

ValueError: no rows
"""


@pytest.mark.parametrize(
    "text", [IPYTHON, LOGURU, IPYTHON.replace("\n", "\r\n")], ids=["IPython", "loguru", "CRLF"]
)
def test_other_styles(text):
    chain = only_chain(text)
    assert (str(chain.root), chain.place.line) == ("ValueError: no rows", 31)


def test_rays_wrappers_nest_to_any_depth():
    text = """\
ray.exceptions.RayTaskError(ActorDiedError): ray::Manager.run() (pid=5, ip=10.0.0.1, actor_id=ab, repr=<M>)
  File "/app/manager.py", line 4, in run
    ray.get(worker.ping.remote())
ray.exceptions.ActorDiedError: The actor died because of an error raised in its creation task, \
ray::Worker.__init__() (pid=6, ip=10.0.0.2, actor_id=cd, repr=<W>)
  File "/app/worker.py", line 12, in __init__
    self.size = size + "MB"
TypeError: unsupported operand type(s) for +: 'int' and 'str'
"""
    chain = only_chain(text)
    assert (chain.root.type, chain.task.name, chain.task.ip) == ("TypeError", "Worker.__init__", "10.0.0.2")
    assert not is_symptom(chain)


def test_trains_snippet_names_the_rank():
    text = """\
ray.train.WorkerGroupError: Training failed due to worker errors:
[Rank 3 Error Snippet]:
Traceback (most recent call last):
  File "/app/train.py", line 7, in loop
    raise FloatingPointError("nan")
FloatingPointError: nan
"""
    assert (only_chain(text).root.type, only_chain(text).root.rank) == ("FloatingPointError", 3)


def test_a_traceback_may_be_cut_at_either_end():
    lines = TASK.splitlines()
    assert str(only_chain("\n".join(lines[6:])).place) == "normalize (etl/clean.py:88)"
    assert only_chain("\n".join(lines[:8])).root.type == "KeyError"


@pytest.mark.parametrize("prefix", ["\x1b[36m(Trainer pid={n}, ip=10.0.0.{n})\x1b[0m ", "[rank{n}]: "])
def test_interleaved_processes_are_kept_apart(prefix):
    rng = random.Random(0)
    for _ in range(20):
        waiting = {n: TASK.replace("user_id", f"column{n}").splitlines() for n in range(1, 5)}
        lines = []
        while waiting:
            n = rng.choice(sorted(waiting))
            lines.append(prefix.format(n=n) + waiting[n].pop(0))
            waiting = {n: rest for n, rest in waiting.items() if rest}
            lines += ["Epoch 1:  40%|████      | 4/10 [00:04<00:06,  1.00it/s]"] * (rng.random() < 0.2)
        chains = parse_text("\n".join(lines))
        assert sorted(c.root.message for c in chains) == [f"'column{n}'" for n in range(1, 5)]
        assert {str(c.place) for c in chains} == {"normalize (etl/clean.py:88)"}


def test_ordinary_lines_are_no_traceback():
    text = 'Error: 3 rows skipped\nNote: see above\n  File "/app/a.py", line 3, in f\nerror rate: 0.1\n'
    assert parse_text(text) == []
