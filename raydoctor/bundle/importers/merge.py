"""Step 4: merge several bundles into one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import msgspec

from raydoctor.bundle.importers.limits import Intake
from raydoctor.bundle.manifest import HostEntry
from raydoctor.bundle.model import MANIFEST, REPORT, Bundle, Member

_FIRST_KNOWN = ("ray_version", "python_version", "started_at", "finished_at", "session", "gcs_address")


def merge(bundles: Sequence[Bundle], intake: Intake) -> Bundle:
    """If two bundles have the same host or table, the one that was collected later is kept."""
    ordered = sorted(bundles, key=_collected_at, reverse=True)
    manifest = msgspec.structs.replace(ordered[0].manifest, hosts=[], sources=[], files=[])
    hosts: dict[str, HostEntry] = {}
    members: dict[str, Member] = {}
    for bundle in ordered:
        for key in _FIRST_KNOWN:
            setattr(manifest, key, getattr(manifest, key) or getattr(bundle.manifest, key))
        names = _add_hosts(bundle, hosts)
        entries = {entry.path: entry for entry in bundle.manifest.files}
        for member in {member.path: member for member in bundle.members}.values():
            path = _new_path(member, names, members)
            if path not in members:
                members[path] = (
                    member if path == member.path else replace(member, path=path, origin=member.cited_as)
                )
                if entry := entries.get(member.path):
                    manifest.files.append(msgspec.structs.replace(entry, path=path))
            elif not member.host and path not in (MANIFEST, REPORT) and not member.is_log:
                intake.note(
                    member.cited_as, "another input has this table too; `raydoctor diff` compares two"
                )
        manifest.sources += bundle.manifest.sources
    manifest.hosts = list(hosts.values())
    manifest.sources += intake.gaps
    return Bundle(manifest, list(members.values()))


def _collected_at(bundle: Bundle) -> float:
    return bundle.manifest.started_at.timestamp() if bundle.manifest.started_at else 0


def _add_hosts(bundle: Bundle, hosts: dict[str, HostEntry]) -> dict[str, str]:
    """Add the bundle's hosts to `hosts`, and return a map from their old names to their new ones."""
    names = {}
    earlier = list(hosts.values())
    for host in bundle.manifest.hosts:
        if same := next((other for other in earlier if _same_host(host, other)), None):
            same.previous_session_dir = same.previous_session_dir or host.previous_session_dir
            names[host.name] = same.name
        else:
            names[host.name] = name = next(name for name in _variants(host.name) if name not in hosts)
            hosts[name] = msgspec.structs.replace(host, name=name)
    return names


def _same_host(host: HostEntry, other: HostEntry) -> bool:
    if set(host.node_ids) & set(other.node_ids):
        return True
    only_previous = host.previous_session_dir and not host.session_dir
    return bool(only_previous and host.name == other.name and not other.previous_session_dir)


def _new_path(member: Member, names: dict[str, str], members: dict[str, Member]) -> str:
    if member.host:
        return f"hosts/{names.get(member.host, member.host)}/{member.path.split('/', 2)[2]}"
    if member.is_pasted and member.path in members and members[member.path].cited_as != member.cited_as:
        # The name is kept, since it may say who wrote the file.
        paths = (f"text/{number}/{member.path.partition('/')[2]}" for number in count(2))
        return next(path for path in paths if path not in members)
    return member.path


def _variants(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))
