"""Source: what Ray finds when it starts on this host, or what its running raylet was given."""

from __future__ import annotations

import os
import re
import socket
import sys

from ..context import Context
from ..operating_system.system import own_uid, system
from ..protocol import Json
from ..roles import NATIVE_ROLES, option, role_of, worker_ports
from ..sessions import temp_dirs
from ..sources import Skipped, SourceError, TimedOut
from .packages import ask_interpreter

# The fixed ports of `ray start --head`, by the option that moves each.
_DEFAULT_PORTS = {
    "--port": 6379,
    "--dashboard-port": 8265,
    "--ray-client-server-port": 10001,
    "--dashboard-agent-listen-port": 52365,
}


def read(context: Context) -> None:
    pid = context.cluster.get("pid")
    argv = system.arguments(pid) if pid else []
    context.output.info(worker_ports=worker_ports(argv))
    try:
        setup: Json = ask_interpreter(context, "ray")
    except (Skipped, TimedOut):
        raise
    except SourceError as error:
        # The interpreter runs, or its packages would not be known. So importing Ray has crashed it.
        if not context.result("packages"):
            raise
        setup = {"import_errors": {"ray": str(error)}}
    context.output.info(**{name: setup.get(name) for name in ("ray_version", "python_version")})
    uid = context.cluster["owner"][0] if pid else own_uid()
    setup.update(python=context.interpreter.path, is_root=uid == 0, limits=system.limits(pid or os.getpid()))
    if pid:
        cpus = re.search(r"(?:^|,)CPU,([\d.]+)", option(argv, "--static_resource_list") or "")
        setup["ray_cpus"] = float(cpus[1]) if cpus else 0
        setup["store_bytes"] = int(option(argv, "--object_store_memory") or 0)
    else:
        setup["before_start"] = _before_start(bool(context.interpreter.token))
    context.output.json("setup.json", setup)


def _before_start(has_token: bool) -> Json:
    folder = existing = temp_dirs()[0]
    while not os.path.exists(existing):
        existing = os.path.dirname(os.path.abspath(existing))
    socket_path = f"{folder}/session_2000-01-01_00-00-00_000000_{os.getpid()}/sockets/plasma_store"
    limit = {"darwin": 103, "win32": sys.maxsize}.get(sys.platform, 107)
    ray_runs = any(role_of(system.arguments(pid)) in NATIVE_ROLES for pid in system.pids())
    return {
        "has_credentials": has_token,
        "temp_dir": folder,
        "temp_dir_writable": os.path.isdir(existing) and os.access(existing, os.W_OK),
        "socket_path_excess": max(len(os.fsencode(socket_path)) - limit, 0),
        "ports_in_use": {
            flag: port for flag, port in _DEFAULT_PORTS.items() if not ray_runs and _in_use(port)
        },
    }


def _in_use(port: int) -> bool:
    with socket.socket() as attempt:
        # Otherwise a connection that has just closed would count. On Windows it would hide a listener.
        attempt.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        try:
            attempt.bind(("", port))
        except OSError:
            return True
    return False
