"""Remake fixtures/logs/sessions/ from real Ray: python -m scripts.capture_failures RAY_PYTHON SCENE...

Each scene gives a bundle (.zip) and what its driver or `ray start` printed (.out).
"""

import os
import subprocess
import sys

from scripts.capture_bundles import rewrite
from tests.support.analysis import FIXTURES, ROOT
from tests.support.failures.staging import SCENES
from tests.support.hosts import Host

_ABOUT = "import ray, sys; print(ray.__version__.rpartition('.')[0], sys.prefix, sys.base_prefix, sep='\\n')"


def capture(python: str, scene: str) -> None:
    version, prefix, base_prefix = subprocess.check_output([python, "-c", _ABOUT], text=True).splitlines()
    target = FIXTURES / "logs" / "sessions" / f"{scene}-{version}"
    with Host(python=python) as host:
        printed = SCENES[scene](host)
        neutral = {sys.prefix: "/opt/tools", prefix: "/opt/venv", base_prefix: "/usr/local"}
        neutral |= {str(ROOT): "/srv/app", str(host.folder): "/home/ray", os.uname().release: "6.1.0"}
        rewrite(host.collect("--sample=0.2", "--no-analyze"), target.with_name(f"{target.name}.zip"), neutral)
    for path in sorted(neutral, key=len, reverse=True):
        printed = printed.replace(path, neutral[path])
    target.with_name(f"{target.name}.out").write_text(printed)
    print(f"wrote {target.name}")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        capture(os.path.abspath(sys.argv[1]), name)
