"""Find Ray's log folders among files, and show each as a host's logs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from raydoctor.bundle.importers import history_server, host_identity
from raydoctor.bundle.importers.limits import Intake
from raydoctor.bundle.manifest import HostEntry, Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.text.encoding import as_utf8
from raydoctor.text.lazy_regex import lazy_regex

RAY_LOG = lazy_regex(
    r"(?:raylet|gcs_server|monitor|log_monitor|dashboard\w*|runtime_env_agent|ray_client_server\w*|ray-data"
    r"|(?:python-core-|io_)?(?:worker|driver)-[0-9a-f]{40}.*|(?:job-driver|runtime_env_setup|agent)-.+"
    r"|event_[A-Z_]+\d*)(?:\.\d+)?\.(?:out|err|log)(?:\.\d+)?$"
)
SUBFOLDERS = ("old", "events", "export_events", "jobs", "serve", "ray-data", "train")
_EXTRAS = {"pip_packages.txt": "packages.txt", "process_info.txt": "process-info.txt"}
# What people save beside the logs, such as the output of `ps`.
_SAVED_TEXT = lazy_regex(r"(?!debug_state)(?:[^.]+|.+\.(?:txt|md|ya?ml|ipynb))$")
_SESSION = lazy_regex(r"session_(?:latest|\d{4}-\d\d-\d\d_[\d_-]+)")
_DUMP = lazy_regex(r"ray_(?:head|node)_(.+)\.tar\.gz")
_NODE_ID = lazy_regex(r"[0-9a-f]{56}")
_ARCHIVE_SUFFIX = lazy_regex(r"(?:\.tar)?\.(?:zip|tgz|tar|tzst|gz|bz2|xz|zstd?)$")
_GENERIC_NAME = lazy_regex(r"(?:prev-|ray[-_]?)?logs?|tmp|ray|local_node|session_.*")

Parts = tuple[str, ...]


@dataclass
class _LogFolder:
    parts: Parts
    # Each file's `path` is from this folder.
    logs: list[Member] = field(default_factory=list)
    # What `ray local-dump` adds, by its name in a bundle.
    extras: dict[str, Member] = field(default_factory=dict)

    @property
    def session(self) -> str:
        return next((part for part in reversed(self.parts) if _SESSION.fullmatch(part)), "")

    @property
    def home(self) -> Parts:
        """The folder that holds this session and the earlier ones."""
        above = self.parts[: self.parts.index(self.session)] if self.session else self.parts
        return tuple(part for part in above if part != "prev-logs")


def arrange(files: Iterable[Member], outside: Parts, intake: Intake) -> list[Bundle]:
    """Return a bundle for each host, and one for loose text. `outside` is the path of the input itself."""
    files, saved = history_server.separate(files)
    folders = {parts: _LogFolder(outside + parts) for parts in _log_folders(files)}
    loose = [file for file in files if not _place(file, folders)]
    homes = defaultdict(list)
    for folder in folders.values():
        homes[folder.home].append(folder)
    hosts = [host for siblings in homes.values() for host in _hosts(siblings, len(outside), intake)]
    history_server.complete(hosts, saved, intake)
    return [*hosts, Bundle(Manifest(), [as_text(file) for file in loose if file.size])]


def as_text(file: Member) -> Member:
    return _moved(file, f"text/{file.path}")


def _moved(file: Member, path: str) -> Member:
    """Give the file its path in the bundle, and convert its content to UTF-8."""
    return Member(path, file.size, partial(_utf8, file), file.cited_as)


def _utf8(file: Member) -> Iterator[bytes]:
    return as_utf8(file.chunks())


def _log_folders(files: list[Member]) -> list[Parts]:
    found: dict[Parts, None] = {}
    for file in files:
        *folder, name = file.path.split("/")
        if "logs" in folder and any(map(_SESSION.fullmatch, folder[: folder.index("logs")])):
            found[tuple(folder[: folder.index("logs") + 1])] = None
        elif RAY_LOG.match(name) or (name == "stdout.log" and folder):
            while folder and folder[-1] in SUBFOLDERS:
                folder.pop()
            found[tuple(folder)] = None
    return list(found)


def _place(file: Member, folders: dict[Parts, _LogFolder]) -> bool:
    """Give the file to the log folder that it belongs to, if any."""
    parts = tuple(file.path.split("/"))
    if parts[-1] in _EXTRAS and (beside := folders.get((*(p for p in parts[:-1] if p != "meta"), "logs"))):
        beside.extras[_EXTRAS[parts[-1]]] = file
        return True
    if _SAVED_TEXT.match(parts[-1]) and not {"node_events", "job_events"} & set(parts):
        return False
    for depth in range(len(parts) - 1, -1, -1):
        if folder := folders.get(parts[:depth]):
            folder.logs.append(replace(file, path="/".join(parts[depth:]), origin=file.cited_as))
            return True
    return False


def _hosts(folders: list[_LogFolder], outside: int, intake: Intake) -> Iterator[Bundle]:
    """Yield the latest session and the one before it, whose end often explains the restart."""
    by_session = defaultdict(list)
    for folder in folders:
        by_session[folder.session].append(folder)
    sessions = sorted(by_session, reverse=True)
    names = [{log.path for folder in by_session[session] for log in folder.logs} for session in sessions[:2]]
    # `zip -r` and `cp -r` turn the link into a copy.
    if sessions[0] == "session_latest" and len(names) == 2 and names[0] == names[1]:
        del sessions[0]
    for session, area in zip(sessions, ("logs", "previous-logs"), strict=False):
        yield from (_host(folder, area, outside) for folder in by_session[session])
    for session in sessions[2:]:
        intake.note(session, "it is older than the last two sessions; give its folder to analyze it")


def _host(folder: _LogFolder, area: str, outside: int) -> Bundle:
    host, manifest = host_identity.of_logs(folder.logs, folder.extras.get("packages.txt"))
    host.node_ids = host.node_ids or list(filter(_NODE_ID.fullmatch, folder.parts))[-1:]
    host.name = _name(folder.parts[outside:], host) or host.name or "local"
    manifest.hosts = [host]
    if area == "logs":
        manifest.session = (
            folder.session if folder.session not in ("", "session_latest") else manifest.session
        )
        host.session_dir = manifest.session
    else:
        manifest = Manifest(hosts=[host])
        # A restarted node has a new id, so the old id must not count as a node of the current cluster.
        host.previous_session_dir, host.node_ids = folder.session, []
    members = [_moved(log, f"hosts/{host.name}/{area}/{log.path}") for log in folder.logs]
    members += [_moved(file, f"hosts/{host.name}/{name}") for name, file in folder.extras.items()]
    return Bundle(manifest, members)


def _name(parts: Parts, host: HostEntry) -> str:
    """Name the host after the innermost folder or archive that has a specific name, such as a pod's."""
    for part in reversed(parts):
        if dump := _DUMP.fullmatch(part):
            return dump[1]
        if _NODE_ID.fullmatch(part):
            return host.name or f"node-{part[:8]}"
        if not _GENERIC_NAME.fullmatch(name := _ARCHIVE_SUFFIX.sub("", part)):
            return name
    return ""
