"""Find the cure that a program printed with its exception."""

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.logs.model import scan_for
from raydoctor.parsers import cures

_INSTALL_HINTS = scan_for("pip install ", "conda install ", before=6)
_NEAR_LINES = 15


def printed_cure(facts: Facts, logged: LoggedException) -> tuple[str, str]:
    """Return a sentence on the logged error that gave the cure, if one did, and the cure as advice."""
    chain = logged.chain
    for exception in dict.fromkeys([chain.root, *reversed(chain.exceptions)]):
        if exception not in chain.expected and (cure := cures.in_message(exception.message[:4000])):
            return "", cure
    for hit in facts.hits(_INSTALL_HINTS) if logged.member else ():
        is_same_writer = hit.member is logged.member and hit.line.origin == chain.first_line.origin
        is_near = (
            is_same_writer and 0 < (chain.first_line.number or 0) - (hit.line.number or 0) <= _NEAR_LINES
        )
        if is_near and (found := cures.in_logged_error([line.text for line in (*hit.before, hit.line)])):
            return f"Just before it, the program logged: {found[0].rstrip('.:')}.", f"Run `{found[1]}`."
    return "", ""
