"""Write a reply's tables and texts into the bundle."""

import msgspec

from raydoctor.bundle.manifest import Cut, Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.state.process_tree import render_tree
from raydoctor.collect.state.user_output import drop_quoted_output
from raydoctor.probe.protocol import Json

_ENDED_WELL = ("FINISHED", "REMOVED", "SUCCEEDED", "STOPPED", "INTENDED_SYSTEM_EXIT", "INTENDED_USER_EXIT")


def store(reply: Reply, host: str | None, writer: BundleWriter, user_logs: bool = True) -> None:
    folder = f"hosts/{host}" if host else "cluster"
    for name, frame in reply.files.items():
        if ".." in name.split("/"):
            continue
        if frame.kind == "text":
            writer.add(f"{folder}/{name}", [frame.data])
            continue
        value = msgspec.json.decode(frame.data)
        if name == "processes.json" and all("ppid" in row for row in value):
            writer.add(f"{folder}/process-tree.txt", [render_tree(value).encode()])
        if isinstance(value, list) and not name.startswith("stacks/"):
            # The size cap drops rows from the end.
            value.sort(key=_drop_order)
        if name == "jobs.json" and not user_logs:
            drop_quoted_output(value)
        missing = frame.meta["rows_cut"]
        cuts = [] if missing == 0 else [Cut(unit="rows", count=missing, reason="the limit on rows per query")]
        writer.add_json(f"{folder}/{name}", value, cuts=cuts)
    for outcome in sorted(reply.outcomes, key=lambda outcome: outcome.source):
        writer.record(msgspec.structs.replace(outcome, host=host))
    if reply.failure:
        source = "host" if host else "cluster state"
        writer.record(Outcome(source=source, host=host, status="failed", reason=reply.failure))


def _drop_order(row: Json) -> int:
    """Return 0 for live and failed rows, 1 for dead actors and zombies, 2 for finished or non-Ray rows."""
    if row.get("state") in ("DEAD", "Z"):
        return 1
    outsider = row.get("role") == "" and row.get("pid") != 1
    return (
        2 if outsider or any(row.get(key) in _ENDED_WELL for key in ("state", "status", "exit_type")) else 0
    )
