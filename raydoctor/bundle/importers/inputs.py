"""Recognise each input by its content and show them all as one bundle."""

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from raydoctor.bundle import reader
from raydoctor.bundle.deflate import CHUNK_SIZE
from raydoctor.bundle.importers import sessions
from raydoctor.bundle.importers.intake import Intake, printable, safe_path
from raydoctor.bundle.importers.merge import merge
from raydoctor.bundle.importers.unpack import Unpacker, without_compression
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.errors import RaydoctorError


@contextmanager
def open_inputs(inputs: Sequence[str]) -> Iterator[Bundle]:
    """Members can be read, repeatedly and from any thread, until the context ends."""
    inputs = list(dict.fromkeys(inputs))
    intake = Intake()
    with ExitStack() as cleanup:
        unpacker = Unpacker(intake, cleanup)
        bundles: list[Bundle] = []
        single_files: dict[Path, list[Member]] = defaultdict(list)
        for name in inputs:
            source = "stdin" if name == "-" else printable(name.rstrip("/\\") or name)
            files = _files(name, source, unpacker, intake)
            place = Path(name).resolve()
            if files and not files[0].path:
                path = safe_path(without_compression(Path(source).name))
                single_files[place.parent].append(replace(files[0], path=path, origin=source))
                continue
            if len(inputs) > 1:
                files = [replace(file, origin=f"{source}/{file.cited_as}") for file in files]
            if len(inputs) > 1 and place.name in sessions.SUBFOLDERS:
                single_files[place.parent] += [replace(f, path=f"{place.name}/{f.path}") for f in files]
            else:
                bundles += _arranged(files, place, source, intake)
        for folder, files in single_files.items():
            bundles += _arranged_singles(files, folder, intake)
        if not any(member.size for bundle in bundles for member in bundle.members):
            raise _nothing_to_read(inputs, intake)
        yield merge(bundles, intake)


@contextmanager
def open_text(name: str, content: bytes) -> Iterator[Bundle]:
    if not content:
        raise RaydoctorError("There is nothing to read: the text is empty.")
    text = Member(safe_path(name), len(content), lambda: iter([content]))
    yield Bundle(Manifest(), [sessions.as_text(text)])


def _files(name: str, source: str, unpacker: Unpacker, intake: Intake) -> list[Member]:
    """A path that is wrong is the user's to put right; content that is wrong is a gap."""
    try:
        mode = stat.S_IFIFO if name == "-" else os.stat(name).st_mode
        if not (name == "-" or os.access(name, os.R_OK)):
            raise PermissionError(0, "Permission denied")
    except OSError as error:
        # A copied `session_latest` still points into the machine that it came from.
        link = next((path for path in (Path(name), *Path(name).parents) if os.path.islink(path)), None)
        hint = f" {link} is a link to {os.readlink(link)}." if link and not os.path.exists(link) else ""
        raise RaydoctorError(f"Cannot read {source}: {error.strerror}.{hint}") from error
    files: list[Member] = []
    try:
        if stat.S_ISDIR(mode):
            files += unpacker.folder(Path(name), source)
        elif stat.S_ISREG(mode):
            files += unpacker.file(Path(name), os.path.getsize(name), source)
        elif name == "-" and sys.stdin:
            if sys.stdin.isatty():
                print("Paste the output, then press Ctrl-D (Ctrl-Z and Enter on Windows).", file=sys.stderr)
            files += unpacker.stream(_chunks(sys.stdin.buffer), source)
        elif name != "-" and stat.S_ISFIFO(mode):
            # A shell's `<(kubectl logs ...)`.
            with open(name, "rb") as pipe:
                files += unpacker.stream(_chunks(pipe), source)
        else:
            intake.note(source, "it is not a file, a folder or a pipe")
    except OSError as error:
        intake.note(source, error, "partial" if files else "failed")
    return files


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    for chunk in iter(partial(stream.read, CHUNK_SIZE), b""):
        yield chunk
        # A terminal would wait for a second Ctrl-D.
        if len(chunk) < CHUNK_SIZE:
            return


def _arranged(files: list[Member], place: Path, source: str, intake: Intake) -> list[Bundle]:
    bundles, others = reader.separate_bundles(files, source, intake)
    return bundles + sessions.arrange(others, place.parts, intake)


def _arranged_singles(files: list[Member], folder: Path, intake: Intake) -> list[Bundle]:
    """Several of Ray's own files from one folder, as `logs/*` gives, are that folder's logs."""
    if sum(sessions.RAY_LOG.match(file.name) is not None for file in files) > 1:
        return sessions.arrange(files, folder.parts, intake)
    return [Bundle(Manifest(), list(map(sessions.as_text, files)))]


def _nothing_to_read(inputs: Sequence[str], intake: Intake) -> RaydoctorError:
    if gaps := intake.gaps:
        return RaydoctorError(f"Cannot read {gaps[0].source}: {gaps[0].reason}.")
    names = ", ".join("standard input" if name == "-" else printable(name) for name in inputs[:3])
    return RaydoctorError(
        f"There is nothing to read: {names} {'is' if len(inputs) == 1 else 'are'} empty. "
        "Give a bundle, Ray's log folder (/tmp/ray/session_latest/logs) or its output."
    )
