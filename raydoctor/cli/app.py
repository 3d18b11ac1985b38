"""The `raydoctor` command. Command modules import their work lazily, so that `--help` is quick."""

import gc
import importlib
import os
import signal
import sys
from functools import cache

import click

from raydoctor import __version__
from raydoctor.cli.completion import complete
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


@cache
def command(name: str) -> click.Command:
    module = importlib.import_module(f"raydoctor.cli.{name}")
    epilog, settings = (
        "\b\nExamples:\n" + module.EXAMPLES.strip("\n"),
        getattr(module, "CONTEXT_SETTINGS", {}),
    )
    return click.command(name, epilog=epilog, context_settings=settings)(getattr(module, name))


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return command(cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        # Click would exit with 1 for either, which means that a finding reached --fail-on.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise SystemExit(128 + signal.SIGINT) from None
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None


@click.group(cls=_Commands)
@click.version_option(__version__, message="raydoctor %(version)s", help="Show the version.")
@click.option(
    "--verbose", is_flag=True, help="Log each source and subprocess with its duration, secrets masked."
)
@click.option(
    "--install-completion", is_flag=True, callback=complete, help="Install completion for your shell."
)
@click.option("--show-completion", is_flag=True, callback=complete, help="Print completion for your shell.")
def app(verbose: bool, **completion: None) -> None:
    """Say what went wrong in a Ray cluster, with the evidence, in a form that is safe to post."""
    if verbose:
        from raydoctor.api.verbose import log_to_stderr

        log_to_stderr(sys.argv)


def main() -> None:
    # Imports and tables create many long-lived objects, which the default threshold rescans too often.
    gc.set_threshold(200_000)
    try:
        app(prog_name="raydoctor")
    except RaydoctorError as error:
        print(f"raydoctor: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        # Skip the garbage collection at exit.
        gc.freeze()
