"""Secrets that are printed below their name.

api_keys:           password: >-        - --api-key         'x-api-key':
  - abc123            abc123            - abc123            'abc123'
"""

from collections.abc import Iterator

from raydoctor.redact import names, value_checks
from raydoctor.redact.names import Secrecy
from raydoctor.redact.spans import NAMED, Span, compiled
from raydoctor.redact.text import syntax
from raydoctor.redact.text.search import Finder, line_end, literals

_NAME_AT_THE_END = (
    r"""(?<![\w.-])(?P<name>(?i:(?:api|access|secret) (?:key|token))|(?=([\w.-]{1,200}))\2)["']?"""
    r"(?P<sign> ?[:=]| is:?)?(?: *(?:(?P<block>[|>][-+\d]{0,2})|\())?[ \t\r]*$"
)
_LEAD = r"""([ \t]*(?:- +)?)["']?"""
_ENTRY = r"""[ \t]*(?:- +)?(?:["']?(?P<key>[\w./-]{1,200})["']?:(?:[ \t]+|(?=\r?$)))?"""
_LINE_ENDS = r"[,)\]}\s]*(?:#.*)?"
_LARGEST_SECRET = 2**14


def find(text: str, start: int, end: int) -> Iterator[Span]:
    heading = compiled(_NAME_AT_THE_END).search(text, max(start, end - 500), end)
    if (
        not heading
        or end >= len(text)
        or names.secrecy(name := heading["name"].replace(" ", "_")) is Secrecy.NONE
    ):
        return
    lead = compiled(_LEAD).fullmatch(text, start, heading.start())
    if heading["sign"] and lead and (lines := list(_indented(text, end, len(lead[1])))):
        if heading["block"] and names.secrecy(name) is Secrecy.CERTAIN:
            yield Span(lines[0][0], lines[-1][1], NAMED, name)
        else:
            for line in lines:
                yield from _value_on(text, *line, name)
    elif heading["sign"] or (lead and name.startswith("-")):
        # rich draws its guides on a line of their own.
        if blank := compiled(r"\n +\r?(?=\n)").match(text, end):
            end = blank.end()
        for span in _value_on(text, end + 1, line_end(text, end + 1), name, with_key=False):
            value = text[span.start : span.end]
            is_quoted = text[span.start - 1] in "\"'"
            # After a prompt such as `Password:`, the next line is not the answer.
            if value_checks.looks_random(value) or (
                lead and value[0] != "-" and (is_quoted or name[0] == "-")
            ):
                yield span


def _indented(text: str, end: int, indent: int) -> Iterator[tuple[int, int]]:
    """Yield the ranges of the lines that belong to a YAML key. A list may be as indented as its key."""
    child = compiled(rf"\n(?:[ \t]{{{min(indent, 200)}}}(?:[ \t]|- )|\r?(?=\n))")
    while child.match(text, end):
        start, end = end + 1, line_end(text, end + 1)
        if text[start:end].strip():
            yield start, end


def _value_on(text: str, start: int, end: int, name: str, with_key: bool = True) -> Iterator[Span]:
    """Yield the line's value if it is all that the line holds, apart from a dash or a key."""
    entry = compiled(_ENTRY).match(text, start, end)
    if entry is None or (entry["key"] and (not with_key or names.is_descriptive(entry["key"]))):
        return
    value = syntax.read_value(text, entry.end(), end)
    if compiled(_LINE_ENDS).fullmatch(text, value.after, end) and names.is_secret(
        name, text[value.start : value.end]
    ):
        yield Span(value.start, value.end, NAMED, name)


def _in_kubernetes_secrets(text: str, start: int, end: int) -> Iterator[Span]:
    """kubectl prints `kind` after `data`, and people write it before."""
    if not (kind := compiled(r"( *)kind: Secret\r?").fullmatch(text, start, end)):
        return
    indent = kind[1][:200]
    first, last = max(0, start - _LARGEST_SECRET), end + _LARGEST_SECRET
    for boundary in compiled(rf"(?m)^(?:---|{indent[2:]}- )").finditer(text, first, last):
        if boundary.start() > start:
            last = boundary.start()
            break
        first = boundary.start()
    for data in compiled(rf"(?m)^{indent}(?:data|stringData):[ \r]*\n").finditer(text, first, last):
        for key, value in syntax.yaml_items(text, data.end(), len(indent)):
            yield Span(value.start, value.end, NAMED, key)


KUBERNETES_SECRETS = Finder(literals("kind: Secret"), _in_kubernetes_secrets, lambda line: 100)
