"""All that a watch knows: the history, the last snapshot and the followed logs."""

import copy
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import PureWindowsPath

import msgspec

from raydoctor.bundle.manifest import HostEntry
from raydoctor.bundle.masking import learn_own_credentials
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import Target, complete_entry
from raydoctor.collect.logs import size_cap
from raydoctor.collect.settings import Settings
from raydoctor.collect.state.writing import store
from raydoctor.facts.history.samples import WatchEvent
from raydoctor.probe.log_files.secret_sources import SECRET_LOG_PREFIXES, opening_length
from raydoctor.probe.protocol import WireFrame
from raydoctor.redact.redactor import RedactionError, Redactor
from raydoctor.watch.history import History
from raydoctor.watch.log_tails import BUDGET, LogTails
from raydoctor.watch.monitor_stream import Lost, Message
from raydoctor.watch.recorded_data import RecordedData

_METRICS_SECONDS = 300


class Recording:
    def __init__(self, settings: Settings, redactor: Redactor) -> None:
        self.history = History()
        self.target: Target | None = None
        # When the last snapshot arrived. Until the first one, the secrets in the logs are unknown.
        self.snapshot_time: float | None = None
        self._settings, self._redactor = settings, redactor
        self.tails = LogTails(settings.literals, settings.user_logs, min(settings.max_size or BUDGET, BUDGET))
        self._arriving = {"host": Reply(), "cluster": Reply()}
        self._state, self._last_state = Reply(), Reply()
        # The watched host, and earlier ones whose lines are still kept.
        self._hosts: dict[str, HostEntry] = {}
        # The time and the metrics of recent snapshots. Rules take rates from the oldest.
        self._metrics: list[tuple[float, bytes]] = []
        learn_own_credentials(redactor)

    def take(self, time: float, news: Message) -> None:
        if isinstance(news, Target):
            self._connect(time, news)
        elif isinstance(news, Lost):
            self.history.lose_contact(time, news.reason)
        elif "part" in news.meta:
            self._arriving[news.meta["part"]].take(news, self._redactor)
        elif news.kind == "snapshot":
            self._complete_snapshot(time)
        elif news.kind == "secret":
            self._redactor.learn_secret(news.data.decode())
        elif news.kind == "usage":
            self.history.add_usage(time, msgspec.json.decode(news.data))
        elif news.kind == "gauges" and self.target:
            self.history.add_gauges(time, self.target.entry.name, msgspec.json.decode(news.data))
        else:
            self._follow(news)

    def past(self) -> RecordedData:
        tables = {path: msgspec.to_builtins(rows) for path, rows in self.history.tables().items()}
        host = self.target.entry.name if self.target else ""
        logs = self.tails.excerpts()
        if not self.snapshot_time:
            logs = [log for log in logs if log.host != host or not log.path.startswith("logs/")]
        wanted = {host, *(log.host for log in logs)}
        self._hosts = {name: entry for name, entry in self._hosts.items() if name in wanted}
        replies = {
            "cluster": self._last_state,
            f"hosts/{host}": self.target.survey if self.target else Reply(),
        }
        last_state = {
            f"{folder}/{name}": frame
            for folder, reply in replies.items()
            for name, frame in reply.files.items()
            if frame.kind == "json" and "/" not in name
        }
        hosts = copy.deepcopy(list(self._hosts.values()))
        state = Reply() if self.history.outage else self._state
        texts = {f"hosts/{host}/metrics-history.txt": text for _, text in self._metrics[:-1][:1]}
        return RecordedData(
            tables, texts, hosts, logs, last_state, state, self.snapshot_time or 0, self._settings.user_logs
        )

    def stage(self, writer: BundleWriter) -> None:
        """Stage a bundle from the recorded data. Its time is that of the last snapshot."""
        target, state, manifest, past = self.target, self._state, writer.manifest, self.past()
        assert target
        if self.snapshot_time:
            manifest.started_at = datetime.fromtimestamp(int(self.snapshot_time), timezone.utc)
        manifest.gcs_address = target.cluster.get("gcs_address")
        manifest.live = bool(state.files) or any(
            row["role"] in ("raylet", "gcs_server") for row in target.survey.rows("processes.json")
        )
        about = self._last_state.info | state.info
        manifest.session = about.get("session") or _name(target.entry.session_dir) or None
        manifest.ray_version, manifest.python_version = about.get("ray_version"), about.get("python_version")
        store(state, None, writer, self._settings.user_logs)
        store(target.survey, target.entry.name, writer)
        past.add_history(writer)
        log_bytes = sum(len(frame.data) for log in past.logs for frame in log.frames)
        size_cap.log_budgets(writer, self._settings.max_size, {target.entry.name: log_bytes})
        past.fill_gaps(writer)

    def _connect(self, time: float, target: Target) -> None:
        old, session = self.target, target.entry.session_dir
        restarted = old is not None and _name(old.entry.session_dir) != _name(session)
        if restarted:
            text = f"Ray was restarted, as {_name(session)}."
            self.history.note(WatchEvent(time=time, kind="restart", text=text))
        self.tails.start_again(target.entry.name, new_session=restarted)
        if session:
            self._hosts[target.entry.name] = target.entry
        for name in (target.entry.name, *self._settings.access.hosts):
            self._redactor.learn_identity("host", name.rpartition("@")[2])
        self._arriving = {"host": Reply(), "cluster": Reply()}
        self.target, self._state, self.snapshot_time, self._metrics = target, Reply(), None, []

    def _complete_snapshot(self, time: float) -> None:
        target, survey, self._state = self.target, self._arriving["host"], self._arriving["cluster"]
        assert target
        self._arriving, self.snapshot_time = {"host": Reply(), "cluster": Reply()}, time
        if "nodes.json" in self._state.files:
            self._last_state = self._state
        for user in survey.info.get("users", []):
            self._redactor.learn_identity("user", user)
        # Only the first survey of a connection lists the packages.
        if packages := target.survey.files.get("packages.txt"):
            survey.files.setdefault("packages.txt", packages)
        survey.info = target.survey.info | survey.info | {"logs": []}
        target.survey = survey
        self._metrics = [reading for reading in self._metrics if reading[0] > time - _METRICS_SECONDS]
        if metrics := survey.files.get("metrics.txt"):
            self._metrics.append((time, metrics.data))
        complete_entry(target, self._state.rows("nodes.json"))

    def _follow(self, frame: WireFrame) -> None:
        name = PureWindowsPath(frame.meta["name"]).name
        with suppress(RedactionError):
            if frame.data and (length := opening_length(name)):
                if frame.meta["offset"] == 0:
                    self._redactor.learn(frame.data[:length])
            elif frame.data and name.startswith(SECRET_LOG_PREFIXES):
                self._redactor.learn(frame.data)
        self.tails.take(frame)


def _name(session_dir: str | None) -> str:
    return PureWindowsPath(session_dir or "").name
