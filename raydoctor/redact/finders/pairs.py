"""Find secrets by their name: `--redis-password x`, `API_KEY=x`, and JSON, YAML and Python pairs."""

import re
import string
from collections.abc import Iterator

from raydoctor.redact import names, value_checks
from raydoctor.redact.finders import next_lines
from raydoctor.redact.names import Secrecy
from raydoctor.redact.spans import NAMED, Span, compiled
from raydoctor.redact.text import syntax
from raydoctor.redact.text.search import Finder, literals
from raydoctor.redact.text.syntax import GAP, QUOTE, SPELLED_QUOTE, Value

# Every name that `names.secrecy` knows holds one of these. Healthy logs are full of the common ones.
_RARE_STEMS = "passw|pass.word|phrase|requirepass|masterauth|secret|cred|authorization|cookie|conn[a-z]*.?str"
_COMMON_STEMS = rf"token|key|pass|auth|pwd|_pw|jwt|_pat|dsn|bearer|(?<![a-z])(?:[as]k|pw)\b|{names.SERVICES}"
_RARE_WORDS = (
    "passw|pass_w|phrase|requirepass|masterauth|secret|credential|creds|cookie|authorization"
    "|connection_string|connectionstring|connection-string|conn_str"
    "|api_key|api-key|apikey|api key|access_key|access.key|accesskey|access key|private_key|key-data"
    "|access token|auth token|license key"
    "|auth_token|access_token|api_token|hf_token|token_value|token_str|token%3d|key%3d"
    "|token>|token-0>|key>|?key=|&key="
)
_FLAGS = """--token|-token |-token"|-token'|-token\\|--key|-key |-key"|-key'|-key\\|--pwd|--pass|--auth"""
_SIGN = r"""[\\"'\]]* *[:=][ \\"'\[]*"""
_ANCHORS = (
    *literals(_RARE_WORDS, ignore_case=True),
    *literals(_FLAGS),
    r"""--[\w.-]+[_.-](token|keys?|pass|pwd?|auth|pat|dsn)[\s"'\\]""",
    *literals("TOKEN|KEY|PASS|AUTH|_PW|PWD|JWT|_PAT|DSN"),
    # The common stems count only before a value that could be a secret: not `token=12` or `key=value`.
    rf"(?i)(token|[\w-]key|_pass|auth|pwd|[^a-z]pw|jwt|_pat|dsn){_SIGN}([^\d \n][^ \n]|\d\w)[^ \n]{{4}}",
    rf"([Kk]ey|pass){_SIGN}[^ \n]*([A-Z]|[g-z]\d)",
    rf"(?i)(keys?|tokens|bearer|[^a-z][as]k){_SIGN}[\w-]{{20}}",
    rf"""(?i)({names.SERVICES})[\\"',:= ]+[\w-]{{20}}""",
    # A table of settings, or a sentence.
    r"(?i)[ _/-](key|token)[ .|\xe2\x94\x82>-]+[\w+/-]{16}",
    # The value is on the next line.
    r"""(?i)(token|key)s?["']?( =|:| is:)[ |>-]*[\r\n\xe2\\]""",
    r"""(?i)token( is)? [\\"']*[\w+/-]{16}""",
    r"""(?i)token [a-z ]+:? [\\"']*[\w+/-]{20}""",
)

