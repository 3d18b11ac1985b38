"""Make untrusted text safe to show. Every format does this before its own escaping."""

from collections.abc import Iterator
from itertools import groupby
from textwrap import dedent

from raydoctor.text.lazy_regex import lazy_regex

# Progress bars also hide the cursor and clear their line.
_COLOUR = lazy_regex(r"\x1b\[(?:[0-9;]{0,40}m|\?25[hl]|[012]?K)")
# Control characters, line separators, lone surrogates, and the marks that reverse the order of text.
UNPRINTABLE = lazy_regex(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_CODE = lazy_regex(r"`([^`\n]+)`")
_WEB_ADDRESS = lazy_regex(r"https?://[A-Za-z0-9_/.#?=&%+:~-]+")


def printable(text: str) -> str:
    r"""Drop colour codes, and spell out other control characters, as in `\x1b`."""
    text = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\t", " ")
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def blocks(text: str) -> Iterator[tuple[str, bool]]:
    """Split text into paragraphs. The flag is set for indented lines, whose layout must be kept."""
    for paragraph in printable(text).split("\n\n"):
        lines = filter(str.strip, paragraph.split("\n"))
        for indented, run in groupby(lines, lambda line: line.startswith("  ")):
            block = "\n".join(run)
            yield (dedent(block) if indented else one_line(block)), indented


def spans(text: str) -> Iterator[tuple[str, bool]]:
    """Split text at backticks. The flag is set for the pieces that stood between them."""
    for index, piece in enumerate(_CODE.split(text)):
        if piece:
            yield piece, index % 2 == 1


def is_web_address(text: str) -> bool:
    """Return True if the URL is safe to render as a hyperlink."""
    return bool(_WEB_ADDRESS.fullmatch(text))
