"""Run a rule's examples and near misses through the real scanner."""

from collections.abc import Iterator, Sequence

from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.facts.base import Facts
from raydoctor.facts.logs.model import BUILT_IN_PATTERNS
from raydoctor.phrases import shorten
from raydoctor.rules.signatures import Signature
from raydoctor.rules.templates import needed_names


def example_faults(signatures: Sequence[Signature]) -> Iterator[str]:
    """How each signature disagrees with its own examples and near misses."""
    texts = dict.fromkeys(text for s in signatures for text in (*s.examples, *s.near_misses))
    pastes = {text: _paste(number, text) for number, text in enumerate(texts)}
    patterns = [*BUILT_IN_PATTERNS, *(signature.pattern for signature in signatures)]
    facts = Facts(Bundle(Manifest(), list(pastes.values())), patterns)
    for number, signature in enumerate(signatures, 1):
        captures = {match.hit.member.path: match.captures for match in signature.matches(facts)}
        needed = needed_names(" ".join(signature.texts))
        for example in signature.examples:
            if pastes[example].path not in captures:
                yield f"signature {number} does not match its example {_quote(example)}"
            elif lacking := needed - captures[pastes[example].path].keys():
                yield f"signature {number} does not capture {{{min(lacking)}}} from {_quote(example)}"
        for near_miss in signature.near_misses:
            if pastes[near_miss].path in captures:
                yield f"signature {number} matches its near miss {_quote(near_miss)}"


def _paste(number: int, text: str) -> Member:
    content = text.encode()
    return Member(f"text/{number}", len(content), lambda: iter([content]))


def _quote(text: str) -> str:
    return repr(shorten(text.strip(), 100))
