"""Find private keys in PEM form, on their own lines or escaped into one line."""

from collections.abc import Iterator

from raydoctor.redact.spans import MASK, Span, compiled
from raydoctor.redact.text.search import Finder, literals

KIND = "private key"

_EDGE = r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_LONGEST_KEY = 16_000
# An escape such as `\n` is matched, and passed over, so that its letter is not taken for part of a run.
_RUN = r"\\+[a-z]|\[masked\]|((?:[A-Za-z0-9+/=]|\\/)+)"
_BREAK = r"(?:\s|\\+[nr])*"


def _find(text: str, start: int, end: int) -> Iterator[Span]:
    """Find a key even if its BEGIN or END line was cut off."""
    edges, previous = compiled(_EDGE), None
    for edge in edges.finditer(text, start, end):
        if edge[1] == "BEGIN":
            limit = edge.end() + _LONGEST_KEY
            following = edges.search(text, edge.end(), limit)
            yield from _body(text, edge.end(), following.start() if following else limit)
        elif previous is None:
            earliest = max(0, edge.start() - _LONGEST_KEY)
            if text.rfind("PRIVATE KEY", earliest, edge.start()) < 0:
                yield from _body(text, earliest, edge.start())
        previous = edge


def _body(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield only the base64. Other output, or the JSON around each line, may lie in between."""
    if text.startswith("-", end) and compiled(r"(?:[A-Za-z0-9+/=\s]|\\+[nr/])+").fullmatch(text, start, end):
        runs = compiled(_RUN).finditer(text, start, end)
        yield from (Span(*run.span(), KIND) for run in runs if run[1])
        return
    last_full_line = None
    for run in compiled(_RUN).finditer(text, start, end):
        if run[0] == MASK:
            last_full_line = run
        elif run[1] and _is_key_line(run[1]):
            last_full_line = run
            yield Span(*run.span(), KIND)
        elif run[1] and last_full_line and _is_last_line(text, last_full_line.span(), run.span()):
            last_full_line = None
            yield Span(*run.span(), KIND)


def _is_key_line(run: str) -> bool:
    if len(run) < 40:
        return False
    capitals = sum(map(str.isupper, run[:200]))
    return capitals >= min(len(run), 200) / 5


def _is_last_line(text: str, full: tuple[int, int], run: tuple[int, int]) -> bool:
    """Recognise a key's short last line: it has the same characters around it as the line before."""
    if run[0] - full[1] > 1000 or (run[1] - run[0]) % 4:
        return False
    if text[full[0] - 1] != text[run[0] - 1] or text[full[1] : full[1] + 1] != text[run[1] : run[1] + 1]:
        return False
    between = text[full[1] : run[0]]
    is_next = between.count("\n") == 1 or compiled(_BREAK).fullmatch(between) is not None
    content = text[run[0] : run[1]]
    return is_next and not (content.islower() or content.isdigit() or content.istitle()) and content != "INFO"


FINDER = Finder(literals("PRIVATE KEY"), _find, lambda line: _LONGEST_KEY // 64)
