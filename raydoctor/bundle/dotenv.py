"""Read a `.env` file, only to mask its values where a program printed them."""

import re
from contextlib import suppress
from pathlib import Path

from raydoctor.text.encoding import decode

_LARGEST = 1 << 20


def is_dotenv(name: str) -> bool:
    return name.startswith(".env") or name.endswith(".env")


def read(folder: Path) -> str:
    with suppress(OSError):
        # A virtual environment can have this name too.
        if (path := folder / ".env").is_file():
            with path.open("rb") as file:
                return as_exports(file.read(_LARGEST))
    return ""


def as_exports(content: bytes) -> str:
    """Show each line as a variable, whose value is hidden even if its name does not suggest a secret."""
    return re.sub(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*", r"export \1=", decode(content))
