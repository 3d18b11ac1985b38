"""Helpers for the job scripts here. `python core_jobs.py straggler` runs the function of that name."""

import sys
from pathlib import Path


def run(scenes):
    scenes[sys.argv[1]]()


def marker():
    """The file that a scene creates once it has reached the state to be recorded."""
    return Path(f"{sys.argv[1]}.ready").absolute()
