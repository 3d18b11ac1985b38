"""Read a host's name, addresses, node ids and versions from the start of its logs."""

from collections.abc import Iterable
from contextlib import suppress

from raydoctor.bundle.manifest import HostEntry, Manifest
from raydoctor.bundle.model import Member
from raydoctor.text.encoding import as_utf8, decode
from raydoctor.text.lazy_regex import lazy_regex

_HEAD_SIZE = 1 << 17
_STARTUP_LOG = lazy_regex(r"(?:raylet|gcs_server)(?:\.\d+)?\.out$|monitor\.log$|dashboard\.log$")
_RAYLET = lazy_regex(
    r"Raylet of id, (?P<id>[0-9a-f]{40,56}) started\.[^\n]{0,200}? address: "
    r"\[?(?P<address>[\w.:-]{1,100}?)\]?:\d+ "
    r"(?:[^\n]{0,200}?hostname: (?P<hostname>\w[\w.-]{0,100}))?"
)
_VERSION = lazy_regex(
    r"""(?:ray_version['"]?[=:] ?['"]?|Ray version: |(?m:^ray==))(\d+\.\d+\.\d+[\w.]{0,10})"""
)
_PYTHON = lazy_regex(r"""python_version['"]?[=:] ?['"]?(\d+\.\d+\.\d+)""")
_SESSION = lazy_regex(r"session_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d+_\d+")


def of_logs(logs: Iterable[Member], packages: Member | None) -> tuple[HostEntry, Manifest]:
    """The host's name is empty if the logs do not give it."""
    files = [*(log for log in logs if _STARTUP_LOG.match(log.path)), *filter(None, [packages])]
    text = "\n".join(map(_head, files))
    raylets = list(_RAYLET.finditer(text))
    host = HostEntry(
        name=next((raylet["hostname"] for raylet in raylets if raylet["hostname"]), ""),
        addresses=list(dict.fromkeys(raylet["address"] for raylet in raylets)),
        node_ids=list(dict.fromkeys(raylet["id"] for raylet in raylets)),
    )
    version, python, session = _VERSION.search(text), _PYTHON.search(text), _SESSION.search(text)
    return host, Manifest(
        ray_version=version[1] if version else None,
        python_version=python[1] if python else None,
        session=session[0] if session else None,
    )


def _head(member: Member) -> str:
    # Damage is reported later, when the file is searched.
    with suppress(OSError):
        return decode(next(as_utf8(member.chunks()))[:_HEAD_SIZE])
    return ""
