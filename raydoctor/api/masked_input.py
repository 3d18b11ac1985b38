"""Show any input with its secrets masked, so that nothing made from it can hold one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from raydoctor.bundle import dotenv, tables
from raydoctor.bundle.masking import learn_own_credentials, masked_manifest, parsed_json
from raydoctor.bundle.model import Bundle, Member
from raydoctor.logs.paste.pasted import bytes_to_repair, wrapped_parts
from raydoctor.probe.log_files.secret_sources import SECRET_LOG_PREFIXES, opening_length
from raydoctor.redact.redactor import RedactionError, Redactor
from raydoctor.redact.streaming import BlockCache
from raydoctor.text.encoding import as_utf8, decode

_LEARNT_PER_FILE = 2_000_000
_LEARNT_IN_ALL = 200_000_000


def masked_view(bundle: Bundle, patterns: Sequence[str] = (), keep: Sequence[str] = ()) -> Bundle:
    """Return the input as it would be in a bundle. Files that raydoctor wrote need only new `patterns`."""
    files = bundle.manifest.files if bundle.manifest.tool_version and not patterns else []
    # A file of another size was edited afterwards.
    written = {(entry.path, entry.size) for entry in files}
    raw = {m for m in bundle.members if (m.path, m.size) not in written and m.cited_as != "manifest.json"}
    if written and not raw:
        return bundle
    redactor, cache = redactor_for(bundle, patterns, keep=keep), BlockCache()
    members = [_masked_member(each, redactor, cache) if each in raw else each for each in bundle.members]
    return replace(bundle, manifest=masked_manifest(bundle.manifest, redactor), members=members)


def redactor_for(
    bundle: Bundle, patterns: Sequence[str] = (), anonymize: bool = False, keep: Sequence[str] = ()
) -> Redactor:
    """Return a redactor that knows the secrets and names in the input's small sources."""
    redactor = Redactor(patterns, anonymize, keep)
    learn_own_credentials(redactor)
    for text in bundle.secret_sources:
        redactor.learn_credentials(text)
    for host in bundle.manifest.hosts:
        redactor.learn_identity("host", host.name)
    budget, repaired = _LEARNT_IN_ALL, bytes_to_repair(bundle.members)
    for member in bundle.members:
        if member.host:
            redactor.learn_identity("host", member.host)
        # What cannot be read or masked is reported when its turn comes.
        with suppress(OSError, RedactionError):
            if (value := parsed_json(member)) is not None:
                redactor.learn(value)
            elif dotenv.is_dotenv(member.name):
                redactor.learn_credentials(dotenv.as_exports(_head(member)))
            elif budget > 0 and _may_reveal_secrets(member):
                budget -= len(head := _head(member))
                redactor.learn(head)
                if member.size <= repaired.get(member, 0):
                    for parts in wrapped_parts(decode(b"".join(as_utf8([head])))):
                        redactor.learn_wrapped(parts)
    return redactor


def _masked_member(member: Member, redactor: Redactor, cache: BlockCache) -> Member:
    chunks = partial(_masked_chunks, member, redactor, cache)
    return replace(
        member, path=redactor.text(member.path), origin=redactor.text(member.origin), chunks=chunks
    )


def _masked_chunks(member: Member, redactor: Redactor, cache: BlockCache) -> Iterator[bytes]:
    try:
        if (value := parsed_json(member)) is None:
            yield from redactor.stream(member.chunks(), cache)
        elif (masked := redactor.json(value)) == value:
            yield from member.chunks()
        else:
            yield tables.encode(masked)
    except RedactionError as error:
        raise OSError(str(error)) from error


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
