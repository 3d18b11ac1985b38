"""Ray's comparison of a joining process with the cluster.

RuntimeError: Version mismatch: The cluster was started with:
    Ray: 2.9.3
    Python: 3.10.12
This process on node 10.0.0.7 was started with:
    Ray: 2.10.0
    Python: 3.10.12
"""

import re

from msgspec import Struct

from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.text.lazy_regex import lazy_regex

COMPARISON = scan_for("The cluster was started with", after=10)
_VERSIONS = lazy_regex(r"Ray: (?P<ray>\d[\w.+]*\w)\W{1,40}Python: (?P<python>\d[\d.]*\d)")


class VersionMismatch(Struct):
    hit: Hit
    # The Ray and Python of the cluster, then of the process, as far as the text goes.
    sides: list[tuple[str, str]]
    node: str | None
    # Ray only warns about some differences, such as a client's patch release.
    was_refused: bool
    version_lines: list[Line]


def parse(hit: Hit) -> VersionMismatch | None:
    text = hit.window.partition(COMPARISON.anchors[0])[2]
    sides, node = _VERSIONS.findall(text), re.search(r"This process on node ([\w.-]*\w)", text)
    # Ray's source, quoted in a traceback, has the words without the figures.
    if not sides and "Error: Version mismatch" not in hit.line.text:
        return None
    was_refused = not re.search(r"WARNING|patch version mismatch", hit.line.text)
    lines = [line for line in hit.after if re.search(r"(Ray|Python): \d", line.text)]
    return VersionMismatch(hit, sides, node[1] if node else None, was_refused, lines)
