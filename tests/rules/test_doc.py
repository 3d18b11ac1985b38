from scripts.rules_doc import PATH, render_rules
from tests.support.analysis import catalogue


def test_the_rules_page_is_current():
    assert PATH.read_text("utf-8") == render_rules(catalogue()), "run `python -m scripts.rules_doc`"
