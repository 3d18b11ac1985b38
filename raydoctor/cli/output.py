"""Write a command's result to standard output, or to the file that -o names."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from raydoctor.bundle.own_files import REPORT_MARK, check_replaceable, is_report
from raydoctor.errors import RaydoctorError

_FORMATS = {".json": "json", ".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html"}


def format_of(output: Path | None) -> str:
    """Return the format that the file's suffix implies."""
    return _FORMATS.get(output.suffix.lower(), "terminal") if output else "terminal"


def check_destination(
    output: Path | None, inputs: Sequence[str], is_own: Callable[[Path], bool] = is_report
) -> None:
    """Raise before any work is done if the file cannot be written, or must not be replaced."""
    if output is None or str(output) == "-":
        return
    if os.path.isdir(output):
        raise RaydoctorError(f"{output} is a folder. Give -o a file name, such as report.html.")
    if not os.path.isdir(output.parent):
        raise RaydoctorError(f"Cannot write {output}: there is no folder {output.parent}.")
    if os.path.isfile(output) and any(_contains(name, output) for name in inputs):
        raise RaydoctorError(f"-o would overwrite {output}, which is part of the input. Choose another name.")
    check_replaceable(output, is_own)


def check_stdout_is_open() -> None:
    if sys.stdout is None:
        raise RaydoctorError("Standard output is closed. Name a file with -o.")


@contextmanager
def open_output(output: Path | None, *, document: bool = True) -> Iterator[TextIO]:
    """Open the output. A closed pipe is not an error. A `document` is UTF-8, except on a terminal."""
    to_file = output is not None and str(output) != "-"
    if not to_file:
        check_stdout_is_open()
    try:
        if output and to_file:
            with output.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
                yield file
                file.flush()
                if os.path.isfile(output) and not is_report(output):
                    file.write(f"\n{REPORT_MARK}")
            print(f"Wrote {output}", file=sys.stderr)
        else:
            if isinstance(sys.stdout, io.TextIOWrapper):
                encoding = "utf-8" if document and not sys.stdout.isatty() else sys.stdout.encoding
                sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
            yield sys.stdout
            sys.stdout.flush()
    except OSError as error:
        if not to_file:
            # Otherwise Python fails again as it flushes on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            target = output if to_file else "standard output"
            raise RaydoctorError(f"Cannot write {target}: {error.strerror or error}.") from error


def _contains(input_name: str, file: Path) -> bool:
    with suppress(OSError, ValueError):
        if input_name == "-":
            return os.path.samestat(os.fstat(sys.stdin.fileno()), file.stat())
        return file.samefile(input_name) or Path(input_name).resolve() in file.resolve().parents
    return False
