import pytest

from raydoctor.rules.validation import signature_faults
from tests.support.analysis import catalogue

RULES = [rule for rule in catalogue().rules.values() if rule.signatures]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_signatures_match_their_examples_and_not_their_near_misses(rule):
    assert list(signature_faults(rule.signatures)) == []
