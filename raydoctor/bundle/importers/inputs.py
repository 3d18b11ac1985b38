"""Recognise each input by its content and show them all as one bundle."""

import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.bundle.reader import read_bundle
from raydoctor.errors import RaydoctorError


@contextmanager
def open_inputs(inputs: Sequence[str]) -> Iterator[Bundle]:
    """Members can be read, repeatedly and from any thread, until the context ends."""
    if len(inputs) == 1 and zipfile.is_zipfile(inputs[0]):
        yield read_bundle(Path(inputs[0]))
    else:
        yield Bundle(Manifest(), [_pasted(name) for name in inputs])


def _pasted(name: str) -> Member:
    try:
        content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise RaydoctorError(f"Cannot read {name}: {error.strerror}.") from error
    origin = "stdin" if name == "-" else name
    return Member(f"text/{Path(origin).name}", len(content), lambda: iter([content]), origin)
