"""Collect a Python environment and this host, without any cluster."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.connections import Connections
from raydoctor.collect.discovery.replies import ask
from raydoctor.collect.settings import Deadline, Settings
from raydoctor.collect.state.writing import store
from raydoctor.errors import RaydoctorError
from raydoctor.probe.steps.discover import python_with_ray


def collect_environment(python: str, settings: Settings, writer: BundleWriter) -> None:
    """Stage the host sources that `settings` names."""
    deadline, redactor, manifest = Deadline(settings.timeout), writer.redactor, writer.manifest
    with Connections(settings, redactor) as connections:
        host = connections.scan_this_host(deadline).target({"python": python})
        request = {"step": "survey", "cluster": host.cluster, "sources": settings.sources, "sample": 0}
        reply = ask(host.transport, request, deadline.share(), redactor)
    redactor.learn_identity("host", host.entry.name)
    for user in reply.info.get("users", []):
        redactor.learn_identity("user", user)
    manifest.hosts.append(host.entry)
    manifest.ray_version, manifest.python_version = map(reply.info.get, ("ray_version", "python_version"))
    store(reply, host.entry.name, writer)


def record_packages(argv: Sequence[str], writer: BundleWriter) -> None:
    """Stage the packages of the Python that a command names, or else of the `ray` on the PATH."""
    # uv, poetry, conda and docker choose an environment that cannot be told from here.
    if not argv or list(argv[1:2]) == ["run"]:
        return
    words = " ".join(argv[1:]).split()
    with suppress(OSError), open(shutil.which(argv[0]) or "", "rb") as script:
        if script.read(2) == b"#!":
            words = [*os.fsdecode(script.readline(500)).split(), *words]
    named = (
        word for word in (argv[0], *words) if re.fullmatch(r"python[\d.]*t?(\.exe)?", os.path.basename(word))
    )
    if python := next(filter(None, map(shutil.which, named)), None) or python_with_ray():
        with suppress(RaydoctorError):
            collect_environment(os.path.abspath(python), Settings(sources=["packages"], timeout=15), writer)


def likeliest_python() -> str:
    """Return the Python that the user runs Ray in. raydoctor may have an environment of its own."""
    own = sys.executable
    return own if find_spec("ray") else python_with_ray() or shutil.which("python") or own