_ASSIGNS = r"=>|:=|=(?!=)|:(?!:)|%3[ad]|>(?=[^<\s]{1,400}</)"
_ANNOTATION = r": (?:optional\[\w{1,20}\]|(?:secret)?str(?: \| none)?) ="
# Tune, Megatron and others print their settings as tables. The three bytes are a box's upright in UTF-8.
_COLUMN_GAP = r" {1,200}(?:(?:\||\xe2\x94\x82|\\{1,8}u2502|\.{3,200}|->) {1,200})?|\.{4,200} ?"
_STEM = rf"(?:{_RARE_STEMS}|{_COMMON_STEMS})[\w-]{{0,40}}"
_WHOLE_VALUE = r"""["']?[ :=]+(?!is\b)(?:b?'[^']*'|b?"[^"]*"|\w(?!['"])|\[masked\])"""
_YAML_SCALAR = r": (?!(?:None|null)\b)"
_PAIR = (
    rf"(?P<tail>{_STEM})"
    rf"(?P<quote>{QUOTE}|{SPELLED_QUOTE})?\]?"
    rf"(?:(?P<sign>[ \t]{{0,40}}(?:{_ANNOTATION}|{_ASSIGNS})[ \t]{{0,40}})"
    rf"|(?P<comma>,{GAP}(?:default=)?(?=b?{QUOTE}))"
    rf"|(?P<space> (?:is:?|provided:) |{_COLUMN_GAP}|\t))"
)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SCHEME = r"(?i)(?:bearer|basic|token|digest|negotiate|apikey|aws4-hmac-sha256) +"
_SOURCE_CODE = (
    r"(?:self|args|os|cls|config|settings|ray_constants|ray_params)\.[\w.(\[]+"
    r"|[a-z_.]+[(\[][a-z_]*|(?:[A-Z][a-z]+)+\([a-z_]+="
)
_COMMON_WORDS = (
    r"(?i)a|an|the|not|is|for|to|or|and|must|should|can(not)?|could|please|invalid|incorrect|wrong|failed"
    r"|unable|missing|error|expected|authentication|permission|connection"
)
# What follows `Cannot refresh token:` is the reason why.
_FAILURE = r"(?:[\w.]{0,80}(?:Error|Exception|Timeout|ConnectionPool)[:(\s]|[45]\d\d [A-Z][a-z])"
_SENTENCE = (
    r"(?i)\b(?:(?:api|access|secret|auth|license)[ _-]?(?:key|token)|password|secret|credential|token)s?"
    r"""(?:[ ,.(][\w ,.()'`-]{0,100}?\b(?P<word>\w{1,30})\)?)??:? [\\"'`(]*"""
    r"""(?P<value>[\w+/-]{20,300}=*)(?![\w:=/-]|\.\w)"""
)
# The rest of a string that rich or a terminal folded.
_FOLDED = (
    r"""((?:\r?\n +[^"'\n]*?){1,12}?)"""
    r"""(?:["'](?:\+\d+)?[,)\]}]*|\xe2\x80\xa6)[ \r]*(?:\n|$)"""
)
_DEFAULT_OF = r"""(?:getenv|environ\.(?:get|setdefault))\([\\"'\w]+, ?(?:default=)?[\\"']+\Z"""
# Judging a value takes only its beginning, which keeps a line of a million near misses linear.
_PREVIEW = 512


def _context(line: str) -> int:
    """Ask for other lines only if a value is missing or unfinished, or may be a YAML scalar."""
    for stem in compiled(_STEM).finditer(line.lower()):
        if (level := names.secrecy(_name(line, *stem.span()))) is not Secrecy.NONE:
            is_yaml = level is Secrecy.CERTAIN and compiled(_YAML_SCALAR).match(line, stem.end())
            if is_yaml or not compiled(_WHOLE_VALUE).match(line, stem.end()):
                return 1
    return 0


def _find(text: str, start: int, end: int) -> Iterator[Span]:
    yield from next_lines.find(text, start, end)
    yield from _in_sentences(text, start, end)
    line = text[start : end + _PREVIEW].lower()
    position = 0
    while (pair := compiled(_PAIR).search(line, position)) and start + pair.start() < end:
        position = pair.end("tail")
        name = _name(text, start + pair.start(), start + position)
        if names.secrecy(name) is not Secrecy.NONE:
            for span in _spans(text, start + position - len(name), name, pair, start + pair.end()):
                position = max(position, span.end - start)
                yield span


