"""The filters `--node`, `--job` and `--since`."""

from collections.abc import Iterable
from datetime import datetime, timezone

from msgspec import Struct

from raydoctor.text.short_ids import is_short_for


class Scope(Struct, frozen=True):
    nodes: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    # Either a moment, in seconds since the epoch, or a span back from the end of the input.
    since: float | None = None
    last_seconds: float | None = None

    def start(self, end_of_input: float | None) -> float | None:
        return end_of_input - self.last_seconds if end_of_input and self.last_seconds else self.since

    def as_flags(self, only: Iterable[str] = (), ignore: Iterable[str] = ()) -> dict[str, list[str]]:
        """Return the command line's flags that narrow a report in this way."""
        since = [f"{self.last_seconds:.0f}s"] if self.last_seconds else []
        since += [datetime.fromtimestamp(self.since, timezone.utc).isoformat()] if self.since else []
        flags = {
            "--node": self.nodes,
            "--job": self.jobs,
            "--since": since,
            "--rule": only,
            "--ignore": ignore,
        }
        return {flag: list(values) for flag, values in flags.items() if values}

    def admits(self, ids: dict[str, set[str]]) -> bool:
        """Return whether the ids pass the filters. Something with no known node or job always passes."""
        jobs, nodes = ids.get("job", set()), ids.get("node", set())
        names = ids.get("address", set()) | ids.get("host", set())
        in_job = not (self.jobs and jobs) or any(_names_job(wanted, jobs) for wanted in self.jobs)
        on_node = any(wanted in names or _starts(wanted, nodes) for wanted in self.nodes)
        return in_job and (on_node or not (self.nodes and (nodes or names)))


def _starts(prefix: str, ids: Iterable[str]) -> bool:
    return any(is_short_for(prefix, full) for full in ids)


def _names_job(wanted: str, jobs: set[str]) -> bool:
    """Return whether `wanted` names one of the jobs. Only a generated id may be shortened."""
    return wanted in jobs or _starts(wanted, (job for job in jobs if job.startswith("raysubmit_")))
