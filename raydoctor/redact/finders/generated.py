"""Find values that look generated in text that is already masked. Any of them may be a missed secret."""

from collections.abc import Iterator
from functools import cache

from raydoctor.multisearch import Scanner
from raydoctor.redact import names, value_checks
from raydoctor.redact.spans import compiled
from raydoctor.redact.text.search import line_start

# The last characters of a word with capitals, small letters and perhaps digits in no order, and hex of the
# lengths that keys have. Ray's ids have other lengths, or end with a job's id.
_ANCHORS = (
    rb"[A-Za-z0-9]{6}([0-9][g-zG-Z]|[g-zG-Z][0-9]|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z])[A-Za-z0-9]{6}",
    rb"\W([0-9a-f]{28}|[0-9a-f]{36}|[0-9a-f]{60})([1-9a-f][0-9a-f]{3}|0[1-9a-f][0-9a-f]{2}|00[1-9a-f][0-9a-f]|000[1-9a-f])[^\w/.]",
)
_WORD = r"\\+[nrt]|(?:\x1b|\\u001b|\\x1b)\[[\d;]*m|([A-Za-z0-9+_-]{16,}(?:/[A-Za-z0-9+]+)*=*)"
_NAME_BEFORE = r"""([A-Za-z_][\w.-]*)[\\"'\s:=(\[]+$"""
_LONGEST_KEY = 300
# C++ symbols, temporary files, vLLM's requests, GPUs, containers and Ray's base64 ids and settings.
_NOT_A_KEY = r"_Z|tmp|(?:chat)?cmpl-|GPU-|MIG-|cri-containerd-|docker-|eyJ|[A-Za-z0-9+/]{38}==$|.*AAAA"


@cache
def _scanner() -> Scanner:
    return Scanner(_ANCHORS)


def generated_values(data: bytes) -> Iterator[tuple[int, str]]:
    """Yield the offset and the text of each value that is not known to be an id or a hash."""
    hits = _scanner().scan(data)
    text, position = data.decode("latin-1") if hits else "", 0
    for offset, _ in sorted(hits):
        if offset - 2 <= position:
            continue
        start = max(position, line_start(text, offset - 2), offset - 2 * _LONGEST_KEY)
        words = compiled(_WORD).finditer(text, start, offset + 2 * _LONGEST_KEY)
        if word := next((word for word in words if word[1] and word.end() >= offset - 1), None):
            position = word.end()
            if _may_be_a_key(
                text[max(0, word.start() - 80) : word.start()], word[1], text[position : position + 2]
            ):
                yield word.start(), word[1]


def _may_be_a_key(before: str, word: str, after: str) -> bool:
    if (
        len(word) > _LONGEST_KEY
        or compiled(_NOT_A_KEY).match(word)
        or not value_checks.is_generated_token(word)
    ):
        return False
    is_in_a_path = before.endswith("/") or compiled(r"/|\.[a-z]").match(after)
    name = compiled(_NAME_BEFORE).search(before)
    return not (is_in_a_path or (name and names.is_label(name[1])) or _is_made_of_words(word))


def _is_made_of_words(word: str) -> bool:
    """Return True for a long class name such as `Qwen2ForCausalLMWithValueHead`."""
    return sum(map(len, compiled(r"[A-Z]?[a-z]{3,}").findall(word))) > 0.7 * len(word) and not word.islower()
