"""Analyze files or text. Importing this module loads every rule, so the commands import it late."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from raydoctor.api.arguments import Since, as_tuple, parse_scope
from raydoctor.api.masked_input import masked_view
from raydoctor.api.report import Report, public_report
from raydoctor.bundle.importers.inputs import open_inputs, open_text
from raydoctor.bundle.masked_log import get_logger
from raydoctor.bundle.model import Bundle
from raydoctor.diagnosis import model
from raydoctor.diagnosis.engine import diagnose
from raydoctor.diagnosis.scope import Scope
from raydoctor.errors import RaydoctorError
from raydoctor.facts.base import Facts
from raydoctor.rules.catalogue import Catalogue

_log = get_logger(__name__)


def analyze(
    *paths: str | os.PathLike[str],
    nodes: Sequence[str] = (),
    jobs: Sequence[str] = (),
    since: Since = None,
    rules: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rules_dir: str | os.PathLike[str] | None = None,
    redact: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Report:
    """Say what went wrong, from bundles, log folders, archives, notebooks or text files.

    Args:
        paths: The inputs, which are analyzed together. Secrets in them are masked in the report.
        nodes: Report only on these nodes, by id, address or host name.
        jobs: Report only on these jobs, by job id or submission id.
        since: Report only on the last "90m" or `timedelta`, or from a time (UTC unless it has a zone).
        rules: Show only the rules with these ids.
        ignore: Skip the rules with these ids.
        rules_dir: Also load the `*.toml` rules in this folder.
        redact: Also mask text that matches these regular expressions.
        keep: Do not mask values that match these regular expressions and only look secret.

    Raises:
        RaydoctorError: An argument is wrong, or nothing in the inputs can be read.
    """
    if not paths:
        raise RaydoctorError("analyze() needs at least one path. For a string of output, use analyze_text().")
    names = [os.fspath(path) for path in paths]
    if any("\n" in name and not os.path.exists(name) for name in names):
        raise RaydoctorError("analyze() takes paths. For a string of output, use analyze_text().")
    scope = parse_scope(nodes, jobs, since)
    with analyzed(names, scope, rules, ignore, rules_dir, redact, keep) as analysis:
        return public_report(analysis.report, analysis.facts)


def analyze_text(
    text: str | bytes,
    *,
    name: str = "text",
    nodes: Sequence[str] = (),
    jobs: Sequence[str] = (),
    since: Since = None,
    rules: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rules_dir: str | os.PathLike[str] | None = None,
    redact: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Report:
    """Say what went wrong, from a traceback, a log or any other output.

    Evidence cites the text as `name`. The other arguments are those of `analyze`.
    """
    source = open_text(name, text.encode(errors="replace") if isinstance(text, str) else text)
    scope = parse_scope(nodes, jobs, since)
    with _analyzed(source, scope, rules, ignore, rules_dir, redact, keep) as analysis:
        return public_report(analysis.report, analysis.facts)


@dataclass(frozen=True)
class Analysis:
    catalogue: Catalogue
    facts: Facts
    report: model.Report


def analyzed(
    inputs: Sequence[str],
    scope: Scope | None = None,
    only: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rules_dir: str | os.PathLike[str] | None = None,
    redact: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> AbstractContextManager[Analysis]:
    """Analyze the inputs, and keep them open so that the facts can be read until the context ends."""
    return _analyzed(open_inputs(inputs), scope, only, ignore, rules_dir, redact, keep)


@contextmanager
def _analyzed(
    source: AbstractContextManager[Bundle],
    scope: Scope | None,
    only: Sequence[str],
    ignore: Sequence[str],
    rules_dir: str | os.PathLike[str] | None,
    redact: Sequence[str],
    keep: Sequence[str],
) -> Iterator[Analysis]:
    started, only, ignore = time.monotonic(), as_tuple(only), as_tuple(ignore)
    catalogue = Catalogue(None if rules_dir is None else Path(rules_dir))
    for rule_id in (*only, *ignore):
        catalogue.get(rule_id)
    with source as bundle:
        facts = Facts(masked_view(bundle, as_tuple(redact), as_tuple(keep)), catalogue.patterns)
        report = diagnose(facts, catalogue, scope, only, ignore)
        _log.debug("analyzed %d files in %.2f s", len(bundle.members), time.monotonic() - started)
        yield Analysis(catalogue, facts, report)
