"""One collection. Small sources come first, so that their secrets are known before anything is written."""

import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from raydoctor import phrases
from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect import budget
from raydoctor.collect.log_choice import ERROR_LITERALS, choose_logs
from raydoctor.collect.log_intake import receive_logs
from raydoctor.collect.replies import Reply, ask
from raydoctor.collect.settings import Deadline, Settings
from raydoctor.collect.state_intake import store
from raydoctor.collect.targets import Target, find_target, folder_target
from raydoctor.collect.transports.base import TransportError
from raydoctor.collect.transports.local import local_transport
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json

_CONCURRENCY = 16


class Collector:
    """Stages a cluster in `writer`. `progress` hears what is under way; `notes` is for afterwards."""

    def __init__(self, settings: Settings, writer: BundleWriter, progress: Callable[[str], None]) -> None:
        self.notes: list[str] = []
        self._settings, self._writer, self._progress = settings, writer, progress
        self._deadline = Deadline(settings.timeout)
        self._state = Reply()
        self._targets: list[Target] = []

    def run(self) -> None:
        budget.check_cap(self._settings.max_size)
        transport = local_transport()
        with ThreadPoolExecutor(_CONCURRENCY) as pool:
            try:
                if self._settings.session_dir:
                    self._list_folder(folder_target(transport, self._settings.session_dir))
                else:
                    self._progress("Looking for Ray")
                    seconds = self._deadline.share(0.25)
                    self._survey(
                        find_target(transport, self._address(), seconds, self._writer.redactor), pool
                    )
                self._store_small_sources()
                self._collect_logs(pool)
            finally:
                transport.close()

    def _address(self) -> str | None:
        return self._settings.access.gcs_address

    def _ask(self, target: Target, request: Json, share: float) -> Reply:
        return ask(target.transport, request, self._deadline.share(share), self._writer.redactor)

    def _list_folder(self, target: Target) -> None:
        target.survey = self._ask(target, {"step": "listing", **target.cluster}, 0.5)
        if not target.survey.info.get("logs"):
            reasons = [target.survey.failure, *(outcome.reason for outcome in target.survey.outcomes)]
            raise RaydoctorError(
                f"Found no logs in {target.cluster['logs']}: {next(filter(None, reasons), 'it is empty')}."
            )
        self._targets = [target]

    def _survey(self, target: Target, pool: ThreadPoolExecutor) -> None:
        address = target.cluster.get("gcs_address")
        if others := list(filter(None, target.others.values())):
            self.notes.append(f"This host also runs Ray at {phrases.listing(others)}; --address picks one.")
        if not address:
            self.notes.append(
                f"No Ray cluster is running here: this is the last session, {target.entry.session_dir}."
            )
        self._progress(
            "Reading the cluster's state, processes and stacks" if address else "Reading processes"
        )
        state = (
            pool.submit(self._ask, target, {"step": "cluster", "cluster": target.cluster}, 0.6)
            if address
            else None
        )
        if target.entry.session_dir:
            target.survey = self._ask(target, self._survey_request(target), 0.6)
            self._targets = [target]
        self._state = state.result() if state else Reply()
        if not self._targets and not self._state.files:
            reasons = [self._state.failure, *(outcome.reason for outcome in self._state.outcomes)]
            raise RaydoctorError(f"Nothing to collect: {next(filter(None, reasons), 'no answer')}.")
        self._writer.manifest.gcs_address = address
        self._writer.manifest.live = target.live or bool(self._state.files)

    def _survey_request(self, target: Target) -> Json:
        settings = self._settings
        return {
            "step": "survey",
            "cluster": target.cluster,
            "running_sessions": list(target.others),
            "py_spy": shutil.which("py-spy", path=Path(sys.executable).parent),
            **{name: getattr(settings, name) for name in ("sample", "profile", "native", "perf")},
        }

    def _store_small_sources(self) -> None:
        manifest, redactor = self._writer.manifest, self._writer.redactor
        for target in self._targets:
            redactor.learn_identity("host", target.entry.name)
            for user in target.survey.info.get("users", []):
                redactor.learn_identity("user", user)
            complete_entry(target, self._state.rows("nodes.json"))
            manifest.hosts.append(target.entry)
            manifest.session = manifest.session or Path(target.entry.session_dir or "").name
        manifest.session = self._state.info.get("session", manifest.session)
        manifest.ray_version = self._state.info.get("ray_version")
        manifest.python_version = self._state.info.get("python_version")
        store(self._state, None, self._writer, self._settings.user_logs)
        for target in self._targets:
            store(target.survey, target.entry.name, self._writer)

    def _collect_logs(self, pool: ThreadPoolExecutor) -> None:
        settings = self._settings
        names = [{job.get("job_id"), job.get("submission_id")} for job in self._state.rows("jobs.json")]
        jobs = {
            *settings.jobs,
            *(name for pair in names if pair & set(settings.jobs) for name in pair if name),
        }
        chosen = {
            target.entry.name: choose_logs(
                target.survey.info.get("logs", []), jobs, settings.since, settings.user_logs
            )
            for target in self._targets
        }
        sizes = {host: sum(log["size"] for log in logs) for host, logs in chosen.items()}
        budgets = budget.log_budgets(self._writer, settings.max_size, sizes)
        count = sum(map(len, chosen.values()))
        self._progress(f"Reading {phrases.plural(count, 'log')} ({phrases.size(sum(sizes.values()))})")

        def receive(target: Target) -> None:
            host = target.entry.name
            literals = [*settings.literals, *ERROR_LITERALS]
            request = {"step": "logs", "logs": chosen[host], "budget": budgets[host], "literals": literals}
            try:
                receive_logs(target.transport, request, self._deadline.share(0.9), host, self._writer)
            except TransportError as error:
                self._writer.record(Outcome(source="logs", host=host, status="partial", reason=str(error)))

        list(pool.map(receive, self._targets))


def complete_entry(target: Target, nodes: list[Json]) -> None:
    entry = target.entry
    previous = target.survey.info.get("previous_logs")
    entry.previous_session_dir = previous.removesuffix("/logs") if previous else None
    # An old raylet's arguments do not name its node, and a dead raylet has none.
    here = [node["node_id"] for node in nodes if node.get("node_ip") in entry.addresses]
    entry.node_ids = list(dict.fromkeys(entry.node_ids + here))
