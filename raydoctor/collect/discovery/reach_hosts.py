"""The first half of a collection: reach every host and read its small sources. Nothing is written yet."""

import ntpath
import shutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from raydoctor import phrases
from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.connections import Connections
from raydoctor.collect.connectors.base import create_connectors
from raydoctor.collect.discovery.entry_point import EntryPointFinder
from raydoctor.collect.discovery.replies import Reply, ask
from raydoctor.collect.discovery.routes import known_nodes, plan_routes
from raydoctor.collect.discovery.targets import (
    EntryPoint,
    Route,
    Target,
    complete_entry,
    folder_target,
    is_named,
    scan_host,
    session_name,
)
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.collect.transports.threads import in_background
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json
from raydoctor.probe.sessions import EARLIER_LOGS

# Of the time left when each phase starts: finding the first hosts, all small sources, the cluster's state.
_ENTRY_SHARE, _SURVEY_SHARE, _STATE_SHARE = 0.3, 0.7, 0.6


@dataclass
class Discovered:
    entry: EntryPoint = field(default_factory=EntryPoint)
    state: Reply = field(default_factory=Reply)
    targets: list[Target] = field(default_factory=list)
    # To the hosts that the entry point does not include.
    routes: list[Route] = field(default_factory=list)
    gaps: list[Outcome] = field(default_factory=list)

    @property
    def answered(self) -> bool:
        """True if any source of the cluster's state answered, even if only to say that the GCS is down."""
        return bool(self.state.files) or "last_known_nodes" in self.state.info


