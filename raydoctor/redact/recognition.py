"""Recognise secrets in text by their name, format, position or look, with every finder."""

from concurrent.futures import Executor
from functools import cache

from raydoctor.redact.finders import (
    commands,
    environments,
    generated,
    neighbours,
    next_lines,
    pairs,
    private_keys,
    shapes,
    urls,
    values_in_errors,
)
from raydoctor.redact.spans import Span
from raydoctor.redact.text import encoded
from raydoctor.redact.text.formatting import forms_in
from raydoctor.redact.text.messages import find_secrets
from raydoctor.redact.text.search import Search

_WORTH_A_THREAD = 512 * 1024


@cache
def shared_search() -> Search:
    return Search(
        [
            *shapes.FINDERS,
            *urls.FINDERS,
            *commands.FINDERS,
            private_keys.FINDER,
            pairs.FINDER,
            next_lines.KUBERNETES_SECRETS,
            *values_in_errors.FINDERS,
            *environments.FINDERS,
            encoded.FINDER,
            neighbours.FINDER,
            generated.FINDER,
        ]
    )


def recognize(data: bytes, by_look: bool, helper: Executor) -> list[Span]:
    # The two scans take about as long as each other, and release the GIL.
    scan = helper.submit(generated.anchored, data) if by_look and len(data) > _WORTH_A_THREAD else None
    spans = list(find_secrets(shared_search(), data))
    if by_look:
        spans += generated.spans(data, scan.result() if scan else generated.anchored(data))
    return spans


def may_have_secrets(encoded_json: bytes) -> bool:
    """Return False if no finder could match in any string of a JSON value."""
    has_anchor = shared_search().anchors.scan(encoded_json, limit=1) or generated.anchored(encoded_json)
    return bool(has_anchor or forms_in(encoded_json) or b"\\u0000" in encoded_json)
