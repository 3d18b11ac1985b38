"""Find values that look generated, wherever they stand. Ids, commits and hashes are told by their label."""

import re
import string
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from raydoctor.redact import names, value_checks
from raydoctor.redact.spans import GENERATED, Span, compiled
from raydoctor.redact.text.anchors import Anchors
from raydoctor.redact.text.search import Finder, line_end, line_start

# Escapes and colour codes are passed over, so that their last letter does not join the word after them.
_WORD = r"\\+(?:u[\da-fA-F]{4}|x[\da-f]{2}|[nrt])|%[\dA-F]{2}|\[[\d;]+m|(?<= )-[a-zA-Z]|([\w+/-]{12,}=*)"
# C++ symbols; JSON in base64, which is decoded and searched; and a node's id in base64.
_NOT_A_KEY = r"_+Z[A-Z\d]|[PK]*N\d+[a-z]+\d|eyJ|0x[\dA-Fa-f]{1,31}$|[A-Za-z0-9+/]{38}==$"
_PLAIN = r"[\W_]*(?:(?:[A-Z]?[a-z]{1,14}|\d[\da-f]{0,14})(?:[\W_]+|$))+"
_RAY_ID = r".{56}|.*(?:0{5}|f{6}).*|.*0000"
# These say what an id belongs to, as in `train-<id>` and `Channel for client <id>`.
_OWNER = (
    r"(?i:(?<![a-z])(?:client|run|train|dataset|request|req|trace|span|lease|[a-z]*job|task|actor|node|worker"
    r"|group|replica|trial|experiment|container|containerd|crio|docker|pod|pkg|(?:chat)?cmpl|raysubmit|tmp"
    r"""|checkout|object|collective)(?:[_-](?:\d+_)?|s?:? [\\"']*|s?/|://))\Z"""
    r"|(?:\w@|\+g|^\s*Got +)\Z"
)
# These also stand before keys, so the value must be a UUID without its hyphens.
_VAGUE_OWNER = r"(?i)(?:client|run|train|group|experiment)s?:? "
_PLACE_BEFORE = (
    r"""(?:(?P<url>https?://|(?:url:|GET|POST|PUT) /)|(?<![\w./*-])(?!s/)[\w.~-]*/)[^\s"'?&=,;()\\]*\Z"""
    r"""|\b[A-Z]:\\[^\s"']*\Z"""
)
_ID_IN_A_URL = r"(?i)/(?:blobs?|tree|resolve|raw|archive|master|main|repos|snapshots|packages/../..)/\Z"
_REACH = 200

_HEX, _ALNUM = "[0-9a-f]", "[A-Za-z0-9]"
_NO_JOB_ID = f"({_HEX}{{3}}[1-9a-f]|{_HEX}{{2}}[1-9a-f]0|{_HEX}[1-9a-f]00|[1-9a-f]000)"
# From 32 digits on, but not the 56 of Ray's ids, nor the 32, 36 or 48 that end with a job's id.
_LONGER = f"{_HEX}{{5,15}}|{_HEX}{{12}}{_NO_JOB_ID}|{_HEX}{{17,23}}|{_HEX}{{25,}}"
_HEX_KEY = f"{_HEX}{{28}}({_NO_JOB_ID}|{_HEX}{{4}}({_NO_JOB_ID}|{_LONGER}))"
_ODD = "([0-9][g-wyzA-SU-Y]|[g-wyzA-SU-Y][0-9]|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z]|[jqz][jqzxkvw])"
_MIXED_KEY = f"{_ALNUM}{{7}}{_ODD}{_ALNUM}*"
_RARE_ANCHORS = (
    # Hex after a letter, and base64. They have literals, so they are searched with the other finders'.
    *(prefix + _HEX + "{32}" for prefix in (r"\\[nrt]", "0x", "SK", "key", "%3D", "%20")),
    *(r"[\w+/]{22}==", r"\w\+[\w+/]{2}[a-z]?[A-Z]"),
)
# A block with this many hits is likely to have an id on each line, behind one of a few labels.
_CROWDED, _MOST_LABELS = 100, 8
_LABELLED = r"""(?a)([\s"'(,/\[{][A-Za-z][\w.-]{0,30}?[ "':=\\_-]{1,6})[A-Za-z\d]+=*\W?\Z"""
# Only its label can make an id of a value like this.
_ANY_KEY = "aB" * 10


def anchored(data: bytes) -> list[tuple[int, int]]:
    """Each hit costs a call into Python, so a crowded block is searched again without its commonest ids."""
    hits = _anchors().scan(data, limit=_CROWDED)
    if len(hits) < _CROWDED:
        return hits
    texts = (data[max(0, end - 100) : end].decode("latin-1") for end, _ in hits[::5])
    seen = Counter(found[1] for found in map(compiled(_LABELLED).search, texts) if found)
    common = (label for label, count in seen.most_common(_MOST_LABELS) if count > 1)
    return _anchors(*sorted(label for label in common if _is_id(label, _ANY_KEY, ""))).scan(data)


def spans(data: bytes, hits: list[tuple[int, int]]) -> Iterator[Span]:
    text, end = data.decode("latin-1") if hits else "", -1
    for offset, _ in sorted(hits):
        if offset - 2 > end:
            end = line_end(text, offset - 2)
            yield from _on_line(text, line_start(text, offset - 2), end)


