"""Secrets that were recognised in one place, and are masked wherever else they appear."""

import base64
import json
import threading
from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

from raydoctor.redact import names, value_checks
from raydoctor.redact.spans import KNOWN, MASK, Span, compiled
from raydoctor.text.multisearch import Scanner

MIN_LENGTH = 10
_MIN_PASSWORD_LENGTH = 8
# Of generated values, and of others. Further ones are still masked by their name, format or look.
_MOST = 1000
# A token that `ps` or a log has shortened is known by this much of its beginning.
_HEAD_LENGTH = 20
_MAX_LITERAL_LENGTH = 200
_COMMON_WORDS = r"(?i)production|development|authentication|authorization|credentials|placeholder|kubernetes"


class KnownSecrets:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._variables: set[str] = set()
        # Secrets so short that they may be part of an id by chance. They are masked only as whole words.
        self._short: set[str] = set()
        self._public: set[str] = set()
        self._public_text = b""
        self._counts: Counter[bool] = Counter()
        self._lock = threading.Lock()
        self._matcher: _Matcher | None = None

    def __len__(self) -> int:
        return len(self._secrets) + len(self._variables) + len(self._short)

    def add_secret(self, value: str) -> None:
        self._add(self._secrets, value)

    def add_named(self, name: str, value: str) -> None:
        """Add a value that was recognised as a secret by its name or its format."""
        is_identifier = compiled(r"[a-z_.]+").fullmatch(value) and name.endswith(value.rpartition("_")[2])
        is_source_code = is_identifier and name.islower() and value.count("_") == 1 and name[0] != "-"
        # `POSTGRES_PASSWORD=postgres` is a default, and masking the word everywhere would give it away.
        is_word = value.lower() in name.lower() or compiled(_COMMON_WORDS).fullmatch(value)
        if not (is_source_code or is_word or value_checks.is_path(value)):
            is_chosen = value_checks.is_password_like(value) or (
                names.is_password(name) and value_checks.is_mixed(value)
            )
            shortest = _MIN_PASSWORD_LENGTH if is_chosen else MIN_LENGTH
            if len(value) < shortest and names.is_certain_code(name, value):
                self._add_with_parts(self._short, value, len(value))
            else:
                self._add_with_parts(self._secrets, value, shortest)

    def add_variable(self, name: str, value: str) -> None:
        """Add an environment variable's value, unless it is ordinary text or a label."""
        if names.is_secret(name, value):
            self.add_named(name, value)
        elif not (value_checks.is_ordinary(value) or value_checks.is_setting(value)) and not _is_label(
            name, value
        ):
            self._add_with_parts(self._variables, value)

    def add_public(self, value: str) -> None:
        """Keep a name that the diagnosis needs, such as a host's, even if a variable holds it."""
        with self._lock:
            if value not in self._public:
                self._public.add(value)
                self._matcher, self._public_text = None, b""

    def is_public(self, value: bytes) -> bool:
        with self._lock:
            self._public_text = self._public_text or "\n".join(self._public).encode(errors="replace")
            return value in self._public_text

    def spans(self, data: bytes) -> Iterator[Span]:
        with self._lock:
            if self._matcher is None:
                public = "\n".join(self._public)
                self._matcher = _Matcher(
                    self._secrets,
                    {value for value in self._variables if value not in public},
                    {value for value in self._short if value not in public} - self._secrets,
                )
            matcher = self._matcher
        return matcher.spans(data)

    def _add_with_parts(self, group: set[str], value: str, shortest: int = MIN_LENGTH) -> None:
        """Add the value and its generated parts. A program may print one line or one field of it."""
        parts = (
            compiled(r"[\w+/.~-]{16,}=*").findall(value) if compiled(r"""[\s"',;]""").search(value) else []
        )
        parts = [p for p in parts if value_checks.looks_random(p) and not value_checks.is_ordinary(p)]
        for part in (value.strip(), *parts):
            if len(part) >= shortest and MASK not in part and part not in group:
                is_generated = value_checks.looks_random(part)
                self._counts[is_generated] += 1
                if self._counts[is_generated] <= _MOST:
                    self._add(group, part)

    def _add(self, group: set[str], value: str) -> None:
        with self._lock:
            if value not in group:
                group.add(value)
                self._matcher = None


def _is_label(name: str, value: str) -> bool:
    """Return True for a name or an id, as in `POD_NAME=train-head-x7k2p` or `GIT_COMMIT=<hash>`."""
    if name.upper().endswith(("COMMIT", "SHA", "REVISION", "ACTOR_ID", "GROUP_ID", "JOB_ID")):
        return value_checks.is_hex(value) or not value_checks.looks_random(value)
    return names.is_descriptive(name) and not value_checks.looks_random(value)


