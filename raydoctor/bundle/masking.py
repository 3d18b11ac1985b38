"""The steps of masking that writing a bundle and reading any other input have in common."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from raydoctor.bundle import dotenv
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Member
from raydoctor.probe.credentials import find_token
from raydoctor.redact.names import is_secret
from raydoctor.redact.redactor import Redactor

_LARGEST_JSON = 200_000_000
# The manifest's own vocabulary, which no pattern may change.
_FIXED_FIELDS = ("status", "unit", "tool_version")

_T = TypeVar("_T")


def learn_own_credentials(redactor: Redactor) -> None:
    """Learn the credentials in raydoctor's own environment. The logs may contain them without a name."""
    if token := find_token(os.environ):
        redactor.learn_secret(token)
    redactor.learn({name: value for name, value in os.environ.items() if is_secret(name, value)})
    # Under any other name, a value can still hold one, as DATABASE_URL does.
    redactor.learn_credentials("\n".join(os.environ.values()))
    # A command under `run` may have loaded these itself.
    redactor.learn_credentials(dotenv.read(Path()))


def parsed_json(member: Member) -> object:
    """Return None for a file that must be masked as text: a log, or broken or very large JSON."""
    if member.path.endswith(".json") and not member.is_log and member.size <= _LARGEST_JSON:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(member.read())
    return None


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
