import re
import subprocess
import sys

from raydoctor.rules.base import CHECKS
from raydoctor.rules.matching import MATCH_FILTERS
from tests.support.analysis import ROOT, catalogue

FILES = sorted((ROOT / "raydoctor" / "rules").glob("*/*.toml"))
RULES = catalogue().rules


def test_every_file_is_the_rule_that_it_is_named_after():
    assert sorted(path.stem for path in FILES) == sorted(RULES)


def test_every_built_in_rule_states_its_nature():
    assert [path.name for path in FILES if not re.search("(?m)^nature = ", path.read_text("utf-8"))] == []


def test_every_check_has_a_rule_and_every_rule_a_check():
    assert CHECKS.keys() <= RULES.keys()
    assert [rule.id for rule in RULES.values() if not rule.checks] == []
    assert all(RULES[rule_id].signatures for rule_id in MATCH_FILTERS)


def test_every_cause_is_a_rule():
    assert [
        (rule.id, cause) for rule in RULES.values() for cause in rule.caused_by if cause not in RULES
    ] == []


def test_the_catalogue_knows_every_pattern_whatever_else_is_imported():
    script = """
import importlib, pkgutil, raydoctor.facts
from raydoctor.rules.catalogue import Catalogue
before = len(Catalogue().patterns)
for module in pkgutil.walk_packages(raydoctor.facts.__path__, "raydoctor.facts."):
    importlib.import_module(module.name)
print(len(Catalogue().patterns) - before)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "0\n"


def test_no_check_declares_a_log_format():
    """Those are in `parsers/` and `facts/`, where other rules and the report can read them too."""
    modules = (ROOT / "raydoctor" / "rules").rglob("*.py")
    assert [path.name for path in modules if "scan_for" in path.read_text("utf-8")] == []
