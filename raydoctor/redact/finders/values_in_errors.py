"""Secrets in error displays that print a variable's value away from its name.

loguru:     client = connect(host, password)
                             │     └ 'abc123'

pydantic:   openai_api_key
              String should match pattern '^sk-' [type=string_pattern_mismatch, input_value='abc123', ...

OmegaConf:  Value 'abc123' of type 'str' could not be converted to Integer
                full_key: judge.api_key
"""

from collections.abc import Iterator

from raydoctor.redact import names, value_checks
from raydoctor.redact.spans import NAMED, Span, compiled
from raydoctor.redact.text import syntax
from raydoctor.redact.text.search import Finder, line_start, literals

# loguru's corner in UTF-8, and what it prints where the output is ASCII.
_POINTER = r"[ |]*(\xe2\x94\x94|->) (?=\S)"
_CUT_INPUT = r"""\.\.\.(?:\w*["']?:? ?["'])?([^\s"']{8,})["'][}\]]*, input_type="""
_MAX_VARIABLES = 20


def _lines_above(text: str, start: int) -> Iterator[str]:
    for _ in range(_MAX_VARIABLES):
        if start > 0:
            start, end = line_start(text, start - 1), start - 1
            yield text[start:end].encode("latin-1").decode(errors="replace")


def _in_loguru(text: str, start: int, end: int) -> Iterator[Span]:
    if not (pointer := compiled(_POINTER).match(text, start, end)):
        return
    column = pointer.start(1) - start
    source = next((line for line in _lines_above(text, start) if line[column : column + 1].strip(" |")), "")
    variable = compiled(r"\w*").findall(source[column:])[0]
    # In `connect(password=p)` and `password = p`, only the receiver has a telling name.
    receivers = compiled(r"""([\w-]{1,80})["']?\]? ?[=:] ?(?:f?["'][\w ]*\{)?[\w.]*$""").findall(
        source[:column][-200:]
    )
    for name in (variable, *receivers):
        yield from _strings(text, pointer.end(), name)


def _in_pydantic(text: str, start: int, end: int) -> Iterator[Span]:
    field = next((line.strip() for line in _lines_above(text, start) if not line.startswith(" ")), "")
    # The path may end with a list's index, or with the member of a union that was tried.
    name = compiled(r"(?:\.(?:\d+|str|int|bytes|list\[\w+\]))+$").sub("", field)
    for found in compiled(r"input_value=").finditer(text, start, end):
        yield from _strings(text, found.end(), name)
        if (number := compiled(r"\d+").match(text, found.end())) and names.is_secret(name, number[0]):
            yield Span(*number.span(), NAMED, name)
    # pydantic cuts the middle out of a long input, which can leave the end of a secret without its name.
    for tail in compiled(_CUT_INPUT).finditer(text, start, end):
        if value_checks.is_mixed(tail[1]):
            yield Span(*tail.span(1), NAMED)


def _in_omegaconf(text: str, start: int, end: int) -> Iterator[Span]:
    if key := compiled(r"\s*full_key: ([\w.-]+)").match(text, start, end):
        for value in compiled(r"[Vv]alue (?=')").finditer(text, line_start(text, max(0, start - 1)), start):
            yield from _strings(text, value.end(), key[1])


def _strings(text: str, position: int, name: str) -> Iterator[Span]:
    is_list = text.startswith(("[", "("), position)
    for value in syntax.list_items(text, position + 1) if is_list else [syntax.read_value(text, position)]:
        if value.quoted and names.is_secret(name, text[value.start : value.end]):
            yield Span(value.start, value.end, NAMED, name)


FINDERS = (
    Finder(
        (r"(\xe2\x94\x94|u2514|\\224) ['\x22b\[(\\]", r"  -> ['\x22]", r"\| -> '"),
        _in_loguru,
        lambda line: _MAX_VARIABLES,
    ),
    Finder(literals("full_key: "), _in_omegaconf, lambda line: 1),
    Finder(literals("input_value="), _in_pydantic, lambda line: 4),
)
