"""Diagnose text, files or a fixture in-process."""

from functools import cache
from pathlib import Path

from raydoctor.api.masked_input import masked_view
from raydoctor.bundle import tables
from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.diagnosis.engine import diagnose
from raydoctor.facts.base import Facts
from raydoctor.rules.catalogue import Catalogue

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"

catalogue = cache(Catalogue)


def bundle_of(files, **manifest):
    """A bundle from {path: text, bytes or JSON value}."""

    def member(path, value):
        content = value.encode() if isinstance(value, str) else value
        content = content if isinstance(content, bytes) else tables.encode(content)
        return Member(path, len(content), lambda: iter([content]))

    return Bundle(Manifest(**manifest), [member(path, value) for path, value in files.items()])


def facts_of(bundle):
    return Facts(bundle, catalogue().patterns)


def diagnose_bundle(bundle, **options):
    report = diagnose(facts_of(bundle), catalogue(), **options)
    assert not [entry for entry in report.not_checked if "crashed" in entry.reason]
    return report


def diagnose_files(files, **manifest):
    return diagnose_bundle(bundle_of(files, **manifest))


def diagnose_text(text):
    """Mask the text first, as the commands do."""
    return diagnose_bundle(masked_view(bundle_of({"text/stdin": text})))


def diagnose_path(*paths, **options):
    with open_inputs([str(path) for path in paths]) as bundle:
        return diagnose_bundle(bundle, **options)


def found(report, rule):
    return [finding for finding in report.findings if finding.rule == rule]


def only(report, rule):
    """The rule's one finding."""
    findings = found(report, rule)
    assert len(findings) == 1, [(f.rule, f.title) for f in report.findings] + report.gaps
    return findings[0]


def alarms(report):
    """The ids of the rules that raised more than info."""
    return {finding.rule for finding in report.findings if finding.severity != "info"}
