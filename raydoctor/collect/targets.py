"""Find the cluster, and the host to collect."""

import re
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path

from raydoctor.bundle.manifest import HostEntry
from raydoctor.collect.replies import Reply, ask
from raydoctor.collect.transports.base import Transport
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json
from raydoctor.redact.redactor import Redactor

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")


@dataclass
class Target:
    """A host, the way to it, and the probe's description of the cluster on it."""

    entry: HostEntry
    transport: Transport
    cluster: Json
    # The GCS addresses and session folders of the host's other running clusters.
    others: dict[str, str] = field(default_factory=dict)
    survey: Reply = field(default_factory=Reply)

    @property
    def live(self) -> bool:
        return "pid" in self.cluster


def find_target(transport: Transport, address: str | None, seconds: float, redactor: Redactor) -> Target:
    """The cluster at `address`, else the host's newest running one, else its last session."""
    asked_at = time.time()
    reply = ask(transport, {"step": "discover"}, seconds, redactor)
    if reply.failure:
        raise RaydoctorError(f"Cannot look for Ray on this host: {reply.failure}")
    found, round_trip = reply.info, time.time() - asked_at
    cluster = _choose(found, address)
    nodes = cluster.get("nodes", [])
    entry = HostEntry(
        name=folder_name(found["hostname"]),
        via=transport.via,
        addresses=list(dict.fromkeys(node["address"] for node in nodes if node["address"])),
        node_ids=[node["node_id"] for node in nodes if node["node_id"]],
        utc_offset=found["utc_offset"],
        clock_offset=round(found["time"] - asked_at - round_trip / 2, 3),
        clock_error=round(round_trip / 2 + 0.001, 3),
        session_dir=cluster.get("session_dir"),
    )
    others = {
        c["session_dir"]: c.get("gcs_address", "") for c in found["clusters"] if "pid" in c and c != cluster
    }
    return Target(entry, transport, cluster, others)


def folder_target(transport: Transport, folder: Path) -> Target:
    """A session folder, its logs folder, or a temp folder with a `session_latest`."""
    if not folder.is_dir():
        raise RaydoctorError(f"--session-dir {folder} is not a folder.")
    candidates = (folder / "logs", folder / "session_latest" / "logs", folder)
    logs = next(path for path in candidates if path.is_dir()).resolve()
    entry = HostEntry(
        name=folder_name(socket.gethostname()),
        via=transport.via,
        utc_offset=time.localtime().tm_gmtoff,
        session_dir=str(logs.parent if logs.name == "logs" else logs),
    )
    return Target(entry, transport, {"logs": str(logs)})


def folder_name(host: str) -> str:
    return re.sub(r"[^\w.-]", "_", host).strip(".") or "host"


def _choose(found: Json, address: str | None) -> Json:
    clusters: list[Json] = found["clusters"]
    if address:
        if not re.fullmatch(r"(?:[\w.-]+|\[[\w:]+\]):\d{1,5}", address):
            raise RaydoctorError(f"Cannot read the address {address!r}. Give the GCS as HOST:PORT.")
        here = [c for c in clusters if _same_gcs(c, address, found["hostname"])]
        return here[0] if here else {"gcs_address": address, "python": found.get("python")}
    if not clusters:
        raise RaydoctorError(
            "Found no Ray processes on this host, and no session folder in "
            f"{', '.join(found['looked_in'])}. Run this on a Ray node, or give --address or --session-dir."
        )
    # On a shared machine, the user's own cluster is the one that is meant.
    return next((c for c in clusters if c.get("owner", [None])[0] == found.get("uid")), clusters[0])


def _same_gcs(cluster: Json, address: str, hostname: str) -> bool:
    host, _, port = address.rpartition(":")
    its_host, _, its_port = cluster.get("gcs_address", "").rpartition(":")
    return port == its_port and (
        host == its_host or ("is_head" in cluster and host in (*_LOOPBACK, hostname))
    )
