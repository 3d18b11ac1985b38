"""Real input, changed at random, through every command. `FUZZ_SEEDS=2000` searches further."""

import ast
import json
import os
import random
import re
import zipfile
from functools import cache

import pytest
from click.testing import CliRunner

from raydoctor.api import analysis
from raydoctor.cli.app import app
from raydoctor.errors import RaydoctorError
from raydoctor.facts.state.tables import node_stats
from tests.support.analysis import FIXTURES, ROOT, bundle_of, catalogue, diagnose_text, facts_of, only
from tests.support.archives import zip_of
from tests.support.damage import DAMAGE
from tests.support.made_up_cluster import cluster_files

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", 10)))
# The seed for which `survives` also runs `diff`.
DIFF = 2
ABSENT = object()
ODD_NUMBERS = (0, -1, 0.5, 1e-320, 10**18, -(10**18), 10**40, 1e308, -1e308, "nan", "-inf", "1e999")
ODD_TEXTS = ("", " ", "\n", "0", "²", ":", "/", "\0", "{x}", "ray::", "9" * 5000, "ALIVE", "DEAD", "PENDING")
WRONG_TYPES = (ABSENT, ABSENT, None, True, 7, "x", [], {}, [None], [[]], [{}], {"": None}, {"a": {}})
ODD_FIGURES = ("", "0", "00", "-1", "0.0", ".", "1.2.3", "1e999", "nan", "²", "٣", "9" * 20, "9" * 5000)
POD = {
    "metadata": {"name": "w-1", "annotations": {"ray.io/kuberay-version": "v1.6.0"}},
    "spec": {"containers": [{"name": "ray", "resources": {"limits": {"memory": "8Gi", "cpu": 2}}}]},
    "status": {
        "podIP": "10.0.0.4",
        "containerStatuses": [
            {
                "name": "ray",
                "restartCount": 2,
                "lastState": {"terminated": {"reason": "OOMKilled", "finishedAt": "2024-03-01T10:00:00Z"}},
            }
        ],
    },
}


@cache
def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@cache
def bundles():
    """Without most logs, which take the time; with the members that only Kubernetes and `watch` add."""
    added = {name: rows for name, rows in cluster_files().items() if name.startswith("history/")}
    added["kubernetes/pods.json"] = [POD]
    return [
        {
            name: content
            for name, content in members(path).items()
            if not re.search("/(?:logs/|stacks/1)", name)
        }
        | {name: json.dumps(value) for name, value in added.items()}
        for path in sorted((FIXTURES / "bundles").glob("*.zip"))
    ]


@cache
def texts():
    """By kind, so that each kind of parser gets its turn."""
    rules = catalogue().rules.values()
    stored = [
        members(path).items()
        for folder in ("bundles", "logs/sessions")
        for path in sorted((FIXTURES / folder).glob("*.zip"))
    ]

    def named(regex):
        found = (content for files in stored for name, content in files if re.search(regex, name))
        return [content[-20_000:].decode(errors="replace") for content in found if len(content) > 200]

    return [
        [example for rule in rules for signature in rule.signatures for example in signature.examples],
        [text for path in sorted((ROOT / "tests" / "rules").rglob("*.py")) for text in quoted_in(path)],
        [path.read_text("utf-8") for path in sorted((FIXTURES / "logs").rglob("*.[to][xu]t"))],
        named(r"ray-(?:status|memory)\.txt"),
        named(r"monitor\.log"),
        named(r"\.err$"),
    ]


def quoted_in(test):
    """The rules' tests hold the listings and tables that people paste."""
    values = (getattr(node, "value", None) for node in ast.walk(ast.parse(test.read_text("utf-8"))))
    return [
        value for value in values if isinstance(value, str) and len(value) > 40 and re.search(r"\d", value)
    ]


