"""Recognise Ray's processes, and name the role of each: raylet, worker, driver and so on."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from typing import Collection, Iterator, NamedTuple

from .operating_system.process_info import ProcessInfo

OTHER_CLUSTER = "other-cluster"
NATIVE_ROLES = ("raylet", "gcs_server")
_SCRIPT_ROLES = {
    "ray/dashboard/dashboard.py": "dashboard",
    "ray/dashboard/agent.py": "agent",
    "ray/_private/runtime_env/agent/main.py": "runtime_env_agent",
    "ray/_private/log_monitor.py": "log_monitor",
    "ray/autoscaler/_private/monitor.py": "monitor",
    "ray/autoscaler/v2/monitor.py": "monitor",
    "ray/_private/ray_process_reaper.py": "reaper",
    "ray/_private/workers/default_worker.py": "worker",
    "ray/_private/workers/setup_worker.py": "worker",
    "ray.util.client.server": "client_server",
}
_TITLE_ROLES = {
    "ray::DashboardAgent": "agent",
    "ray::RuntimeEnvAgent": "runtime_env_agent",
    "ray-dashboard-": "dashboard",
    "ray::": "worker",
}
_SESSION = re.compile(r"((?:/|[A-Za-z]:)[^=]*?[/\\]session_\d{4}-\d\d-\d\d_[\d_-]+)(?:[/\\]|$)")
# The code that loads a probe is on its command line, and contains this.
_PROBE_MARK = 'print("raydoctor-time"'
_DRIVER_LOG = re.compile(r"python-core-driver-\w+_(\d+)\.log")


class Role(NamedTuple):
    name: str
    node_id: str = ""


def role_of(argv: list[str]) -> str:
    if not argv:
        return ""
    program = re.sub(r".*[/\\]|\.exe$", "", argv[0])
    if program in NATIVE_ROLES:
        return program
    for prefix, role in _TITLE_ROLES.items():
        if argv[0].startswith(prefix):
            return role
    if program.lower().startswith("python"):
        for script, role in _SCRIPT_ROLES.items():
            if any(argument.replace("\\", "/").endswith(script) for argument in argv[1:4]):
                return role
    return ""


def option(argv: list[str], *names: str) -> str | None:
    """Return the value of the first `--name=value` argument that has one of these names."""
    for argument in argv:
        name, _, value = argument.partition("=")
        if name in names and value:
            return value
    return None


def worker_ports(raylet_argv: list[str]) -> list[int]:
    """Return both ends of the list or range from which a raylet gives its workers ports, if it has one."""
    if listed := sorted(map(int, re.findall(r"\d+", option(raylet_argv, "--worker_port_list") or ""))):
        return sorted({listed[0], listed[-1]})
    ends = (int(option(raylet_argv, f"--{end}_worker_port") or 0) for end in ("min", "max"))
    return list(filter(None, ends))


def session_of(argv: list[str]) -> str | None:
    """Return the session folder that a Ray daemon's arguments point into."""
    for argument in argv:
        match = _SESSION.match(argument.partition("=")[2]) if argument.startswith("--") else None
        if match:
            return match[1]
    return None


def in_other_container(pid: int, session_dir: str) -> bool:
    """Return True if the process has a different folder at this path, as in another pod with hostPID."""
    try:
        return not os.path.samefile(f"/proc/{pid}/root{session_dir}", session_dir)
    except OSError:
        return False


def assign_roles(
    processes: dict[int, ProcessInfo],
    argvs: dict[int, list[str]],
    session_dir: str,
    gpu_holders: Collection[int],
) -> dict[int, Role]:
    own = {pid: role_of(argv) for pid, argv in argvs.items()}
    sessions = {pid: session_of(argvs[pid]) for pid, role in own.items() if role}
    running = {sessions[pid] for pid, role in own.items() if role in NATIVE_ROLES}
    others = {session for session in running if session and not _same_session(session, session_dir)}
    for pid in _drivers(processes, session_dir):
        own[pid] = own.get(pid) or "driver"

    roles: dict[int, Role] = {}
    for pid in _parents_first(processes):
        parent = roles.get(processes[pid].ppid, Role(""))
        name = own.get(pid, "")
        session = sessions.get(pid)
        foreign = session in others or in_other_container(pid, session) if session else None
        if foreign or (parent.name == OTHER_CLUSTER and not session):
            roles[pid] = Role(OTHER_CLUSTER)
        elif name == "raylet":
            roles[pid] = Role(name, option(argvs[pid], "--node_id") or "")
        elif any(_PROBE_MARK in argument for argument in argvs.get(pid, ())):
            # raydoctor may run inside a job. Its probes and their children are not part of that job.
            continue
        elif name or parent.name not in ("", "gpu"):
            roles[pid] = Role(name or "descendant", parent.node_id)
        elif pid in gpu_holders:
            roles[pid] = Role("gpu")
    return roles


def _same_session(one: str, other: str) -> bool:
    return os.path.basename(one) == os.path.basename(other)


def _parents_first(processes: dict[int, ProcessInfo]) -> Iterator[int]:
    children = defaultdict(list)
    for pid, process in processes.items():
        children[process.ppid].append(pid)
    pending = [pid for pid, process in processes.items() if process.ppid not in processes]
    while pending:
        pid = pending.pop()
        yield pid
        pending += children[pid]


def _drivers(processes: dict[int, ProcessInfo], session_dir: str) -> Iterator[int]:
    """Find the programs that called `ray.init`, by the pids in the names of their log files."""
    try:
        for entry in os.scandir(f"{session_dir}/logs"):
            match = _DRIVER_LOG.fullmatch(entry.name)
            pid = int(match[1]) if match else 0
            # A process that started after the log's last line has reused the pid.
            if pid in processes and processes[pid].started <= entry.stat().st_mtime + 1:
                yield pid
    except OSError:
        return
