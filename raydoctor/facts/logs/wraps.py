"""Find lines that a terminal, a mail program or an editor broke at a fixed width."""

import re
from collections.abc import Sequence

from raydoctor.facts.logs.prefixes import EXCEPTION, RAY_HEADER, strip_prefixes

_WIDTHS = range(70, 400)
_TERMINAL_WIDTHS = (80, 100, 120, 132)
_WIDTHS_TRIED = 12
_NEW_RECORD = re.compile(
    rf'\s*(?:File "|Traceback \(|{EXCEPTION}(?:[:(]|$)|@ +0x|PC: @|\*\*\* |```|[-=^~]{{4}})'
    r"|\s*(?:ray::\S+\(\)|Fatal Python)|\t|  +\S|\[[A-Z][a-z]{2} [A-Z]"
    r"|\[? *\d+\.\d{6}\] |\[?\d{4}-\d\d-\d\d[ T]\d\d:|[A-Z]{4,8} \d|\[?[IWEF]\d{4} "
    r"|:[a-z_]+:|[$+] | ?- |/\S+\(\S*\+0x|\{[\"']\S+.*\}(?:: \d+\+.*|,)?$"
)
_COLUMNS = re.compile(r"\S {2,}[\d?].* {2,}\S|(?: [\d.:]+[gmt]?(?= )){4}")
_WHOLE_FRAME = re.compile(r'File ".*", line \d+,? in (?:<\w+>|[\w.]+)$')
# Lower-case words go on with a sentence, but `key: value` and `name = value` start a line.
_GOES_ON = re.compile(r" ?(?![\w.-]+(?::(?: |$)| = |\())[a-z\d]")
_SHORT_WORDS = frozenset(
    "a an as at be by do id if in ip is it ms no of on or s so to up us vs we "  # noqa: SIM905
    "and are for from has have may not the that this was were will with".split()
)
_HEX_END = re.compile(r"(?<![g-z])[0-9a-f]+$")
_HEX_START = re.compile(r"[0-9a-f]+\b")


def joints(lines: Sequence[str]) -> dict[int, str]:
    """For each line that continues the one before it, by index: what to put between the two."""
    loose = [
        index
        for index in range(1, len(lines))
        if len(lines[index - 1]) < _WIDTHS.stop
        and len(lines[index - 1]) + len(_first_word(lines[index])) >= _WIDTHS.start
        and _may_continue(lines[index - 1], lines[index])
    ]
    if not loose:
        return {}
    lengths = sorted(map(len, lines), reverse=True)
    # A few lines may be longer: prose around the output, or lines that the terminal itself joined.
    allowed = lengths[: max(2, len(lines) // 5) + 1]
    widths = [width for width in dict.fromkeys(allowed) if width in _WIDTHS]
    widths.sort(key=lengths.count, reverse=True)
    readings = [_reading(lines, loose, width, lengths.index(width)) for width in widths[:_WIDTHS_TRIED]]
    return max(readings, key=lambda reading: reading[0], default=(0, {}))[1]


def _reading(lines: Sequence[str], loose: list[int], width: int, longer: int) -> tuple[float, dict[int, str]]:
    """How well wrapping at this width explains the lines, and the joints if it does."""
    full = [i for i in loose if width - len(_first_word(lines[i])) <= len(lines[i - 1].rstrip()) <= width]
    exact = [i for i in loose if len(lines[i - 1]) == width]
    if _cut_anywhere(lines, full, exact, width):
        # The space at a break is lost where trailing blanks were trimmed.
        found = {i: " " for i in loose if len(lines[i - 1]) == width - 1} | dict.fromkeys(exact, "")
        evidence = sum(1 if _goes_on(lines[i - 1], lines[i]) else 0.5 for i in exact) * 1.5
    else:
        found = {
            i: _between(lines[i - 1], lines[i], width) for i in full if not _WHOLE_FRAME.search(lines[i - 1])
        }
        evidence = sum(1 if _goes_on(lines[i - 1], lines[i]) else 0.35 for i in found)
    score = evidence - longer
    return (score, found) if score >= 1 else (0, {})


def _cut_anywhere(lines: Sequence[str], full: list[int], exact: list[int], width: int) -> bool:
    """Cut at any character, all broken lines have one length; cut between words, few do."""
    short = sum(len(lines[i - 1]) < width - 1 and _goes_on(lines[i - 1], lines[i]) for i in full)
    if any(_splits_word(lines[i - 1], lines[i]) for i in exact):
        return short < len(exact)
    at_words = all({_last_word(lines[i - 1]), _first_word(lines[i])} & _SHORT_WORDS for i in exact)
    return not at_words and len(exact) > 6 * short and (len(exact) > 1 or width in _TERMINAL_WIDTHS)


def _splits_word(line: str, following: str) -> bool:
    """Whether the break leaves a scrap of a word, such as `th` and `at`."""
    if not (line[-1].isalpha() and following[0].isalpha()):
        return False
    scraps = {_last_word(line), _first_word(following)} - _SHORT_WORDS
    return any(len(scrap) < 3 and scrap.islower() and scrap.isalpha() for scrap in scraps)


def _may_continue(line: str, following: str) -> bool:
    if not following.strip() or _NEW_RECORD.match(following) or RAY_HEADER.search(following, 0, 120):
        return False
    if _COLUMNS.search(following) or line.endswith("   ") or len(set(line)) < 4:
        return False
    is_next_row = line[:8] == following[:8] and not line.rstrip().endswith(",")
    return not is_next_row and strip_prefixes(following)[0] == following


def _goes_on(line: str, following: str) -> bool:
    ended = line.rstrip().endswith((".", ":", "!", "?", ")", "]", "}")) or _WHOLE_FRAME.search(line)
    return not ended and " " in line.strip() and _GOES_ON.match(following) is not None


def _between(line: str, following: str, width: int) -> str:
    """Wrapping between words still has to cut an id or a path that is too long to move."""
    if line.endswith(" ") or following.startswith(" "):
        return ""
    end, start = _HEX_END.search(line[-64:]), _HEX_START.match(following)
    in_id = end and start and len(end[0]) + len(start[0]) in (32, 40, 48, 56)
    too_long = len(_last_word(line)) + len(_first_word(following)) > width
    hyphenated = line.endswith("-") and line[-2].isalpha()
    return "" if hyphenated or (len(line) == width and (in_id or too_long)) else " "


def _first_word(line: str) -> str:
    return line.lstrip().partition(" ")[0]


def _last_word(line: str) -> str:
    return line.rpartition(" ")[2]
