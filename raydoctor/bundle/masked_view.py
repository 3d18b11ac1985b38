"""Show any input with its secrets masked, so that nothing made from it can hold one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import msgspec

from raydoctor.bundle import tables
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.probe.credentials import find_token
from raydoctor.probe.secret_sources import SECRET_LOG_PREFIXES, opening_length
from raydoctor.redact.names import is_secret
from raydoctor.redact.redactor import RedactionError, Redactor

_LEARNT_PER_FILE = 2_000_000
_LEARNT_IN_ALL = 200_000_000
_LARGEST_JSON = 200_000_000
# The manifest's own vocabulary, which no pattern may change.
_FIXED_FIELDS = ("status", "unit", "tool_version")

_T = TypeVar("_T")


def redactor_for(bundle: Bundle, patterns: Sequence[str] = (), anonymize: bool = False) -> Redactor:
    """Return a redactor that knows the secrets and names in the input's small sources."""
    redactor = Redactor(patterns, anonymize)
    learn_own_credentials(redactor)
    for host in bundle.manifest.hosts:
        redactor.learn_identity("host", host.name)
    budget = _LEARNT_IN_ALL
    for member in bundle.members:
        if member.host:
            redactor.learn_identity("host", member.host)
        # What cannot be read or masked is reported when its turn comes.
        with suppress(OSError, RedactionError):
            if (value := parsed_json(member)) is not None:
                redactor.learn(value)
            elif budget > 0 and _may_reveal_secrets(member):
                budget -= len(head := _head(member))
                redactor.learn(head)
    return redactor


def learn_own_credentials(redactor: Redactor) -> None:
    """Learn the credentials in raydoctor's own environment. The logs may contain them without a name."""
    if token := find_token(os.environ):
        redactor.learn_secret(token)
    redactor.learn({name: value for name, value in os.environ.items() if is_secret(name, value)})


def masked_view(bundle: Bundle) -> Bundle:
    """Return the input as it would be in a bundle. Files that raydoctor wrote are masked already."""
    written = {entry.path for entry in bundle.manifest.files} if bundle.manifest.tool_version else set()
    raw = {m for m in bundle.members if m.path not in written and m.cited_as != "manifest.json"}
    if written and not raw:
        return bundle
    redactor = redactor_for(bundle)
    members = [_masked_member(member, redactor) if member in raw else member for member in bundle.members]
    return replace(bundle, manifest=masked_manifest(bundle.manifest, redactor), members=members)


def masked_manifest(manifest: Manifest, redactor: Redactor) -> Manifest:
    """Mask only the manifest's free text, so that it stays valid whatever --redact matches."""
    return _masked_fields(manifest, redactor)


def _masked_fields(value: _T, redactor: Redactor) -> _T:
    masked: Any = value
    if isinstance(value, str):
        masked = redactor.text(value)
    elif isinstance(value, list):
        masked = [_masked_fields(item, redactor) for item in value]
    elif isinstance(value, msgspec.Struct):
        fields = (name for name in value.__struct_fields__ if name not in _FIXED_FIELDS)
        changes = {name: _masked_fields(getattr(value, name), redactor) for name in fields}
        masked = msgspec.structs.replace(value, **changes)
    result: _T = masked
    return result


def _masked_member(member: Member, redactor: Redactor) -> Member:
    chunks = partial(_masked_chunks, member, redactor)
    return replace(
        member, path=redactor.text(member.path), origin=redactor.text(member.origin), chunks=chunks
    )


def _masked_chunks(member: Member, redactor: Redactor) -> Iterator[bytes]:
    try:
        if (value := parsed_json(member)) is None:
            yield from redactor.stream(member.chunks())
        elif (masked := redactor.json(value)) == value:
            yield from member.chunks()
        else:
            yield tables.encode(masked)
    except RedactionError as error:
        raise OSError(str(error)) from error


def parsed_json(member: Member) -> object:
    """Return None for a file that must be masked as text: a log, or broken or very large JSON."""
    if member.path.endswith(".json") and not member.is_log and member.size <= _LARGEST_JSON:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(member.read())
    return None


def _may_reveal_secrets(member: Member) -> bool:
    is_container_log = member.area == "kubernetes" and member.name.startswith("autoscaler")
    return (
        member.is_pasted
        or not member.is_log
        or is_container_log
        or member.name.startswith(SECRET_LOG_PREFIXES)
    )


def _head(member: Member) -> bytes:
    """Return the file's first whole lines. Half of a value must not be learnt as a secret."""
    opening = None if member.is_pasted else opening_length(member.name)
    head, length = b"", opening or _LEARNT_PER_FILE
    for chunk in member.chunks():
        head += chunk
        if len(head) > length:
            return head[: head.rfind(b"\n", 0, length) + 1]
    return head
