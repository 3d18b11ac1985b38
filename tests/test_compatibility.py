"""What has been released keeps working. Add to fixtures/released/; never change what is there."""

import json
import zipfile

import pytest
import typer

from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.cli.app import app
from tests.support.analysis import FIXTURES, catalogue
from tests.support.commands import raydoctor

RELEASED = FIXTURES / "released"
SURFACE = json.loads((RELEASED / "surface.json").read_text())
each_bundle = pytest.mark.parametrize("path", sorted(RELEASED.glob("*.zip")), ids=lambda path: path.stem)


def keys(value, path=""):
    """Every path to a key, but for those that are data or documented as unstable."""
    if isinstance(value, list):
        return {found for item in value for found in keys(item, path)}
    if not isinstance(value, dict) or path.endswith((".details", ".resources")):
        return {path}
    return {found for key, item in value.items() for found in keys(item, f"{path}.{key}")}


@pytest.mark.parametrize(("command", "flags"), SURFACE["commands"].items())
def test_commands_keep_their_flags(command, flags):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(flags) <= {flag for parameter in parameters for flag in parameter.opts}


def test_rule_ids_remain():
    assert set(SURFACE["rules"]) <= set(catalogue().rules)


@each_bundle
def test_a_released_bundle_opens_whole(path):
    with zipfile.ZipFile(path) as archive, open_inputs([str(path)]) as bundle:
        stored = {name: archive.read(name) for name in archive.namelist() if name != "manifest.json"}
        assert {member.path: member.read() for member in bundle.members}.items() >= stored.items()
        assert {entry.path for entry in bundle.manifest.files} == set(stored)


@each_bundle
def test_a_released_bundle_keeps_its_findings_and_its_reports_keys(path):
    then = json.loads(path.with_suffix(".report.json").read_text("utf-8"))
    now = json.loads(raydoctor("analyze", path, "--format=json", encoding="utf-8").stdout)

    def faults(report):
        return {(finding["rule"], finding["count"]) for finding in report["findings"]}

    assert now["schema"] == then["schema"] == 1
    assert keys(then) <= keys(now)
    assert faults(then) <= faults(now)
    assert now["gaps"] == then["gaps"]