def keys_in(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {*(value if isinstance(value, dict) else ()), *(key for item in items for key in keys_in(item))}


def with_odd_values(value, keys, chance):
    """Half of the odd values have the right type, so that their rows get as far as the rules."""
    if isinstance(value, list):
        return [with_odd_values(item, keys, chance) for item in value]
    if not isinstance(value, dict):
        return value
    changed = {}
    for key, item in value.items():
        if key in keys and chance.random() < 0.7:
            alike = {str: ODD_TEXTS, int: ODD_NUMBERS, float: ODD_NUMBERS}.get(type(item), [type(item)()])
            changed[key] = chance.choice(chance.choice((alike, alike, WRONG_TYPES)))
        else:
            changed[key] = with_odd_values(item, keys, chance)
    return {key: item for key, item in changed.items() if item is not ABSENT}


def garbled(text, chance):
    share = chance.choice((0.02, 0.1, 0.4))
    text = re.sub(
        r"\d+(?:\.\d+)?", lambda m: chance.choice(ODD_FIGURES) if chance.random() < share else m[0], text
    )
    lines = [line for line in text.split("\n") if chance.random() > share / 2]
    return "\n".join(
        line[: chance.randint(0, len(line))] if chance.random() < share / 2 else line for line in lines
    )


@pytest.fixture
def survives(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "Catalogue", lambda rules_dir: catalogue())

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        if result.exception and not isinstance(result.exception, RaydoctorError):
            raise result.exception
        assert not re.findall("the rule crashed.*", result.stdout)

    def check(path, seed):
        run("analyze", path, "--format=html")
        run(*[("analyze", path), ("issue", path), ("diff", path, path), ("inspect", path)][seed % 4])
        if seed % 5 == 0:
            run("redact", path, "--anonymize", "-o", tmp_path / "safe.zip")

    return check


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_values_wrong_types_and_missing_keys_in_any_json_member(seed, survives, tmp_path):
    chance = random.Random(seed)
    files = dict(chance.choice(bundles()))
    for name in [name for name in files if name.endswith(".json") and chance.random() < 0.5]:
        value = json.loads(files[name])
        keys = {key for key in sorted(keys_in(value)) if chance.random() < 0.1}
        files[name] = json.dumps(with_odd_values(value, keys, chance))
    (tmp_path / "bundle.zip").write_bytes(zip_of(files, zipfile.ZIP_STORED))
    survives(tmp_path / "bundle.zip", seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_garbled_text(seed, survives, tmp_path):
    chance = random.Random(seed)
    examples, quoted, *others = texts()
    chosen = [*chance.sample(examples, 20), *chance.sample(quoted, 20), chance.choice(chance.choice(others))]
    text = "\n".join(garbled(piece, chance) for piece in chosen)
    text = DAMAGE[chance.choice(sorted(DAMAGE))](text) if seed % 3 == 0 else text
    path = tmp_path / chance.choice(("paste.txt", "paste.txt", "raylet.out", "monitor.log"))
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    survives(path, seed)


@pytest.mark.parametrize("figure", ["nan", "-inf", "1e999", 1e308])
def test_a_figure_that_no_sum_survives_is_left_out(figure, survives, tmp_path):
    sound = {"node_id": "a", "object_store_used": 5, "object_store_capacity": 10}
    rows = [sound, *(sound | {"node_id": name, "object_store_used": figure} for name in "bc")]
    files = {"cluster/node-stats.json": json.dumps(rows)}
    assert sum(row.object_store_used for row in node_stats(facts_of(bundle_of(files)))) == 5
    (tmp_path / "bundle.zip").write_bytes(zip_of(bundles()[0] | files))
    survives(tmp_path / "bundle.zip", DIFF)


def test_a_pid_too_long_for_an_integer_is_no_process():
    line = "psutil.Process(pid={}, name='sh', status='zombie')\n"
    report = diagnose_text(line.format("9" * 5000) + line.format(812))
    assert only(report, "zombie-processes").count == 1
