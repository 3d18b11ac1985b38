"""Read what KubeRay's history server stores: logs in two layouts, and saved replies of the dashboard."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from raydoctor.bundle.importers.limits import Intake
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.bundle.reader import MAX_DOCUMENT_SIZE
from raydoctor.text.lazy_regex import lazy_regex

_SESSION = r"(?P<session>(?:.*/)?session_[^/]+/|)"
_NODE = r"(?P<node>[0-9a-f]{56})"
_LAYOUTS = (
    lazy_regex(rf"{_SESSION}{_NODE}/logs/(?P<rest>.+)"),
    lazy_regex(rf"{_SESSION}{_NODE}/(?P<rest>(?:node|job)_events/.+)"),
    # KubeRay 1.6 puts the node id below `logs`, not above it.
    lazy_regex(rf"{_SESSION}logs/{_NODE}/(?P<rest>.+)"),
    lazy_regex(rf"{_SESSION}(?P<rest>(?:node_events|job_events/[^/]+)/{_NODE}-.+)"),
)
_ENDPOINT = lazy_regex(r"(?:^|/)fetched_endpoints/(?:restful__)?(.+)")
_OFFSET = lazy_regex(r"([+-])([01]\d):?([0-5]\d)", re.ASCII)


def separate(files: Iterable[Member]) -> tuple[list[Member], list[Member]]:
    """Return the files, with each node's moved to `<session>/<node id>/logs/`, and then the saved replies."""
    others, saved = [], []
    for file in files:
        if _ENDPOINT.search(file.path):
            saved.append(file)
        elif found := next(filter(None, (layout.fullmatch(file.path) for layout in _LAYOUTS)), None):
            path = f"{found['session']}{found['node']}/logs/{found['rest']}"
            others.append(replace(file, path=path, origin=file.cited_as))
        else:
            others.append(file)
    return others, saved


def complete(hosts: list[Bundle], saved: list[Member], intake: Intake) -> None:
    """Add the latest session's replies to `hosts`: the time zone, and a bundle of versions and tables."""
    if not saved:
        return
    latest = max(file.path.rpartition("fetched_endpoints/")[0] for file in saved)
    cluster = Bundle(Manifest())
    for file in saved:
        if file.path.startswith(f"{latest}fetched_endpoints/") and file.size <= MAX_DOCUMENT_SIZE:
            try:
                _take(file, cluster, hosts)
            except (
                OSError,
                ValueError,
                LookupError,
                TypeError,
                RecursionError,
                msgspec.DecodeError,
            ) as error:
                intake.note(file.cited_as, f"it is not the dashboard's reply that was expected ({error!r})")
    hosts.insert(0, cluster)


def _take(file: Member, cluster: Bundle, hosts: list[Bundle]) -> None:
    route = file.path.rpartition("fetched_endpoints/")[2]
    if "cluster_metadata" in route:
        data = msgspec.convert(_reply(file)["data"], _Metadata)
        cluster.manifest.ray_version, cluster.manifest.python_version = data.ray_version, data.python_version
    elif "timezone" in route and (offset := _OFFSET.fullmatch(_reply(file)["offset"])):
        for host in (host for bundle in hosts for host in bundle.manifest.hosts):
            host.utc_offset = int(f"{offset[1]}1") * (int(offset[2]) * 3600 + int(offset[3]) * 60)
    elif "placement_groups" in route:
        rows = _reply(file)["data"]["result"]["result"]
        cluster.members.append(_table("cluster/placement-groups.json", rows, file))
    elif "serve__applications" in route:
        cluster.members.append(_table("cluster/serve.json", _reply(file), file))


class _Metadata(msgspec.Struct, rename="camel"):
    ray_version: str | None = None
    python_version: str | None = None


def _reply(file: Member) -> Any:
    return msgspec.json.decode(file.read())


def _table(path: str, value: object, file: Member) -> Member:
    """Encode the table on one line, like the reply, so that evidence cites no line that the input lacks."""
    content = msgspec.json.encode(value)
    return Member(path, len(content), lambda: iter([content]), file.cited_as)
