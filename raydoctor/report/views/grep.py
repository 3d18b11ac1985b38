"""Find the lines of a page that match regular expressions, at Hyperscan's speed."""

from contextlib import suppress

import hyperscan

from raydoctor.logs.lines.cleaning import MAX_LINE, clean
from raydoctor.logs.pages import LogPage
from raydoctor.text.encoding import decode
from raydoctor.text.lazy_regex import lazy_regex
from raydoctor.text.multisearch import Scanner
from raydoctor.text.user_regex import UserRegex

Span = tuple[int, int]

# Levels as Ray, Python's logging and glog write them, a traceback's exception, and a process's last words.
ERRORS = (
    r"^\[[\d-]+ [\d:,]+ [EC] |^\[?[EF]\d{4} \d\d:|\b(?:ERROR|ERR|CRITICAL|FATAL)\b"
    r"|^[\w.]*(?:Error|Exception)(?:[:(]|$)"
    r"|\*\*\* SIG[A-Z]+ received|Fatal Python error|Segmentation fault|terminate called|what\(\): |\bKilled\b"
    r'|killed due to|died or was killed|"levelname": ?"[EC]'
)
_LINE = lazy_regex(rb"[^\n]+")
_ANCHOR = lazy_regex(r"[$^]|\\[AZ]|(\\.|\[\^?\]?(?:\\.|[^]])*\])")
# Cleaning changes these, or they are several bytes to a character: an escape, a colour after the prefix.
_UNLIKE_ITS_TEXT = r"[\x80-\xff\\]|[^\n)]\x1b"


class Grep:
    """A line matches if its clean text does. Hyperscan only rules out lines, so the syntax is Python's."""

    def __init__(self, pattern: str) -> None:
        self.regex = UserRegex(pattern, "--grep")
        self._scanner = None
        # The clean text starts and ends elsewhere than the line in the file.
        unanchored = _ANCHOR.sub(lambda found: found[1] or "", pattern).replace("{,", "{0,")
        # Each match runs on to the line's end, so that a line costs one call into Python.
        with suppress(hyperscan.error):
            sources = (unanchored, _UNLIKE_ITS_TEXT)
            encoded = [rf"(?:{source})[^\n]*\n".encode(errors="replace") for source in sources]
            self._scanner = Scanner(encoded, loose=True)

    def spans(self, page: LogPage) -> list[Span]:
        if self._scanner is None:
            return all_spans(page)
        ends = {
            page.start + end - 1 for end, _ in self._scanner.scan(page.data[page.start : page.end] + b"\n")
        }
        return [(max(page.data.rfind(b"\n", 0, end) + 1, page.start), end) for end in sorted(ends)]

    def matches(self, line: bytes) -> bool:
        raw = decode(line)
        # Most lines are their own clean text, which saves the cleaning.
        if not raw.startswith("{") and self.regex.search(raw):
            return True
        return any(self.regex.search(piece.text) for piece in clean(raw[:MAX_LINE]))


def all_spans(page: LogPage) -> list[Span]:
    return [line.span() for line in _LINE.finditer(page.data, page.start, page.end)]
