"""Match findings against known_bugs.toml, which lists upstream issues that have a recognizable signature."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from raydoctor.diagnosis.model import KnownIssue
from raydoctor.facts.cluster_versions import is_before
from raydoctor.rules.base import Observation
from raydoctor.text.toml import read_toml

# The occurrences of one finding are alike, so a sample is enough.
_SAMPLE = 20


class KnownBug(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    url: str
    rules: tuple[str, ...]
    # All must be found in the finding's text, evidence or details.
    match: tuple[str, ...] = ()
    note: str
    fixed_in: str | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    bug: list[KnownBug]


@cache
def known_bugs() -> list[KnownBug]:
    return read_toml(Path(__file__).with_suffix(".toml"), _File).bug


def known_issues(
    rule_id: str, observations: Sequence[Observation], ray_version: str | None
) -> list[KnownIssue]:
    """Return the matching bugs, except those that the cluster's release has already fixed."""
    candidates = [bug for bug in known_bugs() if rule_id in bug.rules and not _is_fixed(bug, ray_version)]
    text = "\n".join(map(_searchable, observations[:_SAMPLE])) if candidates else ""
    return [
        KnownIssue(bug.url, bug.fixed_in, bug.note + _upgrade_advice(bug, ray_version))
        for bug in candidates
        if all(re.search(regex, text) for regex in bug.match)
    ]


def _is_fixed(bug: KnownBug, ray_version: str | None) -> bool:
    return bug.fixed_in is not None and is_before(ray_version, bug.fixed_in) is False


def _upgrade_advice(bug: KnownBug, ray_version: str | None) -> str:
    if bug.fixed_in and is_before(ray_version, bug.fixed_in):
        return f" This is Ray {ray_version}: upgrade to {bug.fixed_in} or later."
    return f" If your Ray is older than {bug.fixed_in}, upgrade." if bug.fixed_in else ""


def _searchable(observation: Observation) -> str:
    cited = (evidence.text for evidence in (*observation.evidence, *observation.repeats[:_SAMPLE]))
    return "\n".join(
        [observation.title, observation.summary, *cited, *map(str, observation.details.values())]
    )
