"""Choose a finding's advice: a version, a known cause, a cure that the output prints, or the rule's own."""

from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts
from raydoctor.facts.circumstances import Circumstances, circumstances
from raydoctor.facts.exceptions.cures import printed_cure
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.exceptions.reported import cited_exception
from raydoctor.facts.runs.model import Run
from raydoctor.logs.model import Hit, Line
from raydoctor.rules.advice.fitting import fitted
from raydoctor.rules.advice.versions import version_advice
from raydoctor.rules.advice.what_differs import failing_nodes, since_last_success
from raydoctor.rules.base import Observation
from raydoctor.rules.catalogue import Rule
from raydoctor.rules.signatures import Signature, hit_on
from raydoctor.rules.templates import fill
from raydoctor.text.toml import read_toml

# These rules report exceptions of every library, so a message may know more than their remedy.
_ABOUT_ANY_MESSAGE = ("import-failed", "serve-replica-unhealthy")


class Advice(msgspec.Struct):
    # Opens the summary: a known cause, and how the failure differs from what worked.
    cause: str
    remedy: str


class KnownCause(Signature, kw_only=True):
    """A signature that explains a finding instead of making one. See docs/custom-rules.md."""

    anchors: tuple[str, ...] = ()
    title: str = ""
    summary: str = ""
    # It applies only to these rules' findings that have no other cause, and replaces their remedy.
    rules: tuple[str, ...] = ()
    # It applies only if the input shows one of these. `facts/circumstances.py` names them.
    uses: tuple[str, ...] = ()


@cache
def known_causes() -> list[KnownCause]:
    files = sorted(Path(__file__).with_name("known_causes").glob("*.toml"))
    tables = (read_toml(path, dict[str, list[KnownCause]]) for path in files)
    return [entry for table in tables for entry in table["signature"]]


def advise(
    facts: Facts,
    rule: Rule,
    lead: Observation,
    logged: LoggedException | None,
    run: Run | None,
    is_caused: bool,
) -> Advice:
    """Return the advice for the finding that `lead` heads. `logged` is the exception that it explains."""
    logged = logged or lead.exception or cited_exception(facts, (e.as_reported() for e in lead.evidence[:1]))
    own = (is_caused and lead.remedy_if_caused) or lead.remedy or ("" if rule.is_generic else rule.remedy)
    if lead.severity == "info" or (is_caused and lead.remedy_if_caused):
        return Advice("", own)
    hits = _hits(lead, logged)
    shown = circumstances(facts, run, hits[0].window)
    # The remedies of a run's own rules give no more than a place to look, so any other replaces them.
    is_only_a_place = rule.family == "runs" and not lead.knows_fix
    causes, remedies = list[str](), list[str]()
    if run and not is_caused and lead.severity == "error":
        names = {name for kind, name in lead.subjects if kind == "runs"}
        on_nodes, levelling = failing_nodes(
            facts, run, {logged.chain.task.name} if logged and logged.chain.task else names
        )
        causes, remedies = [on_nodes, since_last_success(facts, run)], [levelling]
    known = None if lead.knows_fix else _known_cause("" if is_caused else rule.id, hits, shown)
    if answer := version_advice(facts, logged, lead, has_known_cause=bool(known and known[0].anchors)):
        causes, remedies, own = [answer.cause, *causes], [*remedies, answer.remedy], ""
    elif known:
        entry, captures = known
        causes.insert(0, fill(entry.summary, captures))
        remedies.append(fill(entry.remedy, captures))
        own = "" if entry.rules else own
    elif logged and (is_only_a_place or rule.id in _ABOUT_ANY_MESSAGE):
        logged_before, cure = printed_cure(facts, logged)
        causes, remedies = [logged_before, *causes], [*remedies, cure]
    remedies.append("" if is_only_a_place and any(remedies) else own)
    kept = filter(None, (fitted(remedy, shown) for remedy in remedies))
    return Advice(" ".join(filter(None, causes)), "\n\nIf that does not help: ".join(kept))


def _hits(lead: Observation, logged: LoggedException | None) -> list[Hit]:
    """Return a hit on the exception and one on the finding's own text. Each has the other in its window."""
    text = Line(None, "", "\n".join([lead.title, *(cited.text for cited in lead.evidence[:8])]))
    summary = Line(None, "", lead.summary)
    if not logged:
        return [Hit(Member("", 0, lambda: iter(())), text, {}, lambda: ([], [summary]))]
    raised = hit_on(logged)
    return [
        replace(raised, neighbours=lambda: (raised.before, [text, summary])),
        replace(raised, line=text, neighbours=lambda: ([*raised.before, raised.line], [summary])),
    ]


def _known_cause(
    rule_id: str, hits: list[Hit], shown: Circumstances
) -> tuple[KnownCause, dict[str, str]] | None:
    """Return the first entry that matches. One that names a message comes before one for a whole rule."""
    for entry in sorted(known_causes(), key=lambda entry: not entry.anchors):
        if entry.rules and rule_id not in entry.rules:
            continue
        for hit in hits if entry.rules else hits[:1]:
            match = entry.match_exception(hit)
            if match and (not entry.uses or any(map(shown.has, entry.uses))):
                return entry, match.captures
    return None
