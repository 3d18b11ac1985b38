"""The `raydoctor` command. Command modules import their work lazily, so that `--help` is quick."""

import gc
import importlib
import os
import sys
from typing import Annotated

import typer

from raydoctor import __version__
from raydoctor.errors import RaydoctorError

# Each has a module here, with a function of the same name, `EXAMPLES` and perhaps `CONTEXT_SETTINGS`.
COMMANDS = (
    "collect",
    "analyze",
    "logs",
    "show",
    "run",
    "check",
    "issue",
    "redact",
    "inspect",
    "watch",
    "diff",
    "rules",
    "explain",
    "skill",
    "demo",
)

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
    verbose: Annotated[
        bool,
        typer.Option("--verbose", help="Log each source and subprocess with its duration, secrets masked."),
    ] = False,
) -> None:
    """Say what went wrong in a Ray cluster, with the evidence, in a form that is safe to post."""
    if verbose:
        from raydoctor.api.verbose import log_to_stderr

        log_to_stderr(sys.argv)


for _name in COMMANDS:
    _module = importlib.import_module(f"raydoctor.cli.{_name}")
    app.command(
        _name,
        epilog="\b\nExamples:\n" + _module.EXAMPLES.strip("\n"),
        context_settings=getattr(_module, "CONTEXT_SETTINGS", None),
    )(getattr(_module, _name))


def main() -> None:
    # Imports and tables create many long-lived objects, which the default threshold rescans too often.
    gc.set_threshold(50_000)
    try:
        app(prog_name="raydoctor")
    except RaydoctorError as error:
        print(f"raydoctor: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        # Skip the garbage collection at exit.
        gc.freeze()
