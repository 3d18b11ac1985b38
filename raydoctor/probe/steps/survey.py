"""Step: read this host's sources, and list its logs."""

from __future__ import annotations

from .. import sessions
from ..context import Context
from ..operating_system import procfs
from ..operating_system.system import own_uid
from ..protocol import Json, Output
from ..source_table import HOST_SOURCES
from .listing import list_logs


def run(request: Json, output: Output) -> None:
    context = Context(request, output)
    context.send_token()
    output.info(users=_user_names(context.cluster))
    context.start_all(HOST_SOURCES)
    context.finish()


def list_session_logs(context: Context) -> None:
    session_dir = context.cluster["session_dir"]
    previous = sessions.previous_logs(session_dir, context.request.get("running_sessions", []))
    list_logs(f"{session_dir}/logs", previous, context.output, context.request.get("earlier_sessions", []))


def _user_names(cluster: Json) -> list[str]:
    uids = {str(uid) for uid in (own_uid(), *(cluster.get("owner") or ())[:1])}
    entries = (line.split(":") for line in procfs.read("/etc/passwd").splitlines())
    return [entry[0] for entry in entries if len(entry) > 2 and entry[2] in uids]
