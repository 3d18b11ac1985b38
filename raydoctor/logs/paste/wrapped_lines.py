"""Find lines that a terminal, a mail program or an editor broke at a fixed width."""

from collections.abc import Callable, Sequence

from raydoctor.logs.lines.prefixes import EXCEPTION, RAY_HEADER, strip_prefixes
from raydoctor.text.lazy_regex import lazy_regex

_WIDTHS = range(70, 400)
_NARROWEST = 30
_TERMINAL_WIDTHS = (80, 100, 120, 132)
_WIDTHS_TRIED = 12
_NEW_RECORD = lazy_regex(
    rf'\s*(?:File "|Traceback \(|{EXCEPTION}(?:[:(]|$)|@ +0x|PC: @|\*\*\* |```|[-=^~]{{4}})'
    r"|\s*(?:ray::\S+\(\)|Fatal Python)|\t|  +\S|\[[A-Z][a-z]{2} [A-Z]"
    r"|\[? *\d+\.\d{6}\] |\[?\d{4}-\d\d-\d\d[ T]\d\d:|[A-Z]{4,8} \d|\[?[IWEF]\d{4} "
    r"|:[a-z_]+:|[$+] | ?- |/\S+\(\S*\+0x|\{[\"']\S+.*\}(?:: \d+\+.*|,)?$"
    r"|s(?:run|lurmstepd): |Job '|Killed$|\^C|\S+: line \d+: |\[every cell|[╭├╰]"
    r"|\S+\.py:\d+: \w*Warning: "
)
_COLUMNS = lazy_regex(r"\S {2,}[\d?].* {2,}\S|(?: [\d.:]+[gmt]?(?= )){4}")
_WHOLE_FRAME = lazy_regex(r'File ".*", line \d+,? in (?:<\w+>|[\w.]+)$')
# Lower-case words go on with a sentence, but `key: value` and `name = value` start a line.
_GOES_ON = lazy_regex(r" ?(?![\w.-]+(?::(?: |$)| = |\())[a-z\d]")
# No message ends in one of these.
_LINKING_WORDS = {
    *("a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "has", "have", "if", "in", "is", "of"),
    *("or", "that", "the", "to", "was", "were", "with"),
}
_SHORT_WORDS = _LINKING_WORDS | {"do", "id", "ip", "it", "ms", "no", "not", "on", "s", "so", "up", "us", "we"}
_HEX_END = lazy_regex(r"(?<![g-z])[0-9a-f]+$")
_HEX_START = lazy_regex(r"[0-9a-f]+\b")


def joints(lines: Sequence[str], is_one_message: Callable[[str, str], bool]) -> dict[int, str]:
    """Return the index of each line that continues the one before it, with the text that joins them.

    `is_one_message` knows some wordings, and a wording that spans a break proves it.
    """
    proven = {
        index: between
        for index in range(1, len(lines))
        if len(lines[index - 1]) >= _NARROWEST and lines[index] and lines[index - 1][:8] != lines[index][:8]
        for between in ("", " ")
        if is_one_message(lines[index - 1], between + lines[index])
    }
    lengths = sorted(map(len, lines), reverse=True)
    # Text in a box or a narrow pane shows its width, since many of its lines fill it exactly.
    is_narrow = lines and lengths[0] >= _NARROWEST and lengths.count(lengths[0]) >= max(8, len(lines) / 4)
    possible = range(min(lengths[0], _WIDTHS.start), _WIDTHS.stop) if is_narrow else _WIDTHS
    loose = [
        index
        for index in range(1, len(lines))
        if len(lines[index - 1]) < possible.stop
        and len(lines[index - 1]) + len(_first_word(lines[index])) >= possible.start
        and _may_continue(lines[index - 1], lines[index])
    ]
    if not loose:
        return proven
    # A few lines may be longer: prose around the output, or lines that the terminal itself joined.
    allowed = lengths[: max(2, len(lines) // 5) + 1]
    widths = [width for width in dict.fromkeys(allowed) if width in possible]
    widths.sort(key=lengths.count, reverse=True)
    readings = [_reading(lines, loose, width, lengths.index(width)) for width in widths[:_WIDTHS_TRIED]]
    scored = [(score + len(found.items() & proven.items()), found) for score, found in readings]
    score, found = max(scored, key=lambda reading: reading[0], default=(0, {}))
    return found | proven if score >= 1 else proven


def _reading(lines: Sequence[str], loose: list[int], width: int, longer: int) -> tuple[float, dict[int, str]]:
    """Score how well wrapping at this width explains the lines, and return the joins that it implies."""
    full = [i for i in loose if width - len(_first_word(lines[i])) <= len(lines[i - 1].rstrip()) <= width]
    exact = [i for i in loose if len(lines[i - 1]) == width]
    if _cut_anywhere(lines, full, exact, width):
        # The space at a break is lost where trailing blanks were trimmed.
        found = {i: " " for i in loose if len(lines[i - 1]) == width - 1} | dict.fromkeys(exact, "")
        evidence = sum(1 if _goes_on(lines[i - 1], lines[i]) else 0.5 for i in exact) * 1.5
        evidence += 0.25 * (width in _TERMINAL_WIDTHS)
    else:
        found = {
            i: _between(lines[i - 1], lines[i], width) for i in full if not _WHOLE_FRAME.search(lines[i - 1])
        }
        evidence = sum(1 if _goes_on(lines[i - 1], lines[i]) else 0.35 for i in found)
    return evidence - longer, found


def _cut_anywhere(lines: Sequence[str], full: list[int], exact: list[int], width: int) -> bool:
    """Return whether lines were broken at any character, which gives them one length, or between words."""
    short = sum(len(lines[i - 1]) < width - 1 and _goes_on(lines[i - 1], lines[i]) for i in full)
    if any(_splits_word(lines[i - 1], lines[i]) for i in exact):
        return short < len(exact)
    at_words = all({_last_word(lines[i - 1]), _first_word(lines[i])} & _SHORT_WORDS for i in exact)
    return not at_words and len(exact) > 6 * short and (len(exact) > 1 or width in _TERMINAL_WIDTHS)


def _splits_word(line: str, following: str) -> bool:
    """Return whether the break is inside a word, as in `th` and `at`."""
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
    if _last_word(line) in _LINKING_WORDS:
        return True
    return not ended and " " in line.strip() and _GOES_ON.match(following) is not None


def _between(line: str, following: str, width: int) -> str:
    """Return the space to restore at a break, or nothing if the break cut a long id or path."""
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
