"""Remake fixtures/bundles/ from real Ray: python -m scripts.capture_bundles RAY_PYTHON...

Each Ray gives two bundles: the founding incidents, and their healthy twins. The first adds a failed job.
"""

import os
import subprocess
import sys
from pathlib import Path

import msgspec

from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.bundle.model import MANIFEST, REPORT
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.settings import Settings
from raydoctor.finishing import add_diagnosis
from raydoctor.redact.redactor import Redactor
from tests.support.analysis import FIXTURES, ROOT
from tests.support.hosts import Host
from tests.support.jobs import stage_failed_job
from tests.support.scenes import stage_healthy_twins, stage_incidents

_ABOUT = "import ray, sys; print(ray.__version__.rpartition('.')[0], sys.prefix, sys.base_prefix, sep='\\n')"


def capture(python: str, with_failed_job: bool) -> None:
    version, prefix, base_prefix = subprocess.check_output([python, "-c", _ABOUT], text=True).splitlines()
    paths = {sys.prefix: "/opt/tools", prefix: "/opt/venv", base_prefix: "/usr/local", str(ROOT): "/srv/app"}
    scenes = [
        (f"ray-{version}", stage_incidents, ["--profile=2", "--perf"]),
        (f"ray-{version}-healthy", stage_healthy_twins, []),
        *[("failed-job", stage_failed_job, [])] * with_failed_job,
    ]
    for name, stage, options in scenes:
        with Host(reaper=stage is not stage_incidents, python=python) as host:
            stage(host)
            neutral = {**paths, str(host.folder): "/home/ray", os.uname().release: "6.1.0"}
            rewrite(host.collect(*options), FIXTURES / "bundles" / f"{name}.zip", neutral)
        print(f"wrote {name}.zip")


def rewrite(source: Path, destination: Path, replacements: dict[str, str]) -> None:
    """Copy a bundle without what is particular to the machine that made it."""
    destination.parent.mkdir(exist_ok=True)
    with open_inputs([str(source)]) as bundle, BundleWriter(destination, Redactor()) as writer:
        writer.manifest = msgspec.structs.replace(bundle.manifest)
        for member in bundle.members:
            # The kernel's messages and scheduler are the whole machine's, not the test host's.
            if member.path in (MANIFEST, REPORT) or member.name in ("kernel.log", "perf-sched-latency.txt"):
                continue
            content = member.read()
            for old in sorted(replacements, key=len, reverse=True):
                content = content.replace(old.encode(), replacements[old].encode())
            writer.add(member.path, [content])
        add_diagnosis(writer, Settings())
        writer.commit()
    destination.chmod(0o644)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        capture(os.path.abspath(argument), with_failed_job=argument == sys.argv[1])
