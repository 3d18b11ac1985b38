"""Read a TOML file into a type. Every analysis reads all rules, and `tomllib` is slow for that."""

from pathlib import Path
from typing import TypeVar

import msgspec
import rtoml

T = TypeVar("T")


def read_toml(path: Path, wanted: type[T]) -> T:
    return msgspec.convert(rtoml.loads(path.read_text("utf-8-sig")), wanted)