def _in_sentences(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield generated values that an error quotes, as in `API key is too short: abc123`."""
    for sentence in compiled(_SENTENCE).finditer(text, start, end):
        value = sentence["value"]
        # URL-safe base64 has `-` and `_` anywhere.
        is_key = value_checks.is_generated_token(value) or (
            not value.islower() and value_checks.is_random_run(compiled("[_-]").sub("", value))
        )
        if is_key and not names.is_label(sentence["word"] or ""):
            yield Span(*sentence.span("value"), NAMED)


def _name(text: str, stem: int, end: int) -> str:
    before = text[max(0, stem - 100) : stem]
    outside = before.rstrip(_NAME_CHARACTERS)
    name = before[len(outside) :] + text[stem:end]
    if outside.endswith("%") and compiled(r"[0-9A-F]{2}\w").match(name):
        return name[2:]
    if outside.endswith("\\") and name[0] in "nrt":
        return name[1:]
    if name.lower() == "key" and outside.lower().endswith(("api ", "access ", "secret ")):
        return "api_key"
    if name in ("token", "key") and outside.endswith(("?", "&")):
        return "access_token" if name == "token" else "query_key"
    return name


def _spans(text: str, name_start: int, name: str, pair: re.Match[str], position: int) -> Iterator[Span]:
    is_certain = names.secrecy(name) is Secrecy.CERTAIN
    brackets = "{[(" if is_certain else "["
    if pair["sign"] and compiled(rf"[{re.escape(brackets)}]{GAP}{QUOTE}").match(text, position):
        yield from _contents(text, name, position)
        return
    indent = _yaml_indent(text, name_start) if is_certain and pair["sign"] and not pair["quote"] else None
    if indent is not None and pair["sign"].startswith(": ") and not _is_header(name):
        value = syntax.yaml_value(text, position, indent)
        if names.is_secret(name, text[value.start : value.end].rstrip(",")) and text[position] not in "{<":
            yield Span(value.start, value.end, NAMED, name)
        return
    value = _value(text, name, position, position + _PREVIEW)
    content = text[value.start : value.end]
    if names.is_secret(name, content) and _is_assignment(text, name, pair, value):
        if value.end - position > _PREVIEW // 2:
            value = _value(text, name, position, len(text))
        yield syntax.span_of(text, value, NAMED, name, in_json=bool(pair["quote"]))
        if (name.startswith("-") and not pair["sign"]) or content.startswith("["):
            yield from _further_arguments(text, name, value.after)
    is_folded = value.quoted and pair["sign"] and (is_certain or value_checks.looks_random(content))
    if is_folded and (rest := compiled(_FOLDED).match(text, value.end)):
        yield Span(*rest.span(1), NAMED, name)


def _further_arguments(text: str, flag: str, position: int) -> Iterator[Span]:
    """Yield further values of a flag such as vLLM's `--api-key`, for as long as they look generated."""
    while gap := compiled(r",? +|,").match(text, position):
        value = syntax.read_value(text, gap.end(), gap.end() + _PREVIEW)
        if not value_checks.is_further_secret(text[value.start : value.end]):
            return
        yield Span(value.start, value.end, NAMED, flag)
        position = value.after


def _contents(text: str, name: str, position: int) -> Iterator[Span]:
    """Yield the strings in a list or a mapping, as in `api_key=['x', 'y']`."""
    if text[position] != "{" or not any(syntax.mapping_items(text, position + 1)):
        items = ((name, value) for value in syntax.list_items(text, position + 1))
    else:
        items = ((key, value) for key, value in syntax.mapping_items(text, position + 1) if value.quoted)
    for key, value in items:
        is_label = key != name and names.is_descriptive(key)
        if not is_label and names.is_secret(name, text[value.start : value.end]):
            yield Span(value.start, value.end, NAMED, name)


def _yaml_indent(text: str, name_start: int) -> int | None:
    """Return how far the name is indented, if it is the first thing on an indented line."""
    before = text[max(0, name_start - 80) : name_start]
    lead = compiled(r"(?:^|\n)( +(?:- )?)\Z").search(before)
    return len(lead[1]) if lead else None


def _is_header(name: str) -> bool:
    return name.lower().endswith(("authorization", "cookie"))


def _value(text: str, name: str, position: int, limit: int) -> Value:
    value = syntax.read_value(text, position, limit)
    if not _is_header(name):
        return value
    scheme = compiled(_SCHEME).match(text, value.start)
    start = scheme.end() if scheme else value.start
    if value.quoted:
        return value._replace(start=min(start, value.end))
    several = compiled(r"""[\w.-]+=[^\s"'\\]+(?:(?<=[;,]) [\w.-]+=[^\s"'\\]+)+""").match(text, start, limit)
    return Value(start, several.end(), several.end()) if several else syntax.read_value(text, start, limit)


def _is_assignment(text: str, name: str, pair: re.Match[str], value: Value) -> bool:
    """Return False if the name and the value are prose, source code or neighbours in a list."""
    content = text[value.start : value.end]
    is_flag = name.startswith("-")
    if not (pair["quote"] and pair["sign"]) and syntax.is_closing_quote(text, value):
        return False
    if pair["comma"]:
        if text.startswith(":", value.after):
            return False
        if is_flag:
            return not content.startswith("-")
        if compiled(_DEFAULT_OF).search(text, max(0, value.start - 200), value.start):
            return True
        is_clear = name.isupper() or names.secrecy(name) is Secrecy.CERTAIN
        return is_clear and (value_checks.looks_random(content) or _is_chosen_password(name, content))
    if pair["space"]:
        return _follows_a_space(name, content, value.quoted) and not pair["quote"]
    if value.quoted:
        return True
    if pair["quote"]:
        # After a quoted key, a bare bracket opens a structure, and a small number is a count.
        return content[0] not in "{[" and not compiled(r"-?\d{1,3}(\.\d+)?").fullmatch(content)
    if pair["sign"].strip().endswith("=") and ":=" not in pair["sign"]:
        # In `PASSWORD= command` the value is empty.
        is_next_word = is_flag or name.isupper() or "=" in content or content.isalpha()
        is_empty = pair["sign"].startswith("= ") and is_next_word and not value_checks.looks_random(content)
        return not is_empty and (is_flag or name.isupper() or not compiled(_SOURCE_CODE).fullmatch(content))
    return not _is_prose(text, name, value) and content[0] != "{"


def _follows_a_space(name: str, content: str, quoted: bool) -> bool:
    if name.startswith("-") or name in ("requirepass", "masterauth"):
        return quoted or not (content.startswith("--") or compiled(_COMMON_WORDS).fullmatch(content))
    is_one_token = compiled(r"[\w+/.-]+=*").fullmatch(content) is not None
    return _is_chosen_password(name, content) or (is_one_token and value_checks.looks_random(content))


def _is_chosen_password(name: str, content: str) -> bool:
    """Return True for a password such as `hunter2x`, and False for the next word of a sentence."""
    return (
        names.is_password(name)
        and value_checks.is_mixed(content)
        and compiled(r"[^=:]{6,}").fullmatch(content) is not None
    )


def _is_prose(text: str, name: str, value: Value) -> bool:
    """Return True for a sentence such as `Could not load credentials: file not found`."""
    if compiled(_FAILURE).match(text, value.start):
        return True
    if not compiled(r"[A-Za-z][a-z]*:? \\*\"?[A-Za-z]").match(text, value.start, value.end + 6):
        return False
    if names.is_password(name) or name.isupper():
        return compiled(_COMMON_WORDS).fullmatch(text, value.start, value.end) is not None
    return True


FINDER = Finder(_ANCHORS, _find, _context)
