"""Escape untrusted text for GitHub's Markdown, so that it is never read as markup."""

import re
from collections.abc import Sequence

from raydoctor.phrases import shorten
from raydoctor.report.safe_text import blocks, is_web_address, one_line, printable, spans
from raydoctor.text.lazy_regex import lazy_regex

# GitHub's limit for an issue or a comment, in characters. Sizes here are in bytes, which are never fewer.
MAX_BODY = 65_536
_MAX_PROSE = 3000

# GitHub finds mentions, references, links, emoji and maths after it undoes backslashes: only code is safe.
_LIVE = lazy_regex(r"(?i)@|#\d|\bgh-\d|://|www\.|:[a-z+][\w+-]{0,40}:|\$")
_RAY_DOCS = lazy_regex(r"https://docs\.ray\.io/[A-Za-z0-9_/.#-]*")
_WORD = lazy_regex(r"\S+")
_INLINE_SYNTAX = lazy_regex(r"[\\`*\[\]<>&~|#]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = lazy_regex(r"^(?:[-+=]|\d{1,9}[.)](?!\S))")


def prose(text: str, limit: int = _MAX_PROSE) -> str:
    """Escape text as one line. Only `backticks` keep their meaning."""
    return _BLOCK_START.sub(lambda start: f"{start[0][:-1]}\\{start[0][-1]}", _inline(shorten(text, limit)))


def paragraphs(text: str, lead: str = "") -> str:
    """Escape text as paragraphs. `lead` is Markdown to put before the first."""
    parts = blocks(shorten(text, _MAX_PROSE))
    body = "\n\n".join(fenced(block) if indented else prose(block) for block, indented in parts)
    return f"{lead}\n\n{body}".lstrip() if body.startswith("```") else f"{lead} {body}".strip()


def code(text: str) -> str:
    return "`" + one_line(text).replace("`", "'") + "`" if text.strip() else ""


def fenced(text: str) -> str:
    text = printable(text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Format rows under their header, which is the first. Pipes are replaced, since one ends a cell."""
    lines = ["| " + " | ".join(prose(cell.replace("|", "/"), 200) for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]) if rows else ""


def folded(summary: str, body: str) -> str:
    """Return a collapsed section. Neither argument is escaped."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def link(url: str) -> str:
    return url if is_web_address(url) else code(url)


def size(markdown: str) -> int:
    return len(markdown.encode())


def _inline(text: str) -> str:
    pieces = spans(one_line(text))
    return "".join(code(piece) if is_code else _WORD.sub(_word, piece) for piece, is_code in pieces)


def _word(match: re.Match[str]) -> str:
    word = match[0]
    core = word.rstrip(".,;)")
    if _RAY_DOCS.fullmatch(core):
        return word
    if _LIVE.search(word):
        return code(core) + word[len(core) :]
    return _INLINE_SYNTAX.sub(r"\\\g<0>", word)
