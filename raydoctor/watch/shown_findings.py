"""Which findings a watch has already shown."""

from raydoctor.diagnosis.model import SEVERITY_RANK, Finding
from raydoctor.diagnosis.same_finding import Identity, identities

_REMEMBERED = 10_000


class ShownFindings:
    def __init__(self) -> None:
        # The highest severity that each finding has had, least recently seen first.
        self._ranks: dict[Identity, int] = {}

    def is_new(self, finding: Finding) -> bool:
        """Return True for a new finding, and for one that has become more severe."""
        names, rank = identities(finding), SEVERITY_RANK[finding.severity]
        earlier = [self._ranks.pop(name) for name in names if name in self._ranks]
        self._ranks.update(dict.fromkeys(names, min([rank, *earlier])))
        while len(self._ranks) > _REMEMBERED:
            del self._ranks[next(iter(self._ranks))]
        return all(rank < before for before in earlier)

    def start_session(self) -> None:
        """Report faults again in a new Ray session. Old findings are still recognized by their lines."""
        self._ranks = {name: rank for name, rank in self._ranks.items() if len(name) > 2}
