"""`raydoctor logs --grep` against `unzip -p | rg`."""

import subprocess

from benchmarks.measure import RAYDOCTOR, in_turn, show

MEMORY_LIMIT = 150
# One that two lines in all match, and one that most of Ray's files have.
PATTERNS = ("(?i)segmentation fault|over 9[0-9]% full", "Failed to look up actor")


def compare(bundle):
    for pattern in PATTERNS:
        command = [*RAYDOCTOR, "logs", bundle, "--grep", pattern]
        assert subprocess.check_output(command).count(b"\n") >= 2
        ours, theirs = in_turn(command, ["sh", "-c", 'unzip -p "$0" | rg "$1"', bundle, pattern])
        ratio = theirs.seconds / ours.seconds
        figures = f"{ours}; unzip | rg {theirs}; {ratio:.1f}x"
        met = ratio >= 1 and ours.megabytes < MEMORY_LIMIT
        show(f"logs --grep '{pattern}'", figures, f"1x, under {MEMORY_LIMIT} MB", met)
