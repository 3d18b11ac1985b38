"""Which findings a watch has already shown."""

from raydoctor.diagnosis.identity import Identity, identities
from raydoctor.diagnosis.model import SEVERITY_RANK, Finding

_REMEMBERED = 10_000


class Seen:
    def __init__(self) -> None:
        # The gravest rank that each has had, the longest unseen first.
        self._ranks: dict[Identity, int] = {}

    def is_news(self, finding: Finding) -> bool:
        """True the first time, and again if the finding has become more severe."""
        names, rank = identities(finding), SEVERITY_RANK[finding.severity]
        earlier = [self._ranks.pop(name) for name in names if name in self._ranks]
        self._ranks.update(dict.fromkeys(names, min([rank, *earlier])))
        while len(self._ranks) > _REMEMBERED:
            del self._ranks[next(iter(self._ranks))]
        return all(rank < before for before in earlier)

    def start_session(self) -> None:
        """The same fault in a new session is news. The old session's are still known by their lines."""
        self._ranks = {name: rank for name, rank in self._ranks.items() if len(name) > 2}
