"""Step: list this host's Ray clusters, running or not."""

from __future__ import annotations

import os
import shutil
import socket
import time

from ..operating_system import procfs
from ..operating_system.system import own_uid, system
from ..protocol import Json, Output
from ..roles import NATIVE_ROLES, in_other_container, option, role_of, session_of
from ..sessions import is_session, sessions_in, temp_dirs


def run(request: Json, output: Output) -> None:
    running = _running_clusters()
    known = {os.path.realpath(cluster["session_dir"]) for cluster in running}
    looked_in = list(dict.fromkeys([*temp_dirs(), *request.get("temp_dirs", [])]))
    past = [path for folder in looked_in for path in sessions_in(folder) if path not in known]
    past.sort(key=os.path.basename, reverse=True)
    output.info(
        hostname=socket.gethostname(),
        identity=_identity(),
        utc_offset=time.localtime().tm_gmtoff,
        uid=own_uid(),
        clusters=running + [{"session_dir": path} for path in past],
        looked_in=looked_in,
        has_container=not running and any(map(_is_in_container, system.pids())),
        python=python_with_ray(),
    )


def _is_in_container(pid: int) -> bool:
    """Return True for a raylet whose session folder cannot be seen from here."""
    argv = system.arguments(pid)
    session = session_of(argv) if role_of(argv) == "raylet" else None
    return bool(session and is_session(f"/proc/{pid}/root{session}") and not is_session(session))


def _identity() -> str | None:
    """Return a value that is equal for two probes on one host, by whatever names they reached it."""
    try:
        # Pods with hostPID share their PID namespace, but not their file systems.
        devices = [os.stat(path).st_dev for path in ("/", "/tmp/ray") if os.path.exists(path)]
        namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("pid", "uts")]
    except OSError:
        return None
    return f"{procfs.read('/proc/sys/kernel/random/boot_id').strip()} {namespaces} {devices}"


def _running_clusters() -> list[Json]:
    """Describe each cluster that has a raylet or GCS on this host, newest first."""
    clusters: dict[str, Json] = {}
    for pid in system.pids():
        argv = system.arguments(pid)
        role = role_of(argv)
        session = session_of(argv) if role else None
        owner = system.owner(pid) if session else None
        if not session or not owner or not is_session(session) or in_other_container(pid, session):
            continue
        cluster = clusters.setdefault(session, {"session_dir": session, "owner": owner, "nodes": []})
        if owner == cluster["owner"]:
            _describe(cluster, pid, role, argv)
    running = [cluster for cluster in clusters.values() if cluster.get("pid")]
    return sorted(running, key=lambda cluster: os.path.basename(cluster["session_dir"]), reverse=True)


def _describe(cluster: Json, pid: int, role: str, argv: list[str]) -> None:
    address = option(argv, "--node_ip_address", "--node-ip-address")
    if role in NATIVE_ROLES and (role == "raylet" or "pid" not in cluster):
        cluster["pid"] = pid
        if slurm_job := system.environment(pid).get("SLURM_JOB_ID"):
            cluster["slurm_job"] = slurm_job
    if role == "raylet":
        cluster["nodes"].append({"node_id": option(argv, "--node_id"), "address": address})
        command = option(argv, "--python_worker_command")
        if command:
            # Ray joins the words with `list2cmdline`, which quotes a path that has a space.
            cluster["python"] = command.split('"')[1] if command[0] == '"' else command.split()[0]
    elif role == "gcs_server":
        cluster.update(is_head=True, head_address=address, gcs_pid=pid)
    elif os.path.isabs(argv[0]):
        cluster.setdefault("python", argv[0])
    if role == "monitor":
        cluster["has_autoscaler"] = option(argv, "--autoscaling-config") is not None
    if role == "dashboard" and option(argv, "--port"):
        cluster["dashboard"] = f"{option(argv, '--host')}:{option(argv, '--port')}"
    gcs_address = option(argv, "--gcs-address")
    if gcs_address:
        cluster["gcs_address"] = gcs_address


def python_with_ray() -> str | None:
    """Return the interpreter of the `ray` command, for a cluster that has no node on this host."""
    command = shutil.which("ray")
    return shutil.which("python", path=os.path.dirname(os.path.realpath(command))) if command else None
