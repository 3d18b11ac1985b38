"""Find environment variables in text. Their values are masked unless they are known to be harmless."""

from collections.abc import Iterable, Iterator

from raydoctor.redact import names, value_checks
from raydoctor.redact.spans import ENVIRONMENT, NAMED, Span, compiled
from raydoctor.redact.text import syntax
from raydoctor.redact.text.search import Finder, line_start, literals
from raydoctor.redact.text.syntax import GAP, QUOTE, Value

_HEADING = r"(?:env_vars|envVars|[Ee]nv(?:ironment)? var(?:iable)?s|[Ee]nvironment|environ|\benv)"
_MAPPING_ANCHORS = (
    *literals("""env_vars|envVars|"env"|"env\\|'env'| env:|\nenv:|env={|environ(|environ"|environ\\"""),
    *literals("""nvironment"|nvironment'|nvironment\\|nvironment:|nvironment="""),
    *literals("environ:|nv vars:|nvironment variables:"),
)
_MAPPING = rf"{_HEADING}({QUOTE})?(?: ?[:=] ?|\()\{{"
_YAML_BLOCK = rf"( *)(?:- )?({_HEADING}):[ \t]*\r?\n"
_NAME_AND_VALUE = (
    rf"(?:name|\bkey)({QUOTE})?: ?(?:{QUOTE})?([\w.-]{{1,200}})(?:{QUOTE})?,?({GAP})"
    rf"(?:{QUOTE})?value(?:{QUOTE})?: ?"
)
# Hadoop's settings, and those of NuGet and Spring.
_XML_PAIR = (
    rf"<name>([\w.-]{{1,200}})</name>{GAP}<value>([^<\n]*)"
    rf"""| (?:key|name)={QUOTE}([\w.-]{{1,200}}){QUOTE} value={QUOTE}([^"'\\\n]*)"""
)
# From the start of an entry, so that one entry's value is never paired with the next one's name.
_VALUE_FIRST = rf"(?m)\{{{QUOTE}value{QUOTE}: ?|^( *- )value: ?"
_THEN_NAME = rf",?{GAP}(?:{QUOTE})?name(?:{QUOTE})?: ?(?:{QUOTE})?([\w.-]{{1,200}})"
_SHELL = rf"(?:export |%env |-e |--env[ =])(?:{QUOTE})?([A-Z_][A-Z0-9_]{{0,200}})="
_GENERATED = (
    rf"(?:(?<![\w-])|(?<=\\[nrt])|(?<=\dm))([A-Z][A-Z0-9_]{{2,200}})(?:=|{QUOTE}\] ?= ?)(?:{QUOTE})?"
    r"([\w+/=-]{16,})(?![\w+/=:-]|\.\w)"
)
# `RAY_JOB_HEADERS`, in which a proxy's credential can have any name.
_HEADERS = rf"_HEADERS(?:{QUOTE})?\]? ?[:=] ?(?:{QUOTE})?\{{"
# How Go, and so Kubernetes and its operators, prints a container's variable.
_GO_VARIABLE = rf"\{{Name: ?(?:{QUOTE})?([\w.-]{{1,200}})(?:{QUOTE})?[, ] ?Value: ?"
# How kubectl describes a value that comes from elsewhere.
_REFERENCE = r"<set to the key |\(v1:"


def is_variable_name(name: str) -> bool:
    return compiled(r"[A-Z_][A-Z0-9_]+").fullmatch(name) is not None


def _hidden(text: str, variables: Iterable[tuple[str, Value]], in_json: bool = False) -> Iterator[Span]:
    for name, value in variables:
        content = text[value.start : value.end]
        is_keyword = in_json and not value.quoted and value_checks.is_placeholder(content)
        if names.hides_variable(name, content) and not is_keyword and not compiled(_REFERENCE).match(content):
            yield syntax.span_of(text, value, ENVIRONMENT, name, in_json)


def _under(heading: str, items: Iterable[tuple[str, Value]]) -> Iterator[tuple[str, Value]]:
    """Keep the items that are variables. RLlib's settings and bug reports also have an "environment"."""
    is_certain = heading.startswith(("env_vars", "envVars", "environ("))
    return (item for item in items if is_certain or is_variable_name(item[0]))


def _in_mappings(text: str, start: int, end: int) -> Iterator[Span]:
    for heading in compiled(_MAPPING).finditer(text, start, end):
        items = _under(heading[0], syntax.mapping_items(text, heading.end()))
        yield from _hidden(text, items, in_json=bool(heading[1]))
    if block := compiled(_YAML_BLOCK).match(text, start):
        yield from _hidden(text, _under(block[2], syntax.yaml_items(text, block.end(), len(block[1]))))


