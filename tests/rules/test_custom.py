import re

import pytest

from raydoctor.diagnosis.engine import diagnose
from raydoctor.errors import RaydoctorError
from raydoctor.facts.base import Facts
from raydoctor.rules.catalogue import Catalogue
from tests.support.analysis import ROOT, bundle_of, only

RULE = re.search(r"```toml\n(.*?)```", (ROOT / "docs/custom-rules.md").read_text("utf-8"), re.DOTALL)[1]
EXPLOSIVE = r"(?:a|aa|a{1,3})+(?=b)\w"


def load(folder, text=RULE):
    (folder / "license.toml").write_text(text, "utf-8")
    return Catalogue(folder)


def analyze(catalogue, text):
    return diagnose(Facts(bundle_of({"text/stdin": text}), catalogue.patterns), catalogue)


def test_the_documented_rule_finds_its_failure(tmp_path):
    text = "(Solver pid=7, ip=10.0.0.7) solver.LicenseError: feature mip has expired\n"
    finding = only(analyze(load(tmp_path, "\ufeff" + RULE), text), "license-expired")
    assert (finding.title, finding.nodes) == ("The license for mip has expired", ["10.0.0.7"])
    assert (
        finding.summary == "The solver could not check out mip. The LicenseError was raised in worker Solver."
    )
    assert finding.remedy == "Renew the license, then submit the job again."


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("id = 'license-expired'", "id = license", "line 1"),
        ("id = 'license-expired'", "id = 'node-dead'", "taken by a built-in rule"),
        ("id = 'license-expired'", "id = 'License Expired'", "not lower-case words"),
        ("after = 2", "afterwards = 2", "unknown field `afterwards`"),
        ("after = 2", "after = -1", ">= 0"),
        ("after = 2", "severity = 'fatal'", "'fatal'"),
        ("'clock-skew'", "'clock-skwe'", "Did you mean clock-skew?"),
        (r"(?P<feature>\w+)", r"(?P<feature>\w+", "not a valid regular expression"),
        ("after = 2", "unless = ['[']", "not a valid regular expression"),
        ("from {server}", "from {sever}", "uses {sever}, which none of its patterns captures"),
        ("has expired'\nafter = 2", "has lapsed'\nafter = 2", "does not match its example"),
        ("expires in 30 days", "has expired", "matches its near miss"),
        ("['LicenseError']", "[]", "has no anchors"),
        ("['LicenseError']", "['']", "4 or more characters"),
        ("[[signature]]", "[[signatures]]", "unknown field `signatures`"),
    ],
)
def test_a_bad_rule_is_refused_with_its_file_and_the_reason(tmp_path, old, new, reason):
    assert old in RULE
    with pytest.raises(RaydoctorError, match=f"license.toml is not a valid rule: .*{re.escape(reason)}"):
        load(tmp_path, RULE.replace(old, new))


def test_a_capture_that_an_example_lacks_must_be_optional(tmp_path):
    rule = RULE.replace("after = 2", "").replace("[[ from {server}]]", " from {server}")
    with pytest.raises(RaydoctorError, match=r"does not capture \{server\}"):
        load(tmp_path, rule)


def test_two_files_cannot_share_an_id(tmp_path):
    (tmp_path / "copy.toml").write_text(RULE, "utf-8")
    with pytest.raises(RaydoctorError, match=r"license\.toml .* taken by .*copy\.toml"):
        load(tmp_path)


def test_a_rule_may_be_caused_by_one_in_a_later_file(tmp_path):
    first = RULE.replace("'license-expired'", "'solver-idle'").replace("'clock-skew'", "'license-expired'")
    (tmp_path / "a.toml").write_text(first, "utf-8")
    assert load(tmp_path).effects("license-expired") == ["solver-idle"]


def test_a_folder_without_rules_is_refused(tmp_path):
    with pytest.raises(RaydoctorError, match=r"holds no \.toml file"):
        Catalogue(tmp_path)
    with pytest.raises(RaydoctorError, match=r"Cannot read the rules folder .*absent"):
        Catalogue(tmp_path / "absent")


def test_a_pattern_that_backtracks_is_given_up_and_other_rules_go_on(tmp_path):
    catalogue = load(tmp_path, RULE.replace("match = '", f"match = '{EXPLOSIVE}|"))
    report = analyze(catalogue, f"LicenseError {'a' * 200}\nRuntimeError: can't start new thread\n")
    assert only(report, "thread-exhaustion")
    assert [
        "takes too long" in entry.reason for entry in report.not_checked if entry.rule == "license-expired"
    ] == [True]


def test_a_signature_can_match_an_exception_by_its_message_and_frames(tmp_path):
    traceback = 'Traceback (most recent call last):\n  File "{}", line 3\nValueError: no seat\n  pool: gpu\n'
    ours, other = traceback.format("/env/solver/seats.py"), traceback.format("/app/train.py")
    (tmp_path / "no-seat.toml").write_text(
        f"""
id = 'no-seat'
detects = 'd'
explanation = 'e'
remedy = 'r'
[[signature]]
exception = true
anchors = ['no seat']
match = '^ValueError: no seat\\s+pool: (?P<pool>\\w+)'
require = ['solver/seats\\.py']
title = 'No seat in {{pool}}'
summary = 's'
examples = ['''{ours}''']
near_misses = ['''{other}''', 'INFO no seat pool: gpu']
"""
    )
    rules = Catalogue(tmp_path)
    report = diagnose(Facts(bundle_of({"text/stdin": ours}), rules.patterns), rules)
    assert [(f.title, f.evidence[0].line) for f in report.findings] == [("No seat in gpu", 3)]
