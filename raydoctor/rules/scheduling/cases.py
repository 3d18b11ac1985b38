"""Each request that text tells of, set against the figures in the same text."""

from dataclasses import dataclass

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.model import Snapshot
from raydoctor.facts.base import Facts, view
from raydoctor.facts.scheduling.resources import Resources, fits, group_of, lacking, plain, quantity
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing
from raydoctor.rules.base import Observation, Severity, subjects
from raydoctor.rules.scheduling.requests import Request
from raydoctor.rules.scheduling.supply import Supply
from raydoctor.rules.scheduling.told import Told, is_over, last_told, live, told


@dataclass
class Case:
    entry: Told
    status: Snapshot
    supply: Supply

    @property
    def request(self) -> Request:
        return self.entry.request

    @property
    def asked(self) -> Resources:
        return plain(self.request.total)

    @property
    def shortfall(self) -> str:
        """Why it cannot fit, where the input's figures show that."""
        if not self.request.bundles:
            return ""
        if self.status.nodes and not self._names_hidden(self.asked) and not self.supply.is_possible:
            return self.supply.why_impossible()
        if self.supply.types_known and self.supply.scaling_helps:
            return ""
        has = next((complaint.has for complaint in self.entry.complaints if complaint.has), None)
        has = has or {name: usage.total for name, usage in self.status.usage.items()}
        short = [name for name in lacking(self.asked, has) if name in has or self._would_be_listed(name)]
        if not short:
            return self._unused_yet_waiting
        needs = listing(quantity(name, self.asked[name]) for name in short)
        return (
            f"It needs {needs}, and the whole cluster has "
            f"{listing(quantity(n, has.get(n, 0)) for n in short)}."
        )

    @property
    def _unused_yet_waiting(self) -> str:
        """What waits in a cluster that has nothing to do cannot be waiting for its turn."""
        status, nodes = self.status, sum(self.status.node_counts.values())
        if not (self.entry.listed and status.usage) or status.in_use or status.pending:
            return ""
        if hidden := [name for name in self.asked if self._names_hidden({name: 1})]:
            return f"Nothing is in use and the rest of it is there, so no node that fits has `{hidden[0]}`."
        for shape, _ in self.request.units if nodes > 1 else ():
            average = {name: status.usage[name].total / nodes for name in shape if name in status.usage}
            if short := [name for name in lacking(shape, average) if name in average]:
                return (
                    f"Nothing is in use, but {quantity(short[0], shape[short[0]])} must be on one node, and "
                    f"the {nodes} nodes have {quantity(short[0], round(average[short[0]], 1))} on average."
                )
        if self.request.strategy == "STRICT_SPREAD" and 0 < nodes < self.request.size:
            return f"STRICT_SPREAD needs {self.request.size} separate nodes, and there are {nodes}."
        return ""

    @property
    def fits_a_node(self) -> bool:
        """Some node is at least as large as the average."""
        nodes = sum(self.status.node_counts.values())
        average = {name: usage.total / nodes for name, usage in self.status.usage.items()} if nodes else {}
        sizes = [node.total for node in self.status.nodes] or [average]
        return bool(self.asked) and any(fits(self.asked, size) for size in sizes)

    def _names_hidden(self, shape: Resources) -> bool:
        """`ray status` leaves these out of its usage."""
        return any(name.startswith(("node:", "accelerator_type:")) for name in shape)

    def _would_be_listed(self, name: str) -> bool:
        return "memory" in self.status.usage and not self._names_hidden({name: 1})

    def usage_evidence(self) -> list[Evidence]:
        return [self.status.usage[name].evidence for name in self.asked if name in self.status.usage]

    def observation(self, severity: Severity, title: str, summary: str, remedy: str) -> Observation:
        entry = self.entry
        return Observation(
            severity=severity,
            title=title,
            summary=" ".join(summary.split()),
            remedy=remedy,
            evidence=entry.evidence + self.usage_evidence(),
            repeats=[complaint.hit.cite() for complaint in entry.complaints],
            key=f"told {self.request}",
            subjects=self.request.subjects
            | subjects(*(("group", c.hit.groups.get("group")) for c in entry.complaints)),
            count=entry.count,
            first_seen=entry.first_seen,
            last_seen=max(
                filter(None, (entry.last_seen, self.status.time if entry.listed else None)), default=None
            ),
            ongoing=bool(entry.listed),
            details={"bundles": [{"resources": s, "count": n} for s, n in self.request.bundles]},
        )


@view
def all_cases(facts: Facts) -> list[Case]:
    status, config = last_told(facts), autoscaler_config(facts)
    entries = [entry for entry in told(facts) if not is_bookkeeping(entry)]
    return [Case(entry, status, Supply(entry.request, status, config)) for entry in entries]


def is_bookkeeping(entry: Told) -> bool:
    """No node type has a group's own resources, and no node has them until the group is placed."""
    asked = entry.request.total
    return bool(group_of(asked)) and not (plain(asked) and entry.complained("taken"))


def present_cases(facts: Facts) -> list[Case]:
    cases = [case for case in all_cases(facts) if not is_over(facts, case.entry)]
    return [case for case in cases if case.entry.complained("gave-up")] if live(facts) else cases
