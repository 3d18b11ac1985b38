"""Each known cause is tested through a whole diagnosis, since another rule may claim its message first."""

from functools import cache

import pytest

from raydoctor.facts.circumstances import MARKS
from raydoctor.logs import scanner
from raydoctor.rules.advice import choice
from raydoctor.rules.advice.choice import known_causes
from raydoctor.rules.templates import needed_names
from tests.support.analysis import catalogue, diagnose_text

compiled = cache(scanner.LogAnchors)


@pytest.fixture
def chosen_for(monkeypatch):
    """Diagnose a text, and return the entries that its findings got, each with its captures."""
    look_up, found = choice._known_cause, []
    monkeypatch.setattr(choice, "_known_cause", lambda *given: found.append(look_up(*given)) or found[-1])

    # Compiling the anchors would take most of each diagnosis.
    monkeypatch.setattr(scanner, "LogAnchors", lambda patterns: compiled(tuple(patterns)))

    def diagnose(text):
        found.clear()
        diagnose_text(text)
        return list(filter(None, found))

    return diagnose


@pytest.mark.parametrize(
    "entry", known_causes(), ids=lambda entry: " ".join(entry.anchors or entry.rules)[:40]
)
def test_an_entry_explains_its_examples_and_not_its_near_misses(entry, chosen_for):
    assert all([entry.examples, entry.near_misses, entry.remedy, entry.anchors or entry.rules])
    assert set(entry.rules) <= catalogue().rules.keys()
    assert set(entry.uses) <= MARKS.keys()
    for example in entry.examples:
        chosen, captures = next(iter(chosen_for(example)), (None, {}))
        assert chosen is entry, example
        assert needed_names(" ".join(entry.texts)) <= captures.keys()
    for near_miss in entry.near_misses:
        assert all(chosen is not entry for chosen, _ in chosen_for(near_miss)), near_miss


def test_the_cause_names_what_the_exception_names():
    [finding] = diagnose_text(
        'ray.exceptions.RayTaskError: ray::load() (pid=7, ip=10.0.0.2)\n  File "/app/a.py", line 3, in load\n'
        "FileNotFoundError: [Errno 2] No such file or directory: '/data/{a}\\1.csv'"
    ).findings
    assert finding.summary.startswith("`/data/{a}\\1.csv` does not exist on the node")
