"""Recognise pasted code, commands and prose that only name an error: `# avoids Too many open files`."""

from raydoctor.text.lazy_regex import lazy_regex

_REACH = 300
_STATEMENT = lazy_regex(r"\s*(?:except [\w.(]|from [\w.]+ import |import [\w.]+$|(?:el)?if .*:(?:\s+#.*)?$)")
# A bare `#` is no sign: it is also root's prompt, a heading, and how people add output to a script.
_HYPOTHETICAL = lazy_regex(
    r"(?i)(?:(?:^|\s)# .{0,60}?\b(?:avoid|prevent|work[ -]?around|fix|in case|otherwise)\w{0,3}\b"
    r"|\bif you (?:see|get|hit|encounter|run into)\b(?![^\n]*[.!] ))"
)
_SEARCHED_OR_DENIED = lazy_regex(
    r"""(?:\b[ez]?grep(?: -\w+)* ["']?[\w |\\]*"""
    r"""|\b(?:[Nn]o|(?:not|\w+n't|never) (?:see|get|find|show|getting|seeing)"""
    r"""(?: an?y?| the)?) ["`][\w :.]*)$"""
)


def is_mention(line: str, anchor: str) -> bool:
    lead = line.partition(anchor)[0][-_REACH:]
    return bool(
        _STATEMENT.match(line[:_REACH])
        or _HYPOTHETICAL.search(lead[-120:])
        or _SEARCHED_OR_DENIED.search(lead)
    )
