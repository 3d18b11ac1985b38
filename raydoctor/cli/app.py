"""The `raydoctor` command. Command modules import their work lazily, so that `--help` is quick."""

import gc
import importlib
import os
import sys
from typing import Annotated

import typer

from raydoctor import __version__
from raydoctor.errors import RaydoctorError

# Each is a module here with a function of the same name, and its examples in `EXAMPLES`.
COMMANDS = ("collect", "analyze", "issue", "redact", "inspect", "watch", "diff", "rules", "explain", "demo")

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"raydoctor {__version__}")
        raise typer.Exit


@app.callback()
def raydoctor(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Say what went wrong in a Ray cluster, with the evidence, in a form that is safe to post."""


for _name in COMMANDS:
    _module = importlib.import_module(f"raydoctor.cli.{_name}")
    app.command(_name, epilog="\b\nExamples:\n" + _module.EXAMPLES.strip("\n"))(getattr(_module, _name))


def main() -> None:
    # Imports and tables make many objects that live long; by default the collector walks them over and over.
    gc.set_threshold(50_000)
    try:
        app(prog_name="raydoctor")
    except RaydoctorError as error:
        print(f"raydoctor: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        # Spares a last walk over everything at exit.
        gc.freeze()
