"""The cluster's Ray and Python versions: from the manifest, else from what logs and pasted text mention."""

import re

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.logs.model import scan_for

# Raise this once the tests pass on a new release. One of them fails until then.
NEWEST_TESTED_RAY = "2.61"

_NUMBER = r"\d\.\d{1,2}\.\d{1,2}(?:\.?(?:dev|rc|post)\d)?"
_NAME = r"rayproject/ray(?:-ml|-llm)?:|ray(?:\[[\w,]+\])?(?:,? ?_?version)?[\s:=\"'`*v(|-]{1,30}"
_RAY = rf"(?<![\w-])(?:{_NAME})({_NUMBER})\b"
_PYTHON = r"(?<![\w-])python(?:[ _]?version)?[\s:=\"'`*v(|]{1,30}(3\.\d{1,2}(?:\.\d{1,2})?)\b"
_PYTHON_IN_PATH = r"[/\\][Pp]ython(3\.\d{1,2})[/\\]"

_IN_LOGS = scan_for(
    *("Ray version: ", "ray_version=", "ray_version:", "python_version="),
    files=("gcs_server.out", "raylet.out", "monitor.log", "dashboard.log"),
)
_WORKER_COMMAND = scan_for("-packages/ray/", regex=_PYTHON_IN_PATH, files=("dashboard_agent.log",))


class Versions(Struct, frozen=True):
    ray: str | None
    python: str | None


@view
def versions(facts: Facts) -> Versions:
    """Find the Ray and Python versions. If the text mentions several, the version stays unknown."""
    manifest = facts.bundle.manifest
    if manifest.ray_version and manifest.python_version:
        return Versions(manifest.ray_version, manifest.python_version)
    lines = [hit.line for hit in facts.any_hits(_IN_LOGS, _WORKER_COMMAND)]
    lines += [
        line
        for paste in facts.scan.pastes
        for line in paste.lines
        if "ython" in line.text or "ay" in line.text
    ]
    text = "\n".join(line.text[:1000] for line in lines)
    return Versions(
        manifest.ray_version or _sole(_RAY, text),
        manifest.python_version or _sole(_PYTHON, text) or _sole(_PYTHON_IN_PATH, text),
    )


def _release(version: str) -> tuple[int, ...]:
    """Convert a version such as "2.9.3rc1" to (2, 9, 3)."""
    return tuple(int(part) for part in re.findall(r"\d{1,6}", version)[:3])


def is_before(version: str | None, other: str) -> bool | None:
    """Return None for an unknown version or a nightly build: 3.0.0.dev0 has been in use for years."""
    return _release(version) < _release(other) if version and "dev" not in version else None


def is_untested(ray: str | None) -> bool:
    """Return True for a minor release of Ray that is newer than any tested. A nightly build is unknown."""
    return bool(ray and "dev" not in ray and _release(ray)[:2] > _release(NEWEST_TESTED_RAY))


def _sole(regex: str, text: str) -> str | None:
    found = set(re.findall(regex, text, re.IGNORECASE))
    return found.pop() if len(found) == 1 else None
