"""Every flag and RAY_* variable that a rule tells people to use exists in Ray."""

import ast
import re
import subprocess
from pathlib import Path

import hyperscan

from raydoctor.cli.app import COMMANDS, command
from tests.support.analysis import ROOT, catalogue
from tests.support.hosts import RAY_PYTHON, require

NAME = re.compile(r"(?<![\w-])(?:--[a-z][a-z-]*[a-z]|RAY_\w*[a-zA-Z0-9])(?![\w*])")
OTHER_PROGRAMS = {
    "docker": {"--init", "--pids-limit", "--security-opt", "--shm-size", "--ulimit"},
    "sbatch": {"--mem", "--time"},
    "kubectl": {"--as", "--force-conflicts", "--list", "--recursive", "--server-side"},
    "pip": {"--extra-index-url"},
}


def advice():
    """The texts of the TOML rules, and the strings in the checks but for those that they look for."""
    for rule in catalogue().rules.values():
        yield from (rule.explanation, rule.remedy)
        yield from (text for signature in rule.signatures for text in signature.texts)
    for path in (ROOT / "raydoctor" / "rules").glob("*/*.py"):
        yield from sentences(ast.parse(path.read_text("utf-8")))


def sentences(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
        yield node.value
    elif not (isinstance(node, ast.Call) and re.fullmatch(r"scan_for|re\.\w+", ast.unparse(node.func))):
        for child in ast.iter_child_nodes(node):
            yield from sentences(child)


def spellings(name):
    """Flags and variables are quoted in Python. The C++ core prefixes each setting's name with RAY_."""
    if name.startswith("--"):
        return [f'"{name}"', f'"{name}/', f'/{name}"']
    return [f'"{name}"', f"'{name}'", f"\0{name}\0", f"{name}\0"]


def absent_from_ray(names):
    locate = "import importlib.util; print(importlib.util.find_spec('ray').origin)"
    located = subprocess.run([RAY_PYTHON, "-c", locate], capture_output=True, text=True)
    require(located.returncode == 0, "needs Ray")
    ray = Path(located.stdout.strip()).parent
    literals = [(name, spelling.encode()) for name in names for spelling in spellings(name)]
    database = hyperscan.Database()
    expressions = ["".join(f"\\x{byte:02x}" for byte in text).encode() for _, text in literals]
    database.compile(expressions, ids=list(range(len(literals))))
    present = set()
    sources = [
        path for path in ray.rglob("*.py") if not {"rllib", "tests", "thirdparty_files"} & set(path.parts)
    ]
    for path in [*sources, *ray.glob("_raylet*.so")]:
        database.scan(path.read_bytes(), lambda index, *_: present.add(literals[index][0]) and None)
    return set(names) - present


def test_flags_and_variables_exist_in_ray():
    commands = map(command, COMMANDS)
    own = {flag for each in commands for parameter in each.params for flag in parameter.opts}
    named = {name for text in advice() for name in NAME.findall(text)}
    assert {"--num-cpus", "RAY_worker_register_timeout_seconds"} <= named
    made_up = {"--num-cpu", "RAY_worker_register_timeout"}
    assert absent_from_ray(named.difference(own, *OTHER_PROGRAMS.values()) | made_up) == made_up
