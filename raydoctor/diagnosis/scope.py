"""--node, --job and --since."""

from dataclasses import dataclass

from raydoctor.rules.base import Observation


@dataclass(frozen=True)
class Scope:
    nodes: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    # Either a moment, in seconds since the epoch, or a span back from the end of the input.
    since: float | None = None
    last_seconds: float | None = None

    def admits(self, observation: Observation, now: float | None) -> bool:
        """What cannot be placed in time, on a node or in a job stays in: narrowing must not hide it."""
        since = now - self.last_seconds if now and self.last_seconds else self.since
        if since and not observation.ongoing and observation.last_seen and observation.last_seen < since:
            return False
        jobs = {value for kind, value in observation.subjects if kind == "job"}
        places = {value for kind, value in observation.subjects if kind in ("node", "address", "host")}
        return all(
            not (wanted and known) or known & set(wanted)
            for wanted, known in ((self.jobs, jobs), (self.nodes, places))
        )
