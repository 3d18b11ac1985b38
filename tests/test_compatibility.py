"""What has been released keeps working. Add to fixtures/released/; never change what is there."""

import json
import zipfile

import pytest

from raydoctor.bundle.importers.inputs import open_inputs
from scripts.freeze_interface import interface
from tests.support.analysis import FIXTURES
from tests.support.commands import raydoctor

RELEASED = FIXTURES / "released"
each_bundle = pytest.mark.parametrize("path", sorted(RELEASED.glob("*.zip")), ids=lambda path: path.stem)


def keys(value, path=""):
    """Return the path of every key, except those that are data or documented as unstable."""
    if isinstance(value, list):
        return {found for item in value for found in keys(item, path)}
    if not isinstance(value, dict) or path.endswith((".details", ".resources")):
        return {path}
    return {found for key, item in value.items() for found in keys(item, f"{path}.{key}")}


def names(value, path=()):
    if isinstance(value, dict):
        return {path}.union(*(names(item, (*path, key)) for key, item in value.items()))
    return {path, *((*path, name) for name in value)}


@pytest.mark.parametrize("path", sorted(RELEASED.glob("surface*.json")), ids=lambda path: path.stem)
def test_commands_flags_rule_ids_functions_and_keys_remain(path):
    assert names(json.loads(path.read_text())) - names(interface()) == set()


@each_bundle
def test_a_released_bundle_opens_whole(path):
    with zipfile.ZipFile(path) as archive, open_inputs([str(path)]) as bundle:
        stored = {name: archive.read(name) for name in archive.namelist() if name != "manifest.json"}
        assert {member.path: member.read() for member in bundle.members}.items() >= stored.items()
        assert {entry.path for entry in bundle.manifest.files} == set(stored)


@each_bundle
def test_a_released_bundle_keeps_its_rules_and_its_reports_keys(path):
    then = json.loads(path.with_suffix(".report.json").read_text("utf-8"))
    now = json.loads(raydoctor("analyze", path, "--format=json", encoding="utf-8").stdout)
    assert now["schema"] == then["schema"] == 1
    assert keys(then) <= keys(now)
    # Counts and outcomes are not frozen, since a release may have got them wrong.
    assert {finding["rule"] for finding in then["findings"]} <= {
        finding["rule"] for finding in now["findings"]
    }
    assert now["gaps"] == then["gaps"]
