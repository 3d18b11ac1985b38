"""Search text as a reader sees it, without what terminals, CSV, Markdown and JSON encoders put inside it.

redis:ESC[35m//ESC[0m:abc123@db           redis://:abc123@db
"{""password"": ""abc123""}"       ->     "{"password": "abc123"}"
**password**: abc123                      password: abc123
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from raydoctor import colour_codes
from raydoctor.multisearch import Scanner
from raydoctor.redact.spans import Span, compiled
from raydoctor.redact.text.excerpt import Excerpt

_COLOUR = re.compile(colour_codes.INTACT.encode())


class _Form(NamedTuple):
    # Hyperscan regexes, one of which occurs in text that has this formatting.
    anchors: tuple[str, ...]
    pattern: str
    replacement: str = ""


_FORMS = (
    _Form((r"[\[;]0?0m", r"\[39m", r"1[bB]\[", r"033\[", r"\^\[\["), colour_codes.DAMAGED),
    # CSV doubles each quote.
    _Form(('"":', r'[:=] ?""\w'), '"(?="(?:"")*(?!"))'),
    _Form((r"\*\*:", r":\*\*"), r"(?<=[\w:])\*\*(?!\*)"),
    # Gson escapes the equals sign.
    _Form(("u003[dD]",), r"\\{1,8}u003[dD]", "="),
    _Form(("：", "u[fF][fF]1[aA]"), r"：|\\{1,8}u(?i:ff1a)", ":"),
)
_FORM_OF_ANCHOR = [form for form in _FORMS for _ in form.anchors]


@cache
def _scanner() -> Scanner:
    return Scanner([anchor.encode() for form in _FORMS for anchor in form.anchors], first_only=True)


def without_colour(data: bytes) -> bytes:
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def forms_in(data: bytes) -> set[_Form]:
    """Return the kinds of formatting that the text may have, other than intact colour codes."""
    return {_FORM_OF_ANCHOR[index] for _, index in _scanner().scan(data)}


def unformatted_spans(find: Callable[[bytes], Iterable[Span]], data: bytes) -> Iterator[Span]:
    """Yield what `find` finds without the formatting, as spans of `data`."""
    colourless = without_colour(data)
    spans = list(find(colourless))
    forms = forms_in(colourless)
    if not spans and not forms:
        return
    view = Excerpt(data.decode("latin-1"), [(0, len(data))]).replace(compiled(colour_codes.INTACT))
    yield from _located(view, spans)
    # What looks like formatting may be part of a secret, so the text is searched both with and without it.
    guessed = view
    for form in _FORMS:
        if form in forms:
            guessed = guessed.replace(compiled(form.pattern.encode().decode("latin-1")), form.replacement)
            # Removing one kind of formatting can reveal another.
            forms = forms_in(guessed.text.encode("latin-1"))
    if guessed is not view:
        yield from _located(guessed, find(guessed.text.encode("latin-1")))


def _located(view: Excerpt, spans: Iterable[Span]) -> Iterator[Span]:
    for span in spans:
        if ranges := list(view.locate(span.start, span.end)):
            yield span._replace(start=ranges[0][0], end=ranges[-1][1])
