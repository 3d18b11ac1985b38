"""Recognise a bundle among files, and read the valid parts of its manifest."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import timezone
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from raydoctor import phrases
from raydoctor.bundle.importers import zips
from raydoctor.bundle.importers.limits import Intake, printable
from raydoctor.bundle.importers.opening import disk_file
from raydoctor.bundle.manifest import FORMAT, HostEntry, Manifest
from raydoctor.bundle.model import MANIFEST, REPORT, Bundle, Member
from raydoctor.errors import RaydoctorError
from raydoctor.text.lazy_regex import lazy_regex

# Logs are streamed, but everything else is parsed whole.
MAX_DOCUMENT_SIZE = 100_000_000
_AREAS = ("hosts", "cluster", "kubernetes", "text", "history", "command.json", MANIFEST, REPORT)
# Only a bundle has these files, so they identify one that has lost its manifest.
_BUNDLE_FILE = lazy_regex(r"(?:^|(?<=/))(?:hosts/[^/]+/(?:host|processes)\.json|cluster/nodes\.json)$")
_DAY = 86_400
_CENTURY = 36_500 * _DAY


def read_bundle(path: Path) -> Bundle:
    """Open one zip that must be a bundle. Parts that cannot be read are added to its gaps."""
    intake, source = Intake(), printable(str(path))
    try:
        zipped = disk_file("", str(path))
        intake.received(zipped.size)
        files = (
            list(zips.members(str(path), source, intake)) if zips.is_zip(next(zipped.chunks(), b"")) else []
        )
    except OSError as error:
        raise RaydoctorError(f"Cannot read {source}: {error.strerror or error}.") from error
    if not any(file.path == MANIFEST and _is_manifest(file) for file in files):
        raise RaydoctorError(f"{source} is not a readable bundle. `raydoctor redact` makes one from logs.")
    bundle = _bundle(files, source, intake)
    bundle.manifest.sources += intake.gaps
    return bundle


def separate_bundles(files: list[Member], source: str, intake: Intake) -> tuple[list[Bundle], list[Member]]:
    """Return the bundles among the files, at any depth, and the files that are part of none."""
    roots: dict[str, list[Member]] = {}
    for file in files:
        if file.name == MANIFEST and _is_manifest(file):
            roots[file.path.removesuffix(MANIFEST)] = []
        elif file.path.endswith(".json") and (marker := _BUNDLE_FILE.search(file.path)):
            roots[file.path[: marker.start()]] = []
    others = []
    for file in files:
        root = _root_of(file.path, roots)
        if root is None:
            others.append(file)
        else:
            roots[root].append(
                replace(file, path=file.path[len(root) :], origin=file.cited_as) if root else file
            )
    return [_bundle(members, source, intake) for members in roots.values()], others


def _root_of(path: str, roots: dict[str, list[Member]]) -> str | None:
    start = 0
    for part in path.split("/") if roots else ():
        if part in _AREAS and path[:start] in roots:
            return path[:start]
        start += len(part) + 1
    return None


def _is_manifest(file: Member) -> bool:
    """Return True if raydoctor wrote this manifest. In every format, it starts with the format's number."""
    with suppress(OSError):
        head = next(file.chunks(), b"")[:4096]
        return re.match(rb'\s*\{\s*"format"\s*:\s*\d', head) is not None or b'"tool_version"' in head
    return False


def _bundle(files: list[Member], source: str, intake: Intake) -> Bundle:
    members = []
    for file in files:
        if file.size <= MAX_DOCUMENT_SIZE or file.is_log:
            members.append(file)
        else:
            limit = phrases.size(MAX_DOCUMENT_SIZE)
            intake.note(file.cited_as, f"it is over the limit of {limit} for a file that is not a log")
    manifest = _manifest(next((file for file in members if file.path == MANIFEST), None), source, intake)
    listed = {host.name: _without_impossible_times(host) for host in manifest.hosts}
    found = {member.host: HostEntry(name=member.host) for member in members if member.host}
    manifest.hosts = [*listed.values(), *(host for name, host in found.items() if name not in listed)]
    return Bundle(manifest, members)


def _manifest(file: Member | None, source: str, intake: Intake) -> Manifest:
    if file is None:
        intake.note(f"{source}/{MANIFEST}", "it is missing", "failed")
        return Manifest()
    try:
        document = msgspec.json.decode(file.read(), type=dict[str, Any])
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        intake.note(file.cited_as, f"it cannot be read ({error})", "failed")
        return Manifest()
    number = document.get("format")
    if isinstance(number, int | float) and number > FORMAT:
        raise RaydoctorError(f"{source} is a format {number} bundle: upgrade raydoctor to read it.")
    wrong: list[str] = []
    manifest: Manifest = _valid_part(document, Manifest, wrong)
    for key in ("started_at", "finished_at"):
        if time := getattr(manifest, key):
            setattr(
                manifest,
                key,
                time.replace(tzinfo=time.tzinfo or timezone.utc) if 1971 < time.year < 9000 else None,
            )
    if wrong:
        intake.note(
            file.cited_as, f"values of the wrong type were skipped: {phrases.listing(wrong)}", "partial"
        )
    return manifest


def _valid_part(value: object, kind: Any, wrong: list[str], key: str = "") -> Any:
    """Convert the value, leaving out the keys and items that do not fit. Raise if nothing fits."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        is_struct = isinstance(value, dict) and hasattr(kind, "__struct_fields__")
        if not (is_struct or (isinstance(value, list) and get_origin(kind) is list)):
            raise
    parts: list[tuple[str, object, Any]] = []
    if isinstance(value, dict):
        parts = [(f.name, value[f.name], f.type) for f in msgspec.structs.fields(kind) if f.name in value]
    elif isinstance(value, list):
        parts = [(key, item, get_args(kind)[0]) for item in value]
    valid = []
    for name, part, part_kind in parts:
        try:
            valid.append((name, _valid_part(part, part_kind, wrong, name)))
        except msgspec.ValidationError:
            wrong.append(name)
    return msgspec.convert(dict(valid), kind) if is_struct else [item for _, item in valid]


def _without_impossible_times(host: HostEntry) -> HostEntry:
    for key, limit in (("utc_offset", _DAY), ("clock_offset", _CENTURY), ("clock_error", _CENTURY)):
        if not abs(getattr(host, key) or 0) < limit:
            setattr(host, key, None)
    return host
