"""--show-completion and --install-completion, for the shell in $SHELL."""

import os
from pathlib import Path

import click

from raydoctor.errors import RaydoctorError

# Where each shell looks for a user's completions. zsh needs its folder in `fpath`.
_FILES = {
    "bash": "~/.local/share/bash-completion/completions/raydoctor",
    "zsh": "~/.zfunc/_raydoctor",
    "fish": "~/.config/fish/completions/raydoctor.fish",
}


def complete(context: click.Context, parameter: click.Parameter, given: bool) -> None:
    if not given or context.resilient_parsing:
        return
    from click.shell_completion import get_completion_class

    shell = os.path.basename(os.environ.get("SHELL", ""))
    if shell not in _FILES or not (completion := get_completion_class(shell)):
        raise RaydoctorError("Completion is for bash, zsh and fish. Set SHELL to one of them.")
    script = completion(context.command, {}, "raydoctor", "_RAYDOCTOR_COMPLETE").source()
    if parameter.name == "show_completion":
        print(script)
    else:
        path = Path(_FILES[shell]).expanduser()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(script)
        except OSError as error:
            raise RaydoctorError(f"Cannot write {path}: {error.strerror}.") from error
        print(f"Wrote {path}." + " Add ~/.zfunc to fpath before compinit." * (shell == "zsh"))
    context.exit()