def _hidden_entry(text: str, name: str, value: Value) -> Iterator[Span]:
    """Mask a variable or a secret. Headers, labels and ports have the same form, and are kept."""
    if is_variable_name(name) or names.is_secret(name, text[value.start : value.end]):
        yield from _hidden(text, [(name, value)])


def _in_name_value_pairs(text: str, start: int, end: int) -> Iterator[Span]:
    """Find Kubernetes' `name` and `value` entries. The name may be on the line before."""
    for pair in compiled(_NAME_AND_VALUE).finditer(text, line_start(text, max(start - 1, 0)), end):
        if pair.end() < start:
            continue
        if "\n" in pair[3] and not pair[1]:
            value = syntax.yaml_value(text, pair.end(), len(pair[3].rpartition("\n")[2]))
        elif not (value := syntax.read_value(text, pair.end(), pair.end() + 2**16)).quoted and pair[1]:
            continue
        yield from _hidden_entry(text, pair[2], value)


def _in_value_name_pairs(text: str, start: int, end: int) -> Iterator[Span]:
    """Find Kubernetes' entries in which `value` comes before `name`."""
    for entry in compiled(_VALUE_FIRST).finditer(text, start, end):
        if entry[1]:
            value = syntax.yaml_value(text, entry.end(), len(entry[1]))
        elif not (value := syntax.read_value(text, entry.end(), entry.end() + 2**16)).quoted:
            continue
        if name := compiled(_THEN_NAME).match(text, value.after):
            yield from _hidden_entry(text, name[1], value)


def _in_xml(text: str, start: int, end: int) -> Iterator[Span]:
    for pair in compiled(_XML_PAIR).finditer(text, line_start(text, max(start - 1, 0)), end):
        name, group = pair[1] or pair[3], 2 if pair[1] else 4
        if names.is_secret(name, pair[group]):
            yield Span(*pair.span(group), NAMED, name)


def _in_go_structs(text: str, start: int, end: int) -> Iterator[Span]:
    for pair in compiled(_GO_VARIABLE).finditer(text, start, end):
        after = compiled(r"[, ]ValueFrom:").search(text, pair.end(), min(end, pair.end() + 2**16))
        value = syntax.read_value(text, pair.end(), end)
        if after and not value.quoted:
            value = Value(pair.end(), after.start(), after.start())
        if is_variable_name(pair[1]):
            yield from _hidden(text, [(pair[1], value)])


def _in_headers(text: str, start: int, end: int) -> Iterator[Span]:
    for heading in compiled(_HEADERS).finditer(text, start, end):
        yield from _hidden(
            text, (item for item in syntax.mapping_items(text, heading.end()) if item[1].quoted)
        )


def _in_commands(text: str, start: int, end: int) -> Iterator[Span]:
    while assignment := compiled(_SHELL).search(text, start, end):
        value = syntax.read_value(text, assignment.end())
        start = max(value.end, assignment.end())
        if syntax.is_closing_quote(text, value):
            start = assignment.end()
        elif not _is_plain_setting(assignment[1], text[value.start : value.end]):
            yield from _hidden(text, [(assignment[1], value)])


def _is_plain_setting(name: str, value: str) -> bool:
    """Return True for what a launch script sets and a diagnosis needs, such as `HEAD_NODE=gpu-07`."""
    if value_checks.is_placeholder(value):
        return True
    if names.is_secret(name, value) or value_checks.looks_random(value):
        return False
    return (
        names.is_descriptive(name)
        or value_checks.is_path(value)
        or bool(compiled(r"\d{1,3}|(?!\d)\w{1,5}|[A-Za-z]{1,7}|\$[({A-Za-z].*").fullmatch(value))
    )


def _in_any_assignment(text: str, start: int, end: int) -> Iterator[Span]:
    """Find `NAME=value` anywhere else. It may not be a variable, so mask only a generated value."""
    for match in compiled(_GENERATED).finditer(text, start, end):
        name, value = match.groups()
        if (
            not names.is_label(name)
            and value_checks.looks_random(value)
            and not value_checks.is_ordinary(value)
        ):
            yield Span(*match.span(2), ENVIRONMENT, name)


def _one_line(line: str) -> int:
    return 1


FINDERS = (
    Finder(_MAPPING_ANCHORS, _in_mappings, _one_line),
    Finder(literals(""" value:|"value"|"value\\|'value'"""), _in_name_value_pairs, _one_line),
    Finder(literals("""- value:|{"value"|"value\\|{'value'"""), _in_value_name_pairs, _one_line),
    Finder(literals('<value>|" value='), _in_xml, _one_line),
    Finder(literals("{Name:"), _in_go_structs),
    Finder(literals("_HEADERS"), _in_headers, _one_line),
    Finder(literals("export |%env |-e |--env"), _in_commands),
    # Allowing a digit at the name's end would slow the whole scan by a third.
    Finder((r"[A-Z][A-Z]=[^ \n]{16}", *literals("environ[")), _in_any_assignment),
)
