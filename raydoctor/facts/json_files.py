"""Read typed records from JSON files. A record of the wrong shape is skipped and reported as a gap."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from raydoctor.bundle import tables
from raydoctor.bundle.model import Member
from raydoctor.facts.base import Absent, Facts, Missing
from raydoctor.logs.evidence import Evidence
from raydoctor.text.encoding import decode
from raydoctor.text.lazy_regex import lazy_regex

MAX_DEPTH = 100
_NESTED = (dict, list)
# No figure is larger, and sums of such numbers overflow.
_LARGEST = 1e30
# Ray writes some numbers as strings, and these would convert to floats that no arithmetic survives.
_MAYBE_NOT_FINITE = lazy_regex(rb'"[+-]?(?:nan|inf|infinity|[\d.]+e\+?\d{3,})"', re.IGNORECASE)

T = TypeVar("T")
R = TypeVar("R", bound="Record")


class Record(msgspec.Struct, kw_only=True):
    """A table row or a document, with the file and line that it came from."""

    cited_file: str = ""
    cited_line: int | None = None
    # The original line, for a row parsed from pasted text.
    cited_text: str = ""

    def cite(self, description: str) -> Evidence:
        return Evidence(self.cited_file, self.cited_line, self.cited_text or description)


def read_rows(facts: Facts, path: str, row_type: type[R]) -> list[R]:
    member, content = _content(facts, path)
    rows = _decode(facts, member, content, list[object], suspect=False)
    numbered = tables.has_row_per_line(content, len(rows))
    suspect = _MAYBE_NOT_FINITE.search(content) is not None
    records = []
    for line, row in enumerate(rows, tables.FIRST_ROW_LINE):
        try:
            record = _convert(row, row_type, suspect)
        except msgspec.ValidationError as error:
            facts.problems.setdefault(member.cited_as, f"rows of the wrong shape were skipped: {error}")
            continue
        record.cited_file, record.cited_line = member.cited_as, line if numbered else None
        records.append(record)
    return records


def read_document(facts: Facts, path: str, document_type: type[T]) -> T:
    member, content = _content(facts, path)
    document = _decode(facts, member, content, document_type, _MAYBE_NOT_FINITE.search(content) is not None)
    _set_cited_file([document], member.cited_as)
    return document


def read_per_host(facts: Facts, name: str, document_type: type[T]) -> dict[str, T]:
    return _per_host(facts, name, lambda path: read_document(facts, path, document_type))


def read_rows_per_host(facts: Facts, name: str, row_type: type[R]) -> dict[str, list[R]]:
    return _per_host(facts, name, lambda path: read_rows(facts, path, row_type))


def _per_host(facts: Facts, name: str, read: Callable[[str], T]) -> dict[str, T]:
    """Return each host's file of this name, such as `host.json`. A malformed one is left out, as a gap."""
    found = {}
    for member in facts.bundle.members:
        if member.area == name and member.host:
            with suppress(Missing):
                found[member.host] = read(member.path)
    return found


def read_text(facts: Facts, path: str) -> str:
    return decode(_content(facts, path)[1])


def _set_cited_file(values: Iterable[object], file: str) -> None:
    for value in values:
        if isinstance(value, Record):
            value.cited_file = file
        if isinstance(value, msgspec.Struct):
            _set_cited_file(msgspec.structs.astuple(value), file)
        elif isinstance(value, _NESTED):
            _set_cited_file(value.values() if isinstance(value, dict) else value, file)


def _content(facts: Facts, path: str) -> tuple[Member, bytes]:
    member = facts.bundle.get(path)
    if member is None:
        raise Absent(path)
    try:
        return member, member.read()
    except OSError as error:
        facts.problems[member.cited_as] = f"cannot be read: {error}"
        raise Missing(f"{path} cannot be read") from error


def _decode(facts: Facts, member: Member, content: bytes, document_type: type[T], suspect: bool) -> T:
    try:
        return _convert(_without_nulls(msgspec.json.decode(content)), document_type, suspect)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        facts.problems[member.cited_as] = f"is not the JSON that was expected: {error}"
        raise Missing(f"{member.path} is malformed") from error


def _convert(value: object, wanted: type[T], suspect: bool) -> T:
    converted = msgspec.convert(value, wanted, strict=False)
    if suspect:
        try:
            json.dumps(msgspec.to_builtins(converted), allow_nan=False)
        except ValueError:
            raise msgspec.ValidationError("a number is not finite") from None
    return converted


def _without_nulls(value: object, depth: int = 1) -> object:
    """Drop nulls, which Ray writes for unknown values, so that each field's default applies."""
    if depth > MAX_DEPTH:
        raise RecursionError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {
            key: _without_nulls(item, depth + 1) if isinstance(item, _NESTED) else item
            for key, item in value.items()
            if item is not None and not (type(item) is float and abs(item) > _LARGEST)
        }
    return [_without_nulls(item, depth + 1) for item in value] if isinstance(value, list) else value
