"""Recognise raydoctor's own output, which is the only content that `-o` may replace."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from raydoctor.errors import RaydoctorError
from raydoctor.text.lazy_regex import lazy_regex

# Ends a report file of text or Markdown. A job's log can end with a report too, but never with this.
REPORT_MARK = "<!-- Written by raydoctor -->\n"
_REPORT_START = lazy_regex(
    rb'\{\r?\n  "schema": \d+,\r?\n  "(?:verdict|before)":|<!doctype html>.*<title>raydoctor', re.DOTALL
)
_END_SIZE = 4096


def is_bundle(path: Path) -> bool:
    import zipfile

    from raydoctor.bundle.model import MANIFEST

    if os.path.isfile(path):
        with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return b'"tool_version"' in archive.open(MANIFEST).read(_END_SIZE)
    return False


def is_report(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        if _REPORT_START.match(file.read(_END_SIZE)):
            return True
        file.seek(-len(REPORT_MARK), os.SEEK_END)
        return file.read() == REPORT_MARK.encode()
    return False


def check_replaceable(path: Path, is_own: Callable[[Path], bool] = is_bundle) -> None:
    """Raise if writing to `path` would destroy anything but an earlier output of the same kind."""
    if os.path.isfile(path) and os.path.getsize(path) and not is_own(path):
        kind = "bundle" if is_own is is_bundle else "report"
        raise RaydoctorError(
            f"-o would overwrite {path}, which is not a {kind} that raydoctor wrote. "
            "Choose another name, or delete that file."
        )
