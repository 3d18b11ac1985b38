"""Flame graphs: each profile as a tree, small enough to embed."""

from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.processes.profiles import Path, Profile, profiles
from raydoctor.facts.state.tables import host_label
from raydoctor.phrases import listing, shorten
from raydoctor.report.safe_text import one_line

_MAX_DEPTH = 120
# Frames with a smaller share of the samples are left inside their parent.
_SMALLEST_SHARE = 0.0005

# A name, its samples and its children.
Frame = tuple[str, int, list["Frame"]]


class Flame(Struct, frozen=True):
    title: str
    samples: int
    note: str
    root: Frame


def flames(facts: Facts) -> list[Flame]:
    return [_flame(facts, profile) for profile in profiles(facts)]


def _flame(facts: Facts, profile: Profile) -> Flame:
    total = profile.samples.total()
    note = ""
    if given_back := profile.given_back.total():
        owners = listing((f"`{owner}`" for owner, _ in profile.given_back.most_common()), 3)
        note = (
            f"perf put {given_back / total:.0%} of these samples down to `ray::IDLE`, a name that threads "
            f"inherit. They are shown under their real owner: {owners}."
        )
    root = _frame("all", list(profile.samples.items()), 0, total * _SMALLEST_SHARE)
    return Flame(f"{profile.tool} on {host_label(facts, profile.host)}", total, note, root)


def _frame(name: str, samples: list[tuple[Path, int]], depth: int, smallest: float) -> Frame:
    below = defaultdict(list)
    for path, count in samples:
        if depth < min(len(path), _MAX_DEPTH):
            below[path[depth]].append((path, count))
    children = [
        _frame(child, theirs, depth + 1, smallest)
        for child, theirs in below.items()
        if sum(count for _, count in theirs) >= smallest
    ]
    children.sort(key=lambda child: (-child[1], child[0]))
    return one_line(shorten(name, 200)), sum(count for _, count in samples), children
