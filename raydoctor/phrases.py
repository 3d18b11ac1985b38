"""Figures and lists in words, the same way everywhere."""

from collections.abc import Iterable


def plural(count: int, noun: str, nouns: str = "") -> str:
    """`plural(2, "process", "processes")` is "2 processes"."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def size(byte_count: float) -> str:
    """Decimal units, as `--max-size` and GitHub count them."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= scale:
            return f"{byte_count / scale:.1f} {unit}"
    return f"{byte_count:.0f} B"


def duration(seconds: float) -> str:
    for unit, scale in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:.0f} {unit}"
    return f"{seconds:.0f} s"


def short_duration(seconds: float) -> str:
    """Like `duration`, and exact enough for times under ten seconds."""
    if seconds < 1:
        return f"{max(1000 * seconds, 1):.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else duration(seconds)


def listing(items: Iterable[object], limit: int = 4) -> str:
    """Join distinct items as "a, b and c", or as "a, b and 7 more" past the limit."""
    names = list(dict.fromkeys(map(str, items)))
    if len(names) > limit:
        names[limit:] = [f"{len(names) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shorten(text: str, limit: int) -> str:
    """Cut between words, unless that would lose most of the text."""
    if len(text) <= limit:
        return text
    words = text[: limit - 2].rpartition(" ")[0].rstrip(" ,;:.")
    return (words if 2 * len(words) > limit else text[: limit - 3]) + "..."


def quoted(text: str, limit: int = 200) -> str:
    """Put a line of the input in backticks."""
    return "`" + shorten(" ".join(text.replace("`", "'").split()), limit) + "`"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
