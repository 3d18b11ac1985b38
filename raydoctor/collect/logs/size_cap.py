"""Fit a bundle to the size cap. Logs share fairly the room that the tables leave."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from raydoctor import phrases
from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import Cut, FileEntry, Outcome
from raydoctor.bundle.model import REPORT, Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.members import MaskedLog, cut_members
from raydoctor.collect.logs.selection import weight
from raydoctor.errors import RaydoctorError
from raydoctor.logs.evidence import Evidence
from raydoctor.probe.steps.logs import SIZE_CAP

SMALLEST_CAP = 100_000
# Under a smaller cap this much is still collected and diagnosed, so that `enforce` knows what is cited.
_LEAST_COLLECTED = 3_000_000
# Shares of the cap: what the budgets aim at, what each try of `enforce` aims at, and the most for tables.
_TARGET, _TRIES, _STATE_SHARE = 0.97, (0.99, 0.96, 0.9, 0.75, 0), 0.6
_REPORT_ROOM = 30_000
# The usual range of a log's compression ratio.
_POOR_RATIO, _GOOD_RATIO = 3, 8
# `enforce` cuts so many logs that each loses about this share at most.
_DEEPEST_CUT = 0.25
# Cutting a table of this compressed size saves too little.
_ESSENTIAL_BYTES = 1500
# The most that the manifest's note about dropped files adds.
_GAP_SIZE = 500


def check_cap(cap: int | None) -> None:
    if cap and cap < SMALLEST_CAP:
        raise RaydoctorError(
            f"--max-size {phrases.size(cap)} cannot hold even the cluster's state and the report. "
            f"Give at least {phrases.size(SMALLEST_CAP)}, or 0 for no cap."
        )


def log_budgets(writer: BundleWriter, cap: int | None, raw_sizes: Mapping[str, int]) -> dict[str, int | None]:
    """Return the compressed bytes that each host may send. Tables are cut only if they crowd out the logs.

    The budgets are generous, because `enforce` can cut an excess, but nothing can fill unused room.
    """
    if not cap:
        return dict.fromkeys(raw_sizes)
    wanted = sum(raw_sizes.values()) / _POOR_RATIO
    _shrink_state(writer, int(max(cap * _STATE_SHARE, cap - _REPORT_ROOM - wanted)))
    room = max(max(cap, _LEAST_COLLECTED) * _TARGET - _REPORT_ROOM - writer.projected_size(), 0)
    # Every host gets the same limit. Large hosts share the room that small ones will not use.
    sizes = sorted(raw_sizes.values(), reverse=True)
    while len(sizes) > 1 and sizes[-1] / _GOOD_RATIO < room / len(sizes):
        room -= sizes.pop() / _GOOD_RATIO
    return {host: int(room / len(sizes)) for host in raw_sizes}


def enforce(
    writer: BundleWriter, cap: int | None, literals: Sequence[str] = (), cited: Iterable[Evidence] = ()
) -> None:
    """Cut the staged logs, and then the tables, until the zip fits. The `cited` lines of logs are kept."""
    if not cap or (size := writer.projected_size()) <= cap:
        return
    citations = defaultdict(list)
    for evidence in cited:
        citations[evidence.file].append(evidence)
    # Cutting works from estimates, so each try aims lower. The last one keeps only the cited lines.
    for target in _TRIES:
        _cut_logs(writer, size, size - cap * target, literals, citations)
        if (size := writer.projected_size()) <= cap:
            return
    if not _shrink_state(writer, cap):
        raise RaydoctorError(
            f"--max-size {phrases.size(cap)} is too small: the essentials of this cluster take "
            f"{phrases.size(writer.projected_size())}. Raise it, or narrow the work with --node."
        )


def record_dropped(paths: list[str], writer: BundleWriter, source: str = "logs") -> None:
    if paths:
        reason = f"{phrases.listing(paths)} did not fit the {SIZE_CAP}"
        writer.record(Outcome(source=source, status="partial", reason=reason))


def _cut_logs(
    writer: BundleWriter,
    size: int,
    excess: float,
    literals: Sequence[str],
    cited: Mapping[str, list[Evidence]],
) -> None:
    """Take `excess` bytes out of the logs that have the most room for their weight."""
    bundle, chosen, total = writer.staged(), [], 0.0
    entries = {entry.path: entry for entry in bundle.manifest.files}
    entry_size = (size - sum(map(writer.packed_size, entries))) / (len(entries) or 1)
    logs = [member for member in bundle.members if member.is_log]
    for log in sorted(logs, key=lambda log: -writer.packed_size(log.path) / weight(log.path)):
        if total * _DEEPEST_CUT > excess:
            break
        total += writer.packed_size(log.path) + entry_size
        chosen.append(MaskedLog(entries[log.path], log.chunks(), cited=cited.get(log.path, ())))
    dropped = cut_members(chosen, max(int(total - excess), 0), literals, writer)
    for path in dropped:
        writer.remove(path)
    record_dropped(dropped, writer)


def _shrink_state(writer: BundleWriter, limit: int) -> bool:
    """Halve the largest tables and texts until the zip is within `limit`. Return False if it cannot be."""
    dropped: list[str] = []
    while (excess := writer.projected_size() - limit + _GAP_SIZE * bool(dropped)) > 0:
        bundle, parts = writer.staged(), defaultdict[str, list[Member]](list)
        entries = {entry.path: entry for entry in bundle.manifest.files}
        for member in bundle.members:
            if not member.is_log and member.path != REPORT:
                # A host's stacks count as one table, with a file for each row.
                parts[f"{member.host}/" if member.area == "stacks" else member.path].append(member)
        sizes = {name: sum(writer.packed_size(each.path) for each in part) for name, part in parts.items()}
        largest = max(sizes.values(), default=0)
        if largest <= _ESSENTIAL_BYTES:
            break
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            if excess <= 0 or sizes[name] <= max(largest // 2, _ESSENTIAL_BYTES):
                break
            excess -= sizes[name] // 2
            # The shortest stacks go first: they are those of idle processes.
            members = sorted(parts[name], key=lambda member: member.size)
            if len(members) > 1 or not _halve(writer, members[0], entries[members[0].path]):
                for member in members[: len(members) // 2 or 1]:
                    writer.remove(member.path)
                    dropped.append(member.path)
    record_dropped(dropped, writer, "state")
    return excess <= 0


def _halve(writer: BundleWriter, member: Member, entry: FileEntry) -> bool:
    """Keep the first half of a table's rows or a text's lines. Return False for any other JSON."""
    earlier = [cut for cut in entry.cuts if cut.reason != SIZE_CAP]
    already = sum(cut.count or 0 for cut in entry.cuts if cut.reason == SIZE_CAP)
    content = member.read()
    if not member.path.endswith(".json"):
        head = content[: content.rfind(b"\n", 0, len(content) // 2) + 1]
        count = cuts.lines_spanned(content[len(head) :])
        cut = Cut(unit="lines", count=count, first_line=head.count(b"\n") + 1, reason=SIZE_CAP)
        writer.add(member.path, [head, cuts.marker(count)], cuts=[*earlier, cut])
        return True
    try:
        rows = msgspec.json.decode(content, type=list[object])
    except msgspec.DecodeError:
        return False
    kept = rows[: len(rows) // 2]
    cut = Cut(unit="rows", count=already + len(rows) - len(kept), reason=SIZE_CAP)
    writer.add_json(member.path, kept, cuts=[*earlier, cut])
    return True
