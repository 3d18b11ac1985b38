"""From a command's inputs to a report that is safe to show. Import it lazily: it loads every rule."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.bundle.masked_view import masked_view
from raydoctor.diagnosis.engine import diagnose
from raydoctor.diagnosis.model import Report
from raydoctor.diagnosis.scope import Scope
from raydoctor.facts.base import Facts
from raydoctor.redact.redactor import shared_search
from raydoctor.rules.catalogue import Catalogue


@dataclass(frozen=True)
class Analysis:
    catalogue: Catalogue
    facts: Facts
    report: Report


@contextmanager
def analyzed(
    inputs: Sequence[str],
    scope: Scope | None = None,
    only: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rules_dir: Path | None = None,
) -> Iterator[Analysis]:
    """The facts can be read until the context ends."""
    # It compiles on the other core while the rules load.
    shared_search()
    catalogue = Catalogue(rules_dir)
    for rule_id in (*only, *ignore):
        catalogue.get(rule_id)
    with open_inputs(inputs) as bundle:
        facts = Facts(masked_view(bundle), catalogue.patterns)
        yield Analysis(catalogue, facts, diagnose(facts, catalogue, scope, only, ignore))
