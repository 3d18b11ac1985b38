"""Find where a value ends, in shell, JSON, YAML or Python text, at any depth of escaping."""

from collections.abc import Iterator
from typing import NamedTuple

from raydoctor.redact.spans import MASK, Span, compiled
from raydoctor.redact.text.search import line_end

QUOTE = r"""\\{0,15}["']"""
# A quote as HTML, a URL, a strict JSON encoder and a word processor (in UTF-8 or Windows-1252) write it.
SPELLED_QUOTE = r"&quot;|&#3[49];|&#x2[27];|%2[27]|\\{1,8}u002[27]|\xe2\x80[\x98\x99\x9c\x9d]|[\x91-\x94]"
# Inside a JSON string, line breaks are spelled out.
GAP = r"(?:\s|\\{1,8}[nrt]){0,200}"

# A quoted value inside a quoted command, as the autoscaler passes it to ssh.
_IN_SHELL_QUOTES = r"""('(?:\\*["']){3,30}(?<='))([^"'\\\n]{1,2000})\1"""
_OPENING = rf"(?:SecretStr\(|[bru])?({QUOTE})"
# A quote that follows `password: ` may be the end of the string that holds those words.
_REALLY_CLOSING = r"""[\s)]|[,:] ?(?:\\*["'{\[]|\d+[,}]|null|true|false|\r?\n|$)|[}\]]+(?:[,\s]|\\*"|$)|$"""
_BARE_END = (
    r"[\x00-\x20]|$|%26|</|\xef\xbc[\x8c\x89\x9b]|\xe3\x80[\x81\x82]"
    r"""|\\+(?:[nrt"']|u00[012]|x1b|\s|$)"""  # an escaped space or quote
    r"""|["'`](?:(?!\w)|(?<=[(\[=].))"""  # a quote, unless it is inside a word
    r"|[,;&](?:amp;)?[\w.-]{1,40}="  # the next pair
)
_KEY = rf"{GAP},?{GAP}(?:{QUOTE})?([\w.%()/-]{{1,200}})({QUOTE})?[ \t]*:{GAP}"
_BARE_ITEM = r"""(?![bru]?[\\"'])(?:\[masked\]|[^\s,{}()\[\]"'\\])+(?![^\s,}"\\])"""
_UP_TO_NEXT_KEY = rf"[^{{}}\n]{{1,200}}?(?=, ?{QUOTE}\w+{QUOTE}:)"
_YAML_ENTRY = r"""([ \t]*)(?:- )?["']?([\w.-]{1,200})["']?:(?:[ \t]+|(?=\r?\n))"""


class Value(NamedTuple):
    """`start` and `end` leave out any quotes; `after` is past them."""

    start: int
    end: int
    after: int
    quoted: bool = False


def read_value(text: str, position: int, limit: int | None = None) -> Value:
    """Return the quoted or bare value that begins here. It is empty if there is none."""
    limit = len(text) if limit is None else limit
    if nested := compiled(_IN_SHELL_QUOTES).match(text, position):
        return Value(*nested.span(2), nested.end(), quoted=True)
    if opening := compiled(_OPENING).match(text, position):
        return _quoted(text, opening.end(), opening[1], limit)
    if spelled := compiled(
        rf"({SPELLED_QUOTE})([^\n]{{0,500}}?)(?:\1|\xe2\x80[\x99\x9d]|(?<![\x80-\xff])[\x92\x94])"
    ).match(text, position):
        return Value(*spelled.span(2), spelled.end(), quoted=True)
    # Passing over plain characters first is many times quicker on a value of megabytes.
    plain = compiled(r"[\w+/=\[\]-]+").match(text, position, limit)
    stop = compiled(_BARE_END).search(text, plain.end() if plain else position, limit)
    value = text[position : stop.start() if stop else position]
    trimmed = value.rstrip(",;)]}")
    end = position + len(trimmed) + (trimmed.endswith(MASK[:-1]) and trimmed != value)
    return Value(position, end, end)


def is_closing_quote(text: str, value: Value) -> bool:
    return value.quoted and compiled(_REALLY_CLOSING).match(text, value.start) is not None


def _quoted(text: str, start: int, quote: str, limit: int) -> Value:
    depth = len(quote) - 1
    for stop in compiled(rf"[{quote[-1]}\r\n]").finditer(text, start, limit):
        end = stop.start()
        if stop[0] != quote[-1]:
            return _unterminated(text, start, end)
        before = text[max(start, end - 64) : end]
        backslashes = len(before) - len(before.rstrip("\\"))
        # Each level of escaping doubles the backslashes that belong to the value.
        if backslashes % (2 * depth + 2) == depth:
            return Value(start, end - depth, end + 1, quoted=True)
        if backslashes < depth:
            return Value(start, end - backslashes, end - backslashes, quoted=True)
    return _unterminated(text, start, min(limit, len(text)))


def _unterminated(text: str, start: int, end: int) -> Value:
    """End a value that has no closing quote with its line, or with the JSON string that holds it."""
    # rich ends a string that does not fit with an ellipsis.
    if cut := compiled(r"\xe2\x80\xa6 *$").search(text, start, end):
        return Value(start, cut.start(), cut.end(), quoted=True)
    outer = compiled(r'(?<!\\)"[,}\]]').search(text, start, end)
    end = outer.start() if outer else end
    return Value(start, end, end, quoted=True)


def mapping_items(text: str, position: int) -> Iterator[tuple[str, Value]]:
    """Yield the keys and plain values that follow a `{`. Lists and expressions are skipped."""
    while key := compiled(_KEY).match(text, position):
        position = key.end()
        if bare := compiled(_BARE_ITEM).match(text, position):
            value = Value(position, bare.end(), bare.end())
        else:
            value = read_value(text, position, position + 2**20)
        if bare or value.quoted:
            yield key[1], value
            position = value.after
        elif other := compiled(_UP_TO_NEXT_KEY).match(text, position):
            position = other.end()
        else:
            return


def list_items(text: str, position: int) -> Iterator[Value]:
    """Yield the quoted strings that follow a `[`."""
    while gap := compiled(rf"{GAP},?{GAP}(?={QUOTE})").match(text, position):
        value = read_value(text, gap.end())
        if is_closing_quote(text, value):
            return
        yield value
        position = value.after


def yaml_value(text: str, position: int, indent: int) -> Value:
    """Return the scalar that begins here, with any following lines that are indented more than its key."""
    if (value := read_value(text, position)).quoted and value.after > value.end:
        return value
    end = line_end(text, position)
    if compiled(r"[|>][-+]?\r?\n").match(text, position):
        position = end + 1
    if more := compiled(rf"(?:\n {{{min(indent, 80) + 1}}}[^\n]*)+").match(text, end):
        end = more.end()
    end -= text.endswith("\r", 0, end)
    return Value(position, max(position, end), end)


def yaml_items(text: str, position: int, indent: int) -> Iterator[tuple[str, Value]]:
    """Yield the entries from here on that are indented by more than `indent`."""
    while (entry := compiled(_YAML_ENTRY).match(text, position)) and len(entry[1]) > indent:
        value = yaml_value(text, entry.end(), len(entry[1]))
        yield entry[2], value
        position = line_end(text, value.after) + 1


def span_of(text: str, value: Value, kind: str, name: str, in_json: bool = False) -> Span:
    """Return the span of a value. In JSON, a bare number is replaced by 0."""
    is_number = in_json and not value.quoted and compiled(r"-?[\d.]+").fullmatch(text, value.start, value.end)
    return Span(value.start, value.end, kind, name, "0" if is_number else None)
