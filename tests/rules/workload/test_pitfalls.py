import pytest

from raydoctor.parsers.traceback.chains import parse_text
from raydoctor.rules.workload.pitfalls import known_pitfalls, pitfall_for

IN_TASK = (
    'ray.exceptions.RayTaskError: ray::load() (pid=7, ip=10.0.0.2)\n  File "/app/a.py", line 3, in load\n'
)


@pytest.mark.parametrize("entry", known_pitfalls(), ids=lambda entry: entry.match[:40])
def test_each_example_is_explained_by_its_own_entry(entry):
    [chain] = parse_text(entry.example)
    assert entry.apply(chain) is not None
    assert pitfall_for(chain) == entry.apply(chain)


def test_the_cause_names_what_the_exception_names():
    [chain] = parse_text(
        IN_TASK + "FileNotFoundError: [Errno 2] No such file or directory: '/data/{a}\\1.csv'"
    )
    assert pitfall_for(chain).cause.startswith("`/data/{a}\\1.csv` does not exist on the node")


def test_a_missing_model_folder_is_recognised_when_its_path_has_one_slash():
    [chain] = parse_text(
        "OSError: Repo id must use alphanumeric chars, '-', '_' or '.'. The name cannot start or end with "
        "'-' or '.' and the maximum length is 96: './ckpt'."
    )
    assert pitfall_for(chain).cause.startswith("`./ckpt` is not a folder")


@pytest.mark.parametrize(
    "text",
    [
        IN_TASK + "KeyError: 'user_id'",
        IN_TASK + "FileNotFoundError: [Errno 2] No such file or directory: '/run/a.tmp' -> '/run/a'",
        # In the driver, these have nothing to do with Ray.
        "FileNotFoundError: [Errno 2] No such file or directory: '/data/train.csv'",
        "ValueError: signal only works in main thread of the main interpreter",
        "ImportError: /env/ext.so: undefined symbol: SSL_get_peer_certificate",
        "ImportError: cannot import name 'x' from 'ray' (/env/site-packages/ray/__init__.py)",
        "HFValidationError: Repo id must be in the form 'repo_name' or 'namespace/repo_name': 'a/b/c'.",
    ],
)
def test_other_exceptions_get_no_pitfall(text):
    [chain] = parse_text(text)
    assert pitfall_for(chain) is None
