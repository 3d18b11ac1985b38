"""A pattern that compiles on first use must not hide a mistake until then."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import raydoctor
from raydoctor.text.lazy_regex import lazy_regex


def test_a_pattern_compiles_at_its_first_use_with_its_flags():
    broken = lazy_regex("(")
    assert broken.pattern == "("
    with pytest.raises(re.error):
        broken.search("text")
    assert lazy_regex("ray", re.IGNORECASE).findall("Ray RAY") == ["Ray", "RAY"]


def test_every_pattern_in_the_package_compiles():
    package = Path(raydoctor.__file__).parent
    users = [path for path in package.rglob("*.py") if "lazy_regex(" in path.read_text("utf-8")]
    modules = [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in users]
    script = (
        "import re, raydoctor.text.lazy_regex as lazy; lazy.lazy_regex = re.compile; "
        f"import {', '.join(modules)}"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert len(modules) > 50
    assert done.returncode == 0, done.stderr
