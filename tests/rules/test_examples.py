import pytest

from raydoctor.rules.examples import example_faults
from tests.support.analysis import catalogue

RULES = [rule for rule in catalogue().rules.values() if rule.signatures]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_signatures_match_their_examples_and_not_their_near_misses(rule):
    assert all(signature.examples and signature.near_misses for signature in rule.signatures)
    assert list(example_faults(rule.signatures)) == []
