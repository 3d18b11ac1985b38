"""Run `raydoctor analyze` on each argument under a memory cap and a time limit, and print what happened.

Imports and the rules are paid for once: each input gets a forked copy of this process.
"""

import json
import os
import resource
import signal
import sys
import tempfile
import traceback

from raydoctor.api import analysis
from raydoctor.cli.app import main
from tests.support.analysis import catalogue, diagnose_text

MEMORY = 400_000_000
SECONDS = 120


def _analyze(path):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.alarm(SECONDS)
    sys.argv = ["raydoctor", "analyze", "--format", "json", path]
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0
    except BaseException:
        traceback.print_exc()
        return 70
    return 0


def run(path):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        if (child := os.fork()) == 0:
            sys.stdout, sys.stderr = stdout, stderr
            status = _analyze(path)
            stdout.flush()
            stderr.flush()
            os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        stdout.seek(0)
        stderr.seek(0)
        return {"status": status, "stdout": stdout.read(), "stderr": stderr.read()}


if __name__ == "__main__":
    analysis.Catalogue = lambda rules_dir: catalogue()
    diagnose_text("ModuleNotFoundError: No module named 'x'")
    print(json.dumps({path: run(path) for path in sys.argv[1:]}))