def _on_line(text: str, start: int, end: int) -> Iterator[Span]:
    for word in compiled(_WORD).finditer(text, start, end):
        parts = _remembered_parts if len(word[0]) < _REACH else _random_parts
        for first, core, last in parts(word[1]) if word[1] else ():
            first, core, last = (word.start() + offset for offset in (first, core, last))
            before = text[max(start, core - _REACH) : core]
            if not (
                _is_id(before, text[core:last], text[last : last + 2]) or _is_wrapped_id(text, first, last)
            ):
                yield Span(first, last, GENERATED)


def _random_parts(word: str) -> list[tuple[int, int, int]]:
    """Return the start of each part that looks generated, the start of its first long run, and its end."""
    if compiled(_NOT_A_KEY).match(word) or compiled(_PLAIN).fullmatch(word):
        return []
    parts, start = [], 0
    # Words and hexadecimal numbers end a part. Other runs between `-`, `_` and `/` may belong to one key.
    for run in compiled(r"[\da-fA-F]{32,}|(?<![^\W_])(?:[\da-f]{12,}|[A-Za-z]{3,})(?![^\W_])|\Z").finditer(
        word
    ):
        if run[0].isalpha() and not _is_word(run[0]):
            continue
        part = word[start : run.start()]
        runs = compiled(r"[A-Za-z\d+]{8,}").finditer(part)
        if (core := next(runs, None)) and _is_random(part, [core[0], *(each[0] for each in runs)]):
            edges = start + len(part) - len(part.lstrip("/_-")), start + len(part.rstrip("/_-"))
            parts.append((edges[0], start + core.start(), edges[1]))
        if len(run[0]) >= 32 and not (run[0].isdigit() or run[0].isalpha() or _is_rays(run[0])):
            parts.append((run.start(), run.start(), run.end()))
        start = run.end()
    return parts


# Logs repeat their long names on every line.
_remembered_parts = lru_cache(maxsize=4096)(_random_parts)


@lru_cache(maxsize=4096)
def _is_word(letters: str) -> bool:
    return value_checks.odd_pairs(letters) <= len(letters) // 4


def _is_rays(hexadecimal: str) -> bool:
    """Ray's ids have a length of their own, or hold a job's id or a counter."""
    return compiled(_RAY_ID).fullmatch(hexadecimal) is not None


def _is_random(part: str, runs: list[str]) -> bool:
    if any(map(value_checks.is_random_run, runs)):
        return True
    # base64 has its separators anywhere.
    joined = compiled(r"[\W_]").sub("", part)
    return len(joined) >= 18 and _has_both_cases(joined) and value_checks.odd_pairs(joined) > len(joined) / 2


def _is_id(before: str, value: str, after: str) -> bool:
    is_hex = compiled(r"[\da-f]+").fullmatch(value) is not None
    owner = compiled(_OWNER).search(before, max(0, len(before) - 30))
    if owner and compiled(_VAGUE_OWNER).match(owner[0]):
        return compiled(r"[\da-f]{12}4[\da-f]{3}[89ab][\da-f]{15}").fullmatch(value) is not None
    if owner and owner[0].endswith("@"):
        return is_hex and len(value) == 40
    if owner and (is_hex or owner[0][-1] in "_-" or owner[0].lower().startswith("dataset")):
        return True
    if (label := _label(before)) and names.is_id(label):
        return True
    if len(value) >= 20 and _has_both_cases(max(value.split("/"), key=len)):
        return False
    # Caches, package stores and temporary folders are named by hashes.
    if place := compiled(_PLACE_BEFORE).search(before):
        return not place["url"] or compiled(_ID_IN_A_URL).search(before) is not None
    return is_hex and not before.endswith("/") and compiled(r"/\w|\.[a-z]").match(after) is not None


def _label(before: str) -> str:
    """Return the name before a value, or before the values that it is listed or compared with."""
    words = compiled(r"[A-Za-z\d]+(?:[_.-]+[A-Za-z\d]+)*|[;|/)}&]").findall(before)
    filler = r"(?i)mismatch|expected|actual|got|but|is|was|b|[\da-f]{32,}"
    return next((word for word in reversed(words) if not compiled(filler).fullmatch(word)), "")


def _is_wrapped_id(text: str, start: int, end: int) -> bool:
    """Return True for a part of one of Ray's ids that a terminal broke over two lines."""
    around = text[max(0, start - 60) : end + 60]
    wrapped = compiled(r"(?<![\da-f])([\da-f]+)[ \r]*\n *([\da-f]+)").finditer(around)
    return any(text[start:end] in id.groups() and _is_rays(id[1] + id[2]) for id in wrapped)


def _has_both_cases(value: str) -> bool:
    return value != value.lower() and value != value.upper()


def _not_after(endings: list[str]) -> str:
    """Return a pattern for text that has none of these endings. Hyperscan has no lookbehind."""
    last = sorted({ending[-1] for ending in endings})
    options = ["^", f"[^{re.escape(''.join(last))}]"]
    for character in last:
        if all(rests := [ending[:-1] for ending in endings if ending[-1] == character]):
            options.append(f"({_not_after(rests)}){re.escape(character)}")
    return "|".join(options)


@lru_cache(maxsize=64)
def _anchors(*skipped_labels: str) -> Anchors:
    start = _not_after([*skipped_labels, *string.ascii_letters, *string.digits])
    # Without the repeat that joins the two kinds, Hyperscan would make a pass over the text for each.
    return Anchors([f"({start})({_HEX_KEY}|{_ALNUM}*{_MIXED_KEY})=*([^A-Za-z0-9]|$)"])


FINDER = Finder(_RARE_ANCHORS, _on_line)
