"""Validate a rule's signatures. Each message completes "FILE is not a valid rule: ..."."""

from collections.abc import Iterator, Sequence

from raydoctor.phrases import shorten
from raydoctor.rules.signatures import Signature, matches_in
from raydoctor.rules.templates import names, needed_names
from raydoctor.text.lazy_regex import lazy_regex

_MIN_ANCHOR_LENGTH = 4
_GROUP_NAME = lazy_regex(r"\(\?P?<(\w+)>")


def signature_faults(signatures: Sequence[Signature]) -> Iterator[str]:
    for number, signature in enumerate(signatures, 1):
        for fault in list(_format_faults(signature)) or _example_faults(signature):
            yield f"signature {number} {fault}"


def _format_faults(signature: Signature) -> Iterator[str]:
    for field in ("anchors", "examples", "near_misses", "title"):
        if not getattr(signature, field):
            yield f"has no {field}"
    for anchor in signature.anchors:
        if len(anchor.strip()) < _MIN_ANCHOR_LENGTH or not anchor.isprintable():
            yield f"has the anchor {_quote(anchor)}: give {_MIN_ANCHOR_LENGTH} or more characters of one line"
    captured = _GROUP_NAME.findall(" ".join((signature.match, *signature.require, *signature.extract)))
    for name in sorted(names(" ".join(signature.texts)).difference(captured)):
        yield f"uses {{{name}}}, which none of its patterns captures"


def _example_faults(signature: Signature) -> Iterator[str]:
    texts = [*signature.examples, *signature.near_misses]
    captures = {texts[index]: match.captures for index, match in matches_in(texts, [signature])}
    needed = needed_names(" ".join(signature.texts))
    for example in signature.examples:
        if example not in captures:
            yield f"does not match its example {_quote(example)}"
        elif lacking := needed - captures[example].keys():
            yield f"does not capture {{{min(lacking)}}} from its example {_quote(example)}"
    for near_miss in signature.near_misses:
        if near_miss in captures:
            yield f"matches its near miss {_quote(near_miss)}"


def _quote(text: str) -> str:
    return repr(shorten(text.strip(), 100))
