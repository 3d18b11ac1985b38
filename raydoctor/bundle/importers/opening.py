"""Step 1: list the files of a folder, a single file or a pipe, without looking inside them."""

import os
import stat
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from raydoctor.bundle.deflate import CHUNK_SIZE
from raydoctor.bundle.importers.limits import Intake, printable, safe_path
from raydoctor.bundle.model import Member
from raydoctor.errors import RaydoctorError
from raydoctor.text.lazy_regex import lazy_regex

STDIN = "stdin"
# Environments, code and data that Ray keeps beside its logs, and what archivers and editors leave behind.
IGNORED = lazy_regex(
    r"(?:^|/)(?:session_[^/]+/(?:runtime_resources|sockets|metrics|artifacts|ray_spilled_objects[^/]*)"
    r"|\w+_port_[0-9a-f]{56}|(?:node_ip_address|ports_by_node|\w+_service_discovery)\.json|ray_current_cluster"
    r"|runtime_resources|site-packages|node_modules|__pycache__|__MACOSX|\.ipynb_checkpoints"
    r"|\.git|\.DS_Store|\._[^/]+|[^/]+\.lock|(?:params|tuner|trainer|trainable)\.pkl"
    r")(?:/|$)"
)


@dataclass(frozen=True, eq=False)
class DiskFile(Member):
    location: str = ""


@dataclass
class Input:
    name: str
    location: Path
    # Their paths are relative to the input. An input that is a single file has one, with the path "".
    files: list[Member] = field(default_factory=list)


def open_input(name: str, intake: Intake) -> Input:
    """A wrong path raises an error, because the user can correct it. Unreadable content becomes a gap."""
    shown = STDIN if name == "-" else printable(name.rstrip("/\\") or name)
    mode = stat.S_IFIFO if name == "-" else _mode(name, shown)
    try:
        opened = Input(shown, Path(name) if name == "-" else Path(name).resolve())
    except FileNotFoundError:
        raise RaydoctorError(f"Cannot read {shown}: the working directory has been deleted.") from None
    try:
        if stat.S_ISDIR(mode):
            opened.files += _walk(opened, intake)
        elif stat.S_ISREG(mode):
            opened.files.append(disk_file("", name))
        elif name == "-" and sys.stdin:
            if sys.stdin.isatty():
                print("Paste the output, then press Ctrl-D (Ctrl-Z and Enter on Windows).", file=sys.stderr)
            opened.files.append(intake.spooled("", _pipe_chunks(sys.stdin.buffer)))
        elif name != "-" and stat.S_ISFIFO(mode):
            # A shell's `<(kubectl logs ...)`.
            with open(name, "rb") as pipe:
                opened.files.append(intake.spooled("", _pipe_chunks(pipe)))
        else:
            intake.note(shown, "it is not a file, a folder or a pipe")
    except OSError as error:
        intake.note(shown, error, "partial" if opened.files else "failed")
    intake.received(sum(file.size for file in opened.files))
    return opened


def disk_file(path: str, location: str) -> DiskFile:
    size = os.path.getsize(location)
    return DiskFile(path, size, partial(_file_chunks, location, size), location=location)


def _mode(name: str, shown: str) -> int:
    try:
        mode = os.stat(name).st_mode
    except OSError as error:
        # A copied `session_latest` still points into the machine that it came from.
        link = next((path for path in (Path(name), *Path(name).parents) if os.path.islink(path)), None)
        hint = f" {link} is a link to {os.readlink(link)}." if link and not os.path.exists(link) else ""
        raise RaydoctorError(f"Cannot read {shown}: {error.strerror}.{hint}") from error
    if not os.access(name, os.R_OK):
        raise RaydoctorError(f"Cannot read {shown}: Permission denied.")
    return mode


def _walk(folder: Input, intake: Intake) -> Iterator[Member]:
    pending = deque(("", entry) for entry in _listing(folder.location))
    while pending:
        parent, entry = pending.popleft()
        path = parent + entry.name
        if IGNORED.search(f"{folder.location.name}/{path}"):
            continue
        intake.count_file()
        try:
            if entry.is_dir(follow_symlinks=False):
                pending += ((f"{path}/", inner) for inner in _listing(entry))
            elif entry.is_file(follow_symlinks=False):
                yield disk_file(safe_path(path), entry.path)
            else:
                intake.note_link(f"{folder.name}/{path}")
        except OSError as error:
            intake.note(f"{folder.name}/{path}", error, "failed")


def _listing(folder: os.PathLike[str]) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _file_chunks(location: str, size: int) -> Iterator[bytes]:
    """Stop at `size`, so that a log that is still growing reads the same each time."""
    with open(location, "rb") as file:
        for offset in range(0, size, CHUNK_SIZE):
            yield file.read(min(CHUNK_SIZE, size - offset))


def _pipe_chunks(pipe: IO[bytes]) -> Iterator[bytes]:
    # After a short read, a terminal would wait for a second Ctrl-D.
    while len(chunk := pipe.read(CHUNK_SIZE)) == CHUNK_SIZE:
        yield chunk
    yield chunk