class Discovery:
    def __init__(self, connections: Connections) -> None:
        self._connections, self._settings = connections, connections.settings
        self._redactor, self._connectors = connections.redactor, create_connectors(connections)
        self._found = Discovered()
        self._claims = threading.Lock()

    def survey(self, deadline: Deadline, progress: Callable[[str], None]) -> Discovered:
        if self._settings.session_dir:
            return self._list_folder(self._settings.session_dir, deadline)
        progress("Looking for Ray")
        found, entry = self._found, self._enter(deadline)
        deadline = deadline.part(_SURVEY_SHARE)
        progress("Reading the cluster's state, processes and stacks" if entry.head else "Reading processes")
        platforms, pool = self._connections.platforms, self._connections.pool(len(entry.targets))
        work: list[Future[None]] = [
            in_background(partial(each.read, deadline.part(0.9), self._redactor)) for each in platforms
        ]
        # Which hosts --node means is known only from the state.
        early = [] if self._settings.nodes else entry.targets
        work += [pool.submit(self._visit, target, deadline) for target in early]
        self._route(deadline.share(_STATE_SHARE))
        if not early:
            work += [pool.submit(self._visit, target, deadline) for target in found.targets]
        if found.routes:
            progress(f"Reaching {phrases.plural(len(found.routes), 'more host')}")
        pool = self._connections.pool(len(found.routes))
        work += [pool.submit(self._follow, route, deadline) for route in found.routes]
        for each in work:
            each.result()
        self._complete_state(deadline)
        if not (found.targets or found.answered or self._connections.platforms):
            reasons = [found.state.complaint, *(gap.reason for gap in found.gaps), "no answer"]
            raise RaydoctorError(f"Nothing to collect: {next(filter(None, reasons))}.")
        return found

    def plan(self, deadline: Deadline) -> Discovered:
        """For --dry-run: read the state, plan the routes and list the first hosts' logs. No task runs."""
        if self._settings.session_dir:
            return self._list_folder(self._settings.session_dir, deadline)
        self._enter(deadline)
        self._route(deadline.share(_STATE_SHARE))

        def list_logs(target: Target) -> None:
            request = {"step": "listing", "logs": f"{target.entry.session_dir}/logs"}
            target.survey = ask(target.transport, request, deadline.share(0.9), self._redactor)

        list(self._connections.pool(len(self._found.targets)).map(list_logs, self._found.targets))
        return self._found

    def _list_folder(self, folder: Path, deadline: Deadline) -> Discovered:
        target = folder_target(self._connections.local(), folder)
        request = {"step": "listing", **target.cluster}
        target.survey = ask(target.transport, request, deadline.share(0.5), self._redactor)
        if not target.survey.info.get("logs"):
            raise RaydoctorError(
                f"Found no logs in {target.cluster['logs']}: {target.survey.complaint or 'it is empty'}."
            )
        return Discovered(targets=[target])

    def _enter(self, deadline: Deadline) -> EntryPoint:
        finder = EntryPointFinder(self._connections, self._connectors, deadline.part(_ENTRY_SHARE))
        self._found.entry = finder.find()
        return self._found.entry

    def _route(self, seconds: float) -> None:
        """Read the cluster's state and plan the routes. The state comes first, because a task changes it."""
        found, entry, wanted = self._found, self._found.entry, self._settings.nodes
        if entry.head:
            found.state = self._read_state(entry.head, seconds)
        nodes = known_nodes(found.state)
        for target in entry.targets:
            complete_entry(target, nodes)
            names = (target.label, target.entry.name, *target.entry.addresses)
            if not wanted or is_named(wanted, names, target.entry.node_ids):
                found.targets.append(target)
        found.routes, unreachable = plan_routes(self._connectors, entry, found.state, wanted)
        missed = [gap for gap in entry.gaps if not wanted or not gap.host or gap.host in wanted]
        found.gaps += [*missed, *unreachable]
        if wanted and not (found.targets or found.routes or found.gaps):
            known = [*(target.entry.name for target in entry.targets), *(node["node_ip"] for node in nodes)]
            raise RaydoctorError(f"--node {phrases.listing(wanted)} is none of {phrases.listing(known, 10)}.")

    def _read_state(self, head: Target, seconds: float) -> Reply:
        request = {"step": "cluster", "cluster": head.cluster, "sources": self._settings.sources}
        return ask(head.transport, request, seconds, self._redactor)

    def _follow(self, route: Route, deadline: Deadline) -> None:
        """Try each transport in turn, until one lists the host's logs."""
        gaps = route.gaps
        for index, transport in enumerate(route.transports):
            fallbacks = route.transports[index + 1 :]
            try:
                target = self._reach(route, transport, deadline.share(0.4 if fallbacks else 0.8))
                if not self._claim(target):
                    return
                self._visit(target, deadline)
                if "logs" in target.survey.info or (target.survey.files and not fallbacks):
                    target.fallbacks, target.gaps = fallbacks, gaps
                    return
                with self._claims:
                    self._found.targets.remove(target)
                raise TransportError(target.survey.complaint)
            except TransportError as error:
                gaps.append(Outcome(source=transport.via, status="failed", reason=str(error)))
        reason = "; ".join(f"by {gap.source}: {gap.reason}" for gap in gaps)
        self._found.gaps.append(
            Outcome(source="host", host=route.address, status="failed", reason=f"not reached {reason}")
        )

    def _reach(self, route: Route, transport: Transport, seconds: float) -> Target:
        known = self._found.entry.head.cluster if self._found.entry.head else {}
        session = self._found.state.info.get("session") or session_name(known)
        temp_dirs = [ntpath.dirname(known["session_dir"])] if "session_dir" in known else []
        scan = scan_host(transport, route.address, seconds, self._redactor, temp_dirs)
        cluster = scan.cluster(session=session if transport.runs_probe else None)
        if not cluster:
            raise TransportError("the host there has no session of this cluster")
        target = scan.target(cluster)
        target.entry.addresses = list(dict.fromkeys([route.address, *target.entry.addresses]))
        return target

    def _claim(self, target: Target) -> bool:
        """Add the target. Return False if its host has already been reached under another address."""
        with self._claims:
            twins = (
                each for each in self._found.targets if target.identity and each.identity == target.identity
            )
            if twin := next(twins, None):
                twin.entry.addresses = list(dict.fromkeys([*twin.entry.addresses, *target.entry.addresses]))
            else:
                self._found.targets.append(target)
        return not twin

    def _visit(self, target: Target, deadline: Deadline) -> None:
        settings, is_here = self._settings, target.transport.is_local
        request: Json = {
            "step": "visit",
            "cluster": target.cluster,
            "running_sessions": list(target.others),
            "earlier_sessions": settings.earlier_sessions if is_here else [],
            "py_spy": shutil.which("py-spy", path=Path(sys.executable).parent) if is_here else None,
            **{name: getattr(settings, name) for name in ("sample", "profile", "native", "perf", "sources")},
        }
        target.survey = ask(target.transport, request, deadline.share(), self._redactor)
        info = target.survey.info
        previous = {"session_dir": info.get("previous_logs", "").removesuffix("/logs")}
        # The session before may be another run's, or another Slurm job's.
        if "previous_logs" in info and (settings.session or not self._connections.may_own(previous)):
            del info["previous_logs"]
            info["logs"] = [log for log in info["logs"] if log["name"].startswith(("logs/", EARLIER_LOGS))]

    def _complete_state(self, deadline: Deadline) -> None:
        """Read the state again from the head if needed. By default the dashboard listens only there."""
        found, state = self._found, self._found.state
        heads = [
            target
            for target in found.targets
            if "is_head" in target.cluster and target is not found.entry.head
        ]
        if state.status("gcs") != "ok" or state.status("dashboard") == "ok" or not heads:
            return
        better = self._read_state(heads[0], deadline.share())
        if better.status("dashboard") == "ok":
            # A second reading of these would show raydoctor's own tasks.
            first = ("autoscaler.json", "ray-status.txt", "ray-memory.txt", "worker-stats.json")
            better.files.update((name, state.files[name]) for name in first if name in state.files)
            found.state = better
