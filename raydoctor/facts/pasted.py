"""Give pasted text and single small files as clean lines, for the parsers of tables and command output."""

from raydoctor.facts.base import Facts
from raydoctor.logs.paste.pasted import Paste


def pastes(facts: Facts) -> list[Paste]:
    """Return the pasted texts, if any. Cite a line with `line.cite(paste.member)`."""
    return facts.scan.pastes if any(member.is_pasted for member in facts.bundle.members) else []