class _Matcher:
    def __init__(self, secrets: set[str], variables: set[str], short: set[str]) -> None:
        self._short = {spelling.encode() for value in short for spelling in _spellings(value)}
        spellings = {spelling for value in secrets | variables | short for spelling in _spellings(value)}
        whole = {spelling.encode(errors="replace") for spelling in spellings}
        whole.update(form for value in secrets for form in _base64_forms(value))
        heads = {value[:_HEAD_LENGTH].encode() for value in secrets | variables if _is_long_token(value)}
        self._heads = heads
        self._literals = sorted(
            literal for literal in whole | heads if literal and literal not in MASK.encode()
        )
        self._scanner = Scanner([literal[:_MAX_LITERAL_LENGTH] for literal in self._literals], literal=True)

    def spans(self, data: bytes) -> Iterator[Span]:
        for end, index in self._scanner.scan(data):
            literal = self._literals[index]
            start = end - min(len(literal), _MAX_LITERAL_LENGTH)
            if literal in self._heads:
                rest = compiled(r"[\w+/-]*").match(data[end : end + 1000].decode("latin-1"))
                yield Span(start, end + (rest.end() if rest else 0), KNOWN)
            elif literal in self._short:
                if _stands_alone(data, start, end):
                    yield Span(start, end, KNOWN)
            elif data.startswith(literal, start) and not _is_inside_a_word(data, start, literal):
                yield Span(start, start + len(literal), KNOWN)


def _stands_alone(data: bytes, start: int, end: int) -> bool:
    """Return True unless a letter or a digit adjoins the range. One that ends `\\n` or `%20` does not."""
    before = data[max(0, start - 3) : start].decode("latin-1")
    is_joined = compiled(r"(?<!\\)(?<!%\w)[A-Za-z\d]\Z").search(before)
    return not (is_joined or data[end : end + 1].isalnum())


def _is_inside_a_word(data: bytes, start: int, literal: bytes) -> bool:
    """Return True where a password that is an ordinary word is part of a name, as in `sunflower_connect`."""
    if not compiled(r"[A-Za-z][a-z]*|[A-Z]+").fullmatch(word := literal.decode("latin-1")):
        return False
    around = (
        data[max(0, start - 2) : start].decode("latin-1"),
        data[start + len(literal) : start + len(literal) + 2].decode("latin-1"),
    )
    is_joined = compiled(r"(?<!\\)[A-Za-z_]\Z|\w-\Z").search(around[0]) or compiled(r"\w|-\w").match(
        around[1]
    )
    return bool(is_joined) and not value_checks.is_random_run(word)


def _is_long_token(value: str) -> bool:
    is_token = compiled(r"[\w+/-]{32,}=*").fullmatch(value) is not None
    return is_token and value_checks.looks_random(value[:_HEAD_LENGTH])


def _spellings(value: str) -> set[str]:
    """Return the value as JSON, Python, a shell, a URL and Ray's package names would write it."""
    if value.isascii() and value.isalnum():
        return {value}
    value = value.encode(errors="replace").decode()
    plain = {value, _unescaped(value), _unescaped(_unescaped(value)), unquote(value)}
    plain = {spelling for spelling in plain if spelling == value or len(spelling) >= MIN_LENGTH}
    once = {escaped for spelling in plain for escaped in _escaped(spelling)}
    twice = {escaped for spelling in once for escaped in _escaped(spelling)}
    quoted = {quote(value), quote(value, safe=""), quote_plus(value), value.replace("'", "'\"'\"'")}
    return (
        plain | once | twice | quoted | {compiled(r"[.:@+/ ()]").sub("_", value), value.replace("/", "\\/")}
    )


def _escaped(value: str) -> set[str]:
    return {json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1]}


def _unescaped(value: str) -> str:
    try:
        return str(json.loads(f'"{value}"'))
    except ValueError:
        return value.replace("\\'", "'").replace("\\\\", "\\")


def _base64_forms(value: str) -> Iterator[bytes]:
    """Yield the base64 of the value at each of the three alignments that it can have in longer data."""
    content = value.encode(errors="replace")
    if len(content) >= MIN_LENGTH:
        yield base64.b64encode(content)
        for skip in range(3):
            part = content[skip:]
            yield base64.b64encode(part[: len(part) // 3 * 3])
