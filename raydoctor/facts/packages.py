"""The Python packages installed beside Ray on each host."""

from contextlib import suppress

from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.records import read_text


@view
def packages(facts: Facts) -> dict[str, dict[str, str]]:
    """Versions by host and package. Names are lower case, with `-` for `_`."""
    found: dict[str, dict[str, str]] = {}
    for member in facts.bundle.members:
        if member.area == "packages.txt" and member.host:
            with suppress(Missing):
                pins = (line.partition("==") for line in read_text(facts, member.path).splitlines())
                found[member.host] = {
                    name.strip().lower().replace("_", "-"): version.strip()
                    for name, _, version in pins
                    if version
                }
    return found
