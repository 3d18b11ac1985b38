"""Stage any input that `analyze` reads as a bundle, under the same size rules as a collection."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from raydoctor.bundle.manifest import FileEntry
from raydoctor.bundle.masking import parsed_json
from raydoctor.bundle.model import MANIFEST, REPORT, Bundle, Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs import size_cap
from raydoctor.collect.logs.members import MaskedLog, cut_members, leave_out
from raydoctor.collect.settings import Settings
from raydoctor.collect.state.program_output import is_program_output, keep_only_traces
from raydoctor.collect.state.user_output import drop_quoted_output, drop_termination_messages
from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import RedactionError


class _Unreadable(RaydoctorError):
    """An input cannot be read. The writer would take an `OSError` for a failure of its own disk."""


def repack(bundle: Bundle, settings: Settings, writer: BundleWriter) -> None:
    size_cap.check_cap(settings.max_size)
    source = bundle.manifest
    writer.manifest = msgspec.structs.replace(
        source,
        format=writer.manifest.format,
        tool_version=writer.manifest.tool_version,
        anonymized=source.anonymized or writer.manifest.anonymized,
        sources=list(source.sources),
    )
    entries = {member.path: FileEntry(path=member.path, size=member.size) for member in bundle.members}
    entries |= {entry.path: entry for entry in source.files}
    logs: dict[str, list[Member]] = defaultdict(list)
    for member in bundle.members:
        if member.is_log and not settings.user_logs and is_program_output(member):
            # Little of it will be left, so it needs no share of the size cap.
            _copy_traces(member, entries[member.path], writer)
        elif member.is_log:
            logs[member.host or ""].append(member)
        elif member.path not in (MANIFEST, REPORT):
            _copy(member, entries[member.path], writer, settings.user_logs)
    sizes = {host: sum(member.size for member in group) for host, group in logs.items()}
    for host, budget in size_cap.log_budgets(writer, settings.max_size, sizes).items():
        to_cut = []
        for member in logs[host]:
            entry = entries[member.path]
            if budget is not None and sizes[host] > budget:
                to_cut.append(MaskedLog(entry, writer.redactor.stream(_chunks(member))))
            else:
                _copy(member, entry, writer)
        if to_cut:
            size_cap.record_dropped(cut_members(to_cut, budget, settings.literals, writer), writer)


def _copy(member: Member, entry: FileEntry, writer: BundleWriter, user_logs: bool = True) -> None:
    try:
        value = parsed_json(member)
        if not user_logs:
            drop_quoted_output(value)
            drop_termination_messages(value)
        if value is None:
            writer.add(member.path, _chunks(member), modified=entry.modified, cuts=entry.cuts)
        else:
            writer.add_json(member.path, value, cuts=entry.cuts)
    except (OSError, _Unreadable) as error:
        leave_out(member.path, error, writer)


def _copy_traces(member: Member, entry: FileEntry, writer: BundleWriter) -> None:
    try:
        keep_only_traces(writer, entry, writer.redactor.stream(_chunks(member)))
    except (_Unreadable, RedactionError) as error:
        leave_out(member.path, error, writer)


def _chunks(member: Member) -> Iterator[bytes]:
    try:
        yield from member.chunks()
    except OSError as error:
        raise _Unreadable(str(error)) from error
