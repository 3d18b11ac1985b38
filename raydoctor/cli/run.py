"""raydoctor run"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from raydoctor.api.bundles import to_a_file
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.own_files import check_replaceable
from raydoctor.cli import options
from raydoctor.cli.options import option, seconds
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor run -- python train.py
  raydoctor run -o failed.zip --stall 600 -- python -u train.py
  raydoctor run --no-user-logs --anonymize -- pytest tests/
"""
# Options after the command's name belong to the command, also without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@option(
    "--output", "-o", value="FILE", help="The bundle, or a folder for it. [default: raydoctor-<UTC time>.zip]"
)
@seconds("--stall", "Collect once if the command prints nothing for this long. It keeps running.", 0.1)
@options.cluster
@options.safety
@options.rules_dir
def run(command: Sequence[str], output: str | None, stall: float | None, **values: Any) -> None:
    """Run a command; if it fails, write a bundle and say why.

    The command's input, output, signals and exit status are passed through. On success or Ctrl-C, nothing
    is written or printed. On a failure or SIGTERM, the bundle holds the command's output and the Ray
    session that it used, and the verdict goes to standard error.
    """
    if sys.platform == "win32":
        raise RaydoctorError("`run` needs Linux or macOS. In Python, use raydoctor.collect_on_failure().")
    from raydoctor.run.signals import exit_like
    from raydoctor.run.supervisor import run_command

    if output:
        _check_output(Path(output))
    exit_like(run_command(command, to_a_file(CollectOptions(output, **values)), stall))


def _check_output(path: Path) -> None:
    check_replaceable(path)
    for stream in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(stream), path.stat()):
                raise RaydoctorError(
                    f"-o names {path}, where the command's output goes. Choose another name."
                )
