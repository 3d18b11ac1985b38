"""Quote a command so that the user can paste it into this system's shell."""

import os
import shlex
from collections.abc import Sequence


def command_line(words: Sequence[str]) -> str:
    if os.name != "nt":
        return shlex.join(words)
    # cmd.exe knows only double quotes. No path holds one, and a backslash is not special.
    return " ".join(
        word if shlex.quote(plain := word.replace("\\", "/")) == plain else f'"{word}"' for word in words
    )
