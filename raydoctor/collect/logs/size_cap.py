"""Spend the size cap: state first, then logs, shared fairly between hosts."""

from collections.abc import Mapping

import msgspec

from raydoctor import phrases
from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import Cut, FileEntry, Outcome
from raydoctor.bundle.model import REPORT, Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.selection import weight
from raydoctor.errors import RaydoctorError
from raydoctor.probe.logs import SIZE_CAP

SMALLEST_CAP = 100_000
_STATE_SHARE = 0.6
_REPORT_ROOM = 30_000
# The probe measures with zlib and before redaction; the writer's ISA-L packs a little less tightly.
_ESTIMATE_MARGIN = 0.9
_USUAL_RATIO = 3
# A table this small is not worth its rows.
_ESSENTIAL_BYTES = 1500


def check_cap(cap: int | None) -> None:
    if cap and cap < SMALLEST_CAP:
        raise RaydoctorError(
            f"--max-size {phrases.size(cap)} cannot hold even the cluster's state and the report. "
            f"Give at least {phrases.size(SMALLEST_CAP)}, or 0 for no cap."
        )


def log_budgets(writer: BundleWriter, cap: int | None, raw_sizes: Mapping[str, int]) -> dict[str, int | None]:
    """Each host's deflated bytes. State gives way only where it would crowd out the logs."""
    if not cap:
        return dict.fromkeys(raw_sizes)
    wants = {host: size // _USUAL_RATIO + 1 for host, size in raw_sizes.items()}
    _shrink_state(writer, int(max(cap * _STATE_SHARE, cap - _REPORT_ROOM - sum(wants.values()))))
    room = max(cap - _REPORT_ROOM - writer.projected_size(), 0) * _ESTIMATE_MARGIN
    shares = {}
    for remaining, host in enumerate(sorted(wants, key=lambda host: -wants[host])[::-1]):
        shares[host] = min(wants[host], room / (len(wants) - remaining))
        room -= shares[host]
    return {host: int(share + room / len(shares)) for host, share in shares.items()}


def enforce(writer: BundleWriter, cap: int | None) -> None:
    """The guarantee behind the estimates: halve the weightless and the large until the zip fits."""
    while cap and (excess := writer.projected_size() - cap) > 0:
        logs = [member for member in writer.staged().members if member.is_log]
        if logs:
            _drop_logs(writer, logs, excess)
        elif not _shrink_state(writer, cap):
            raise RaydoctorError(
                f"--max-size {phrases.size(cap)} is too small: the essentials of this cluster take "
                f"{phrases.size(writer.projected_size())}. Raise it, or narrow the work with --node."
            )


def _drop_logs(writer: BundleWriter, logs: list[Member], excess: int) -> None:
    dropped = []
    for log in sorted(logs, key=lambda log: (weight(log.path), -log.size)):
        if excess <= 0:
            break
        excess -= writer.packed_size(log.path)
        writer.remove(log.path)
        dropped.append(log.path)
    writer.record(
        Outcome(
            source="logs", status="partial", reason=f"{phrases.listing(dropped)} did not fit the size cap"
        )
    )


def _shrink_state(writer: BundleWriter, limit: int) -> bool:
    """Halve the largest tables and texts until the zip is within `limit`. False if it cannot be."""
    while (excess := writer.projected_size() - limit) > 0:
        bundle = writer.staged()
        entries = {entry.path: entry for entry in bundle.manifest.files}
        large = [
            member
            for member in bundle.members
            if not member.is_log
            and member.path != REPORT
            and writer.packed_size(member.path) > _ESSENTIAL_BYTES
        ]
        if not large:
            return False
        large.sort(key=lambda member: -writer.packed_size(member.path))
        largest = writer.packed_size(large[0].path)
        for member in large:
            packed = writer.packed_size(member.path)
            if excess <= 0 or packed < largest // 2:
                break
            excess -= packed // 2
            _halve(writer, member, entries[member.path])
    return True


def _halve(writer: BundleWriter, member: Member, entry: FileEntry) -> None:
    earlier = [cut for cut in entry.cuts if cut.reason != SIZE_CAP]
    already = sum(cut.count or 0 for cut in entry.cuts if cut.reason == SIZE_CAP)
    content = member.read()
    if not member.path.endswith(".json"):
        head = content[: content.rfind(b"\n", 0, len(content) // 2) + 1]
        count = cuts.lines_spanned(content[len(head) :])
        cut = Cut(unit="lines", count=count, first_line=head.count(b"\n") + 1, reason=SIZE_CAP)
        writer.add(member.path, [head, cuts.marker(count)], cuts=[*earlier, cut])
        return
    try:
        rows = msgspec.json.decode(content, type=list[object])
    except msgspec.DecodeError:
        writer.remove(member.path)
        writer.record(Outcome(source=member.path, status="skipped", reason="it did not fit the size cap"))
        return
    kept = rows[: len(rows) // 2]
    cut = Cut(unit="rows", count=already + len(rows) - len(kept), reason=SIZE_CAP)
    writer.add_json(member.path, kept, cuts=[*earlier, cut])
