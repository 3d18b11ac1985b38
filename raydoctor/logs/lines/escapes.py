"""Undo what terminals, editors, Markdown and `repr` do to characters."""

import html

from raydoctor.text import colour_codes
from raydoctor.text.lazy_regex import lazy_regex

_LINK_OR_TITLE = r"\x1b[\]_][^\x07\x1b]{0,500}(?:\x07|\x1b\\)"
_COLOUR = lazy_regex(f"{colour_codes.INTACT}|{_LINK_OR_TITLE}|{colour_codes.DAMAGED}")
_MAY_HAVE_COLOUR = lazy_regex(r"\[[\d;]*[mAK]")
_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys("\xa0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\xad", "")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | {"…": "...", "→": "->", "\u2028": "\n", "\u2029": "\n"}
)
_LONG_DASH = lazy_regex(r"(?<!\S)[–—]")
_ENTITY = lazy_regex(r"&(?:lt|gt|amp|quot|apos|nbsp|#39|#x27|#34);")
# Markdown's `[text](url)` and Slack's `<url|text>`.
_LINK = lazy_regex(
    r"\[([^\[\]\s]{1,300})\]\((?:https?://|mailto:)[^()\s]{1,500}\)|<https?://[^|<>\s]{1,500}\|([^<>]{1,300})>"
)
# The first two choices step over Windows paths, where `\n` and `\t` start a folder's name.
_LITERAL = lazy_regex(r"""(?<![\w\\])[A-Za-z]:\\[^\s"']*|\\[A-Za-mo-qsv-z_.][^\s"']*|(\\\\|\\[nrt"'])""")
_QUOTED = lazy_regex(r"""b?(['"])((?:(?!\1)[^\\]|\\.)*)\1,?""")
_MEANING = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\'": "'", "\\\\": "\\"}


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text or _MAY_HAVE_COLOUR.search(text) else text


def plain(text: str) -> str:
    """Restore typographic characters, HTML entities and automatic links to what was typed."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = _LONG_DASH.sub("--", text.translate(_PLAIN))
    if "](" in text or "<http" in text:
        text = _LINK.sub(lambda link: link[1] or link[2], text)
    return text.replace("\0", "").replace("<br>", "\n")


def unescaped(text: str) -> str:
    r"""Undo the escapes in text that contains a literal `\n`."""
    if "\\n" not in text:
        return text
    # The `repr` of a whole output loses its quotes; a string in a traceback's source line keeps them.
    if text.count("\\n") > 2 and (quoted := _QUOTED.fullmatch(text)):
        text = quoted[2]
    return _LITERAL.sub(lambda found: _MEANING[found[1]] if found[1] else found[0], text)
