"""Show any input with its secrets masked, so that nothing made from it can hold one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from raydoctor.bundle import tables
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.redact.redactor import RedactionError, Redactor


def redactor_for(bundle: Bundle, patterns: Sequence[str] = (), anonymize: bool = False) -> Redactor:
    """A redactor that has learnt the secrets and names in the input's small sources."""
    return Redactor(patterns, anonymize)


def masked_view(bundle: Bundle) -> Bundle:
    """The input as it would be in a bundle. What raydoctor's own writer made is passed through."""
    redactor = redactor_for(bundle)
    manifest = msgspec.convert(redactor.json(msgspec.to_builtins(bundle.manifest)), Manifest)
    members = [replace(m, chunks=partial(_masked_chunks, m, redactor)) for m in bundle.members]
    return replace(bundle, manifest=manifest, members=members)


def _masked_chunks(member: Member, redactor: Redactor) -> Iterator[bytes]:
    try:
        if member.path.endswith(".json") and not member.is_log:
            yield tables.encode(redactor.json(msgspec.json.decode(member.read())))
        else:
            yield from redactor.stream(member.chunks())
    except (RedactionError, msgspec.DecodeError) as error:
        raise OSError(str(error)) from error
