"""Run the real command in a child process."""

import os
import subprocess
import sys

from tests.support.analysis import ROOT


def raydoctor(*arguments, status=0, **options):
    command = [sys.executable, "-m", "raydoctor", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, capture_output=True, env=environment, **{"text": True, **options})
    assert result.returncode == status, result.stderr
    return result
