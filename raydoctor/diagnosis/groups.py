"""Group occurrences into findings, link the groups to their causes, and sort them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from raydoctor.diagnosis.model import SEVERITY_RANK
from raydoctor.diagnosis.occurrences import Link, Occurrence
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.model import Run
from raydoctor.rules.base import Severity


@dataclass(eq=False)
class Group:
    occurrences: list[Occurrence]
    cause: "Group | None" = field(default=None, repr=False)
    # The surest kind of link to `cause`.
    link: Link = Link.IDENTITY
    # The exception that it explains, if that ended a run.
    exception: LoggedException | None = None
    ended_a_run: bool = False

    @property
    def severity(self) -> Severity:
        return "error" if self.ended_a_run else self.lead.severity

    @property
    def is_inferred(self) -> bool:
        return self.link > Link.PROCESS

    @property
    def key(self) -> tuple[str, str, bool]:
        return _key(self.lead)

    @property
    def run(self) -> Run | None:
        """The run that it belongs to, or None if it concerns the cluster or several runs."""
        owners = {occurrence.run for occurrence in self.occurrences}
        return owners.pop() if len(owners) == 1 else None

    @property
    def root(self) -> "Group":
        return [self, *self.ancestors()][-1]

    @cached_property
    def lead(self) -> Occurrence:
        """The first of the most severe occurrences. The finding uses its title and summary."""
        return min(self.occurrences, key=lambda occurrence: SEVERITY_RANK[occurrence.severity])

    @property
    def ongoing(self) -> bool:
        return any(o.observation.ongoing and not o.previous_session for o in self.occurrences)

    def ancestors(self) -> Iterator["Group"]:
        group = self.cause
        while group:
            yield group
            group = group.cause


def group_occurrences(occurrences: Sequence[Occurrence]) -> list[Group]:
    """Group by rule, key and run. Workers that died alike but of different causes are different findings."""
    by_key = defaultdict(list)
    # A fault of the cluster, such as a dead node, shows in the log of every run.
    of_cluster = {_key(o) for o in occurrences if not o.run and not o.is_of_one_worker and not o.pasted}
    for occurrence in occurrences:
        cause = occurrence.cause if occurrence.observation.struck else None
        run = None if _key(occurrence) in of_cluster else occurrence.run
        by_key[_key(occurrence), run, cause and _key(cause)].append(occurrence)
    groups = [Group(members) for members in by_key.values()]
    _link(groups)
    return groups


def _key(occurrence: Occurrence) -> tuple[str, str, bool]:
    return occurrence.rule.id, occurrence.observation.key, occurrence.previous_session


def _link(groups: list[Group]) -> None:
    group_of = {occurrence: group for group in groups for occurrence in group.occurrences}
    links = []
    for group in groups:
        linked = [o for o in group.occurrences if o.cause and group_of.get(o.cause, group) is not group]
        # One coincidence among many occurrences explains nothing, unless it is how they began.
        first = min(group.occurrences, key=lambda o: (o.span or (0, 0), o.position))
        if linked and (first in linked or 2 * len(linked) >= len(group.occurrences)):
            cause = Counter(group_of[o.cause] for o in linked if o.cause).most_common(1)[0][0]
            best = min(linked, key=lambda occurrence: occurrence.link_rank)
            links.append(((best.link_rank[0], _is_backwards(best)), group, cause))
    # Where two could each have caused the other, the surer link stays, or else the one in order of time.
    for (link, _), group, cause in sorted(links, key=lambda link: link[0]):
        if group not in cause.ancestors():
            group.cause, group.link = cause, Link(int(link))


def _is_backwards(effect: Occurrence) -> bool:
    cause = effect.cause or effect
    if cause.span and effect.span and cause.span[0] != effect.span[0]:
        return cause.span[0] > effect.span[0]
    return cause.position > effect.position


def in_order(groups: Sequence[Group], first: Group | None = None) -> list[Group]:
    """Sort by importance, with each cause before its consequences. A cause ranks as high as they do."""
    effects: dict[Group | None, list[Group]] = defaultdict(list)
    for group in groups:
        effects[group.cause].append(group)
    ranks = {group: _rank(group) for group in groups}
    weights: Counter[Group] = Counter()
    for group in groups:
        for ancestor in group.ancestors():
            ranks[ancestor] = min(ranks[ancestor], ranks[group])
            weights[ancestor] += 1

    def importance(group: Group) -> tuple[object, ...]:
        latest = max((o.span[1] for o in group.occurrences if o.span), default=0)
        lead = group.lead
        return group is not first, ranks[group], not weights[group], lead.layer, -latest, lead.position

    ordered, stack = [], sorted(effects[None], key=importance)[::-1]
    while stack:
        ordered.append(stack.pop())
        stack += sorted(effects[ordered[-1]], key=importance)[::-1]
    return ordered


def _rank(group: Group) -> tuple[int, bool, bool]:
    return SEVERITY_RANK[group.severity], not group.ongoing, group.lead.previous_session
