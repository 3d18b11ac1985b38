"""Matches findings against known_bugs.toml, the upstream issues that have a recognisable signature."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from raydoctor.diagnosis.model import KnownIssue
from raydoctor.facts.hosts.versions import is_before
from raydoctor.rules.base import Observation

# The occurrences of one finding are alike, so a few show all that there is to match.
_SAMPLE = 20


class KnownBug(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    url: str
    rules: tuple[str, ...]
    # All must be found in the finding's words, evidence or details.
    match: tuple[str, ...] = ()
    note: str
    fixed_in: str | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    bug: list[KnownBug]


@cache
def known_bugs() -> list[KnownBug]:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_File).bug


def known_issues(
    rule_id: str, observations: Sequence[Observation], ray_version: str | None
) -> list[KnownIssue]:
    """A bug that was fixed before the cluster's release cannot be the explanation."""
    candidates = [bug for bug in known_bugs() if rule_id in bug.rules and not _is_fixed(bug, ray_version)]
    text = "\n".join(map(_searchable, observations[:_SAMPLE])) if candidates else ""
    return [
        KnownIssue(bug.url, bug.fixed_in, bug.note)
        for bug in candidates
        if all(re.search(regex, text) for regex in bug.match)
    ]


def _is_fixed(bug: KnownBug, ray_version: str | None) -> bool:
    return bug.fixed_in is not None and is_before(ray_version, bug.fixed_in) is False


def _searchable(observation: Observation) -> str:
    cited = (evidence.text for evidence in (*observation.evidence, *observation.repeats[:_SAMPLE]))
    return "\n".join(
        [observation.title, observation.summary, *cited, *map(str, observation.details.values())]
    )
