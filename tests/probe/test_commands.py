"""`end_all` is final for a process, so these run it in one of their own."""

import subprocess
import sys

from tests.support.analysis import ROOT

STOPPED_WHILE_STARTING = """
import subprocess, threading
from raydoctor.probe import commands

real, children, forked = subprocess.Popen, [], threading.Event()

def slow_to_return(*arguments, **options):
    children.append(real(*arguments, **options))
    forked.set()
    commands._ending.wait()
    return children[0]

subprocess.Popen, commands._START_SECONDS = slow_to_return, 30
threading.Thread(target=commands.run, args=(["sleep", "30"], 60), daemon=True).start()
forked.wait()
commands.end_all()
print(children[0].wait())
"""
STARTED_AFTER_STOPPING = """
from raydoctor.probe import commands
commands.end_all()
commands.run(["true"], 60)
"""


def run(script):
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)


def test_a_child_that_is_being_started_is_ended_too():
    assert run(STOPPED_WHILE_STARTING).stdout == "-9\n"


def test_no_child_starts_once_the_probe_is_stopping():
    assert "SourceError: the collection was stopped" in run(STARTED_AFTER_STOPPING).stderr
