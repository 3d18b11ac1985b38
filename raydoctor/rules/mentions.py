"""Issue threads hold code, commands and prose, which name errors that did not happen."""

import re

from raydoctor.logs.model import Hit

_REACH = 300
_STATEMENT = re.compile(r"\s*(?:except [\w.(]|from [\w.]+ import |import [\w.]+$|(?:el)?if .*:(?:\s+#.*)?$)")
# What comes just before the words, or before the quotation that holds them.
_LEAD = re.compile(
    r"""(?:\b[ez]?grep(?: -\w+)* ["']?[\w |\\]*"""
    r"""|\b(?:[Nn]o|(?:not|\w+n't|never) (?:see|get|find|show|getting|seeing)"""
    r"""(?: an?y?| the)?) ["`][\w :.]*)$"""
)


def is_only_mentioned(hit: Hit) -> bool:
    text = hit.line.text
    if not hit.member.is_pasted:
        return False
    lead = text.partition(hit.anchor)[0] if hit.anchor and hit.anchor in text else ""
    return bool(_STATEMENT.match(text[:_REACH]) or _LEAD.search(lead[-_REACH:]))
