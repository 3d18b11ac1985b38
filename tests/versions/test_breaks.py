"""The table of breaks, and the rule that judges installed packages."""

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from raydoctor.versions.breaks import breaks, breaks_shown_by
from tests.support.analysis import diagnose_files, diagnose_text, found, only

SENTINEL = (
    "Traceback (most recent call last):\nValueError: <object object at 0x7f00> is not a valid Sentinel\n"
)


@pytest.mark.parametrize("entry", breaks(), ids=lambda entry: f"{'-'.join(entry.versions)}-{entry.pin}")
def test_each_entry_is_whole_and_matches_its_example(entry):
    assert (entry in breaks_shown_by(entry.example)) == bool(entry.symptom)
    assert not breaks_shown_by("TypeError: cannot pickle '_thread.lock' object")
    for releases in entry.versions.values():
        SpecifierSet(releases)
    for requirement in filter(None, [entry.pin, entry.upgrade]):
        assert Requirement(requirement).name in entry.versions
    assert entry.source.startswith(("Reproduced", "https://"))


def test_a_symptom_gets_its_pin_unless_the_versions_rule_it_out():
    assert "'click<8.3'" in diagnose_text(SENTINEL).findings[0].remedy
    assert "click" not in diagnose_text("click==8.1.7\n" + SENTINEL).findings[0].remedy


def environment(python, *pins, imports=()):
    listing = {"hosts/a/packages.txt": "\n".join([f"# Python {python}", *pins])}
    return diagnose_files(listing if imports is None else {**listing, "hosts/a/imports.json": list(imports)})


def test_check_reports_a_break_without_its_symptom():
    finding = only(environment("3.10.4", "ray==2.49.2", "click==8.3.1"), "package-conflict")
    assert (finding.severity, finding.title) == ("error", "Ray 2.49.2 and click 8.3.1 do not work together")


def test_collect_only_notes_a_break_without_its_symptom():
    report = environment("3.10.4", "ray==2.49.2", "click==8.3.1", imports=None)
    assert only(report, "package-conflict").severity == "info"


@pytest.mark.parametrize(
    "installed",
    [
        ("3.11.7", "ray==2.49.2", "click==8.3.1"),
        ("3.10.4", "ray==2.53.0", "click==8.3.1"),
        ("3.10.4", "ray==2.49.2", "protobuf==7.34.0"),
        ("3.10.4", "ray==3.0.0.dev0", "click==not-a-version"),
    ],
)
def test_versions_outside_a_break_are_fine(installed):
    assert not found(environment(*installed), "package-conflict")


def uses(name, entry="ray.data"):
    return [{"package": "ray", "name": name, "entry": entry, "file": "ray/data/arrow.py", "line": 5}]


def test_check_reports_an_imported_name_that_is_gone():
    report = environment("3.10.4", "ray==2.20.0", "pyarrow==21.0.0", imports=uses("pyarrow.PyExtensionType"))
    finding = only(report, "package-conflict")
    assert finding.title == "`import ray.data` fails: `pyarrow.PyExtensionType` is missing"
    assert "'pyarrow<21'" in finding.remedy


@pytest.mark.parametrize(
    ("pin", "imports"),
    [
        ("pyarrow==20.0.0", uses("pyarrow.PyExtensionType")),
        ("pyarrow==99.0.0", uses("pyarrow.PyExtensionType")),
        ("pyarrow==21.0.0", uses("pyarrow.PyExtensionType", "ray.data.seldom_used")),
        ("pyarrow==21.0.0", uses("pyarrow.lib.Table.from_pydict")),
        ("pyarrow==21.0.0", uses("gymnasium.wrappers.compatibility")),
    ],
)
def test_check_is_silent_about_a_name_that_it_cannot_know_to_be_missed(pin, imports):
    assert not found(environment("3.10.4", "ray==2.20.0", pin, imports=imports), "package-conflict")


def test_a_release_without_a_wheel_gets_its_pythons():
    report = diagnose_text("ERROR: No matching distribution found for ray[default]==2.9.3\n")
    assert "for Python 3.8 to 3.11" in only(report, "package-conflict").summary


def test_a_break_that_is_also_a_missing_name_is_reported_once():
    report = environment("3.10.4", "ray==2.6.3", "pyarrow==21.0.0", imports=uses("pyarrow.PyExtensionType"))
    assert "'pyarrow<21'" in only(report, "package-conflict").remedy
