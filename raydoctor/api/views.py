"""Open inputs for `logs` and `show`, masked as for `analyze`, without loading or running the rules."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from raydoctor.api.masked_input import masked_view
from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.facts.base import Facts
from raydoctor.logs.model import BUILT_IN_PATTERNS


@contextmanager
def masked_facts(
    inputs: Sequence[str], redact: Sequence[str] = (), keep: Sequence[str] = ()
) -> Iterator[Facts]:
    """The logs are scanned on first use, for the patterns of the views that have been imported by then."""
    with open_inputs(inputs) as bundle:
        yield Facts(masked_view(bundle, redact, keep), BUILT_IN_PATTERNS)
