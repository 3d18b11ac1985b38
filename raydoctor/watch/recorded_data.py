"""What a watch adds to a bundle."""

import time
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import PurePosixPath

import msgspec

from raydoctor import phrases
from raydoctor.bundle.manifest import HostEntry, Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.logs.writing import add_log
from raydoctor.collect.state.user_output import drop_quoted_output
from raydoctor.collect.state.writing import store
from raydoctor.probe.protocol import WireFrame
from raydoctor.watch.log_tails import TailExcerpt

LAST_STATE = "history/last-state"
_MAIN_TABLES = ("nodes.json", "actors.json", "tasks.json", "autoscaler.json")


@dataclass(frozen=True)
class RecordedData:
    """A copy of what the watch has recorded, which another thread can add to a bundle."""

    tables: dict[str, object]
    texts: dict[str, bytes]
    hosts: list[HostEntry]
    logs: list[TailExcerpt]
    # The last tables that were read, by their path in a bundle.
    last_state: dict[str, WireFrame]
    # The last snapshot's cluster state. Empty if the GCS has stopped answering since.
    state: Reply
    state_time: float
    user_logs: bool

    def add_history(self, writer: BundleWriter) -> None:
        for path, rows in self.tables.items():
            writer.add_json(path, rows)
        for path, text in self.texts.items():
            writer.add(path, [text])

    def replace_late_state(self, writer: BundleWriter) -> None:
        """If the last collection timed out on some tables, replace all of them with the last snapshot's."""
        manifest, staged = writer.manifest, writer.staged()
        reached = any(outcome.source == "gcs" and outcome.status == "ok" for outcome in manifest.sources)
        incomplete = {f"{each.source}.json" for each in manifest.sources if each.status != "ok"}

        def is_late(name: str) -> bool:
            member = staged.get(f"cluster/{name}")
            return not member or (name in incomplete and member.size < len(self.state.files[name].data) / 2)

        late = any(is_late(name) for name in _MAIN_TABLES if name in self.state.files)
        if not (reached and late):
            return
        for member in staged.members:
            if member.area == "cluster" and member.path.endswith(".json"):
                writer.remove(member.path)
        replaced = {outcome.source for outcome in self.state.outcomes}
        manifest.sources = [each for each in manifest.sources if each.host or each.source not in replaced]
        store(self.state, None, writer, self.user_logs)
        age = phrases.duration(time.time() - self.state_time)
        reason = f"it did not come in time, so the tables are those that the watch read {age} earlier"
        writer.record(Outcome(source="cluster state", status="partial", reason=reason))
        manifest.started_at = datetime.fromtimestamp(int(self.state_time), timezone.utc)
        manifest.ray_version = self.state.info.get("ray_version")
        manifest.python_version = self.state.info.get("python_version")

    def fill_gaps(self, writer: BundleWriter) -> None:
        """Add the logs and the state that the bundle lacks."""
        staged = writer.staged()

        def lacks(path: str) -> bool:
            return staged.get(writer.redactor.text(path)) is None

        collected = {host.name for host in writer.manifest.hosts}
        writer.manifest.hosts += [host for host in self.hosts if host.name not in collected]
        for log in self.logs:
            if lacks(path := f"hosts/{log.host}/{log.path}"):
                add_log(writer, path, log.about, log.frames)
        # Old state has its own folder, because rules would read it as current.
        for path in filter(lacks, self.last_state):
            rows = msgspec.json.decode(self.last_state[path].data)
            if path == "cluster/jobs.json" and not self.user_logs:
                drop_quoted_output(rows)
            writer.add_json(f"{LAST_STATE}/{PurePosixPath(path).name}", rows)
