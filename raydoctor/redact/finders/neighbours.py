"""Secrets that have no name beside them, and are given away by what stands near.

ldap.Auth("etl", "Summer2024")        user   password          (Pdb) p self.password
                                      etl    Summer2024        'Summer2024'
"""

from collections.abc import Iterator
from itertools import islice

from raydoctor.redact import names, value_checks
from raydoctor.redact.names import Secrecy
from raydoctor.redact.spans import NAMED, Span, compiled
from raydoctor.redact.text.search import Finder, line_end, literals

# Words of lines that hold passwords; calls that take one; and ways to give one to a command.
_WORDS = "passw|passphrase|pwd=|pwd:|pgpass|netrc|secret|credential|creds|login|authenticat|decrypt"
_CALLS = "Auth(|auth(|auth=|Client(|connect(|Connection(|bind(|bind_s(|Driver(|driver(|AUTH |send "
_COMMANDS = " -p | -P | -w | -a | -k | -u | -U |--user|net use |Pass:|storepass|keypass|echo |printf |<<< "
_ACCOUNTS = "FTP(|FTP_TLS(|add_user|adduser|create_user|useradd|'AUTH'"
_CUES = f"{_WORDS}|{_CALLS}|{_COMMANDS}|{_ACCOUNTS}".lower().split("|")
_ESCAPE = r"\\+(?:[nrt]|u\w{4})|&\w{2,4};|%[23][\dA-F]|\.{2,}|(?<= )-[pP]|://\S*"
_WORD = r"""[^\s"'`\\,;:=()\[\]{}<>|/\x00-\x1f\x80-\xff]{8,}"""
_NAME_BEFORE = r"""([\w.-]{1,60}|@)[\\"' :=]*\Z"""
# A shell's, a debugger's or a notebook's prompt, and a command that asks for a secret.
_PROMPT = r"[$#%>+] |\(Pdb\+*\) |In \[\d+\]: "
_SECRET = r"(?i)passw|secret|credential|token(?![a-z])|(?:api|access)[_-]?key|_pass\b|_pwd?\b"
_PROMPTS = ">>> |db) |db++|db> |In [|$ cat |+ cat |# cat |printenv "
_ANSWER = r"""(?:Out ?\[\d+\]: |\+* ?)b?["']?([^\s"']+)["']?\r?"""
_CELL_GAP = r" *[|\t] *| {2,}|,(?! )"
_RULE = r"[\s|+:=\x80-\xff-]*"
_MOST_ROWS = 100


def _find(text: str, start: int, end: int) -> Iterator[Span]:
    line = text[start:end]
    lowered = line.lower()
    if any(cue in lowered for cue in _CUES):
        yield from _password_like_words(text, start, end)
    if _asks_for_a_secret(line):
        yield from _answers(text, end)
    yield from _columns(text, start, end)


def _asks_for_a_secret(line: str) -> bool:
    prompt = compiled(_PROMPT).search(line, 0, 300)
    return bool(prompt and compiled(_SECRET).search(line, prompt.end(), prompt.end() + 300))


def _password_like_words(text: str, start: int, end: int) -> Iterator[Span]:
    line = compiled(_ESCAPE).sub(lambda escape: " " * len(escape[0]), text[start:end])
    for word in compiled(_WORD).finditer(line):
        value, before = word[0].rstrip("."), line[max(0, word.start() - 70) : word.start()]
        is_in_a_path = before.endswith("/") or line.startswith(("(", "/", "="), word.end())
        if is_in_a_path or "raysubmit_" in value or not value_checks.is_password_like(value):
            continue
        name = compiled(_NAME_BEFORE).search(before)
        if not (name and (name[1] == "@" or (names.is_label(name[1]) and before[-1] != ":"))):
            yield Span(start + word.start(), start + word.start() + len(value), NAMED)


def _lines_below(text: str, end: int) -> Iterator[tuple[int, int]]:
    while end < len(text):
        start, end = end + 1, line_end(text, end + 1)
        if not compiled(_RULE).fullmatch(text, start, end):
            yield start, end


def _answers(text: str, end: int) -> Iterator[Span]:
    for line in islice(_lines_below(text, end), 1):
        answer = compiled(_ANSWER).fullmatch(text, *line)
        if answer and value_checks.is_mixed(answer[1]) and not value_checks.is_setting(answer[1]):
            yield Span(*answer.span(1), NAMED)


def _cells(text: str, start: int, end: int) -> list[tuple[int, int]]:
    gaps = [edge for gap in compiled(_CELL_GAP).finditer(text, start, end) for edge in gap.span()]
    edges = [start, *gaps, end - text.endswith("\r", start, end)]
    return [(first, last) for first, last in zip(edges[::2], edges[1::2], strict=True) if first < last]


def _columns(text: str, start: int, end: int) -> Iterator[Span]:
    """Find the cells under a secret's name. Count them from the right, since an index has no heading."""
    if end - start > 1000 or text.find("=", start, end) >= 0:
        return
    headings = [text[first:last].strip().replace(" ", "_") for first, last in _cells(text, start, end)]
    if len(headings) < 2 or not all(
        compiled(r"[A-Za-z_]{1,30}").fullmatch(each) and not value_checks.is_placeholder(each)
        for each in headings
    ):
        return
    secret = [each for each in headings if names.secrecy(each) is not Secrecy.NONE]
    for row in islice(_lines_below(text, end), _MOST_ROWS if secret else 0):
        # The next table has its own turn.
        if any(text.find(each, *row) >= 0 for each in secret):
            return
        if not 0 <= len(cells := _cells(text, *row)) - len(headings) <= 1:
            return
        for name, (first, last) in zip(headings, cells[-len(headings) :], strict=True):
            value = text[first:last]
            # A table of settings has their names in its first column.
            is_name = name == headings[0] and value_checks.is_setting(value)
            if names.is_secret(name, value) and not is_name:
                yield Span(first, last, NAMED, name)


def _context(line: str) -> int:
    is_heading = len(line) < 1000 and compiled(r"(?:[|\t,]| {2}|\x82) *[A-Za-z_ ]+[\s|\x80-\xff]*$").search(
        line
    )
    return _MOST_ROWS if is_heading else 2 * _asks_for_a_secret(line)


_ANCHORS = (
    *literals(f"{_WORDS}|api_key|apikey|api key", ignore_case=True),
    *literals(f"{_CALLS}|{_COMMANDS}|{_ACCOUNTS}|{_PROMPTS}"),
)
FINDER = Finder(_ANCHORS, _find, _context)
