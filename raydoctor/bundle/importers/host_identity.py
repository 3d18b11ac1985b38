"""Read a host's name, addresses, node ids and versions from the start of its logs."""

import re
from collections.abc import Iterable
from contextlib import suppress

from raydoctor.bundle.manifest import HostEntry, Manifest
from raydoctor.bundle.model import Member
from raydoctor.text.encoding import as_utf8, decode

_HEAD_SIZE = 1 << 17
_STARTUP_LOG = re.compile(r"(?:raylet|gcs_server)(?:\.\d+)?\.out$|monitor\.log$|dashboard\.log$")
_RAYLET = re.compile(
    r"Raylet of id, (?P<id>[0-9a-f]{40,56}) started\.[^\n]{0,200}? address: "
    r"\[?(?P<address>[\w.:-]{1,100}?)\]?:\d+ "
    r"(?:[^\n]{0,200}?hostname: (?P<hostname>\w[\w.-]{0,100}))?"
)
_VERSION = re.compile(
    r"""(?:ray_version['"]?[=:] ?['"]?|Ray version: |(?m:^ray==))(\d+\.\d+\.\d+[\w.]{0,10})"""
)
_PYTHON = re.compile(r"""python_version['"]?[=:] ?['"]?(\d+\.\d+\.\d+)""")
_SESSION = re.compile(r"session_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d+_\d+")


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
