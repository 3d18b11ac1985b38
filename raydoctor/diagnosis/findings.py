"""Build one finding from a group of occurrences."""

from collections import Counter, defaultdict
from itertools import chain

from raydoctor.diagnosis.groups import Group
from raydoctor.diagnosis.known_bugs import known_issues
from raydoctor.diagnosis.model import Finding
from raydoctor.diagnosis.occurrences import Link
from raydoctor.facts.base import Facts, view
from raydoctor.facts.cluster_versions import versions
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.exceptions.reported import reported_exception
from raydoctor.facts.state.tables import cut_files, host_label, node_label
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural
from raydoctor.rules.advice.choice import advise
from raydoctor.rules.base import Observation, Subject

_MAX_EVIDENCE = 8
_INFERRED = {
    Link.PLACE: "inferred: the two happened on the same node",
    Link.TIME: "inferred: the two happened close together",
    Link.PASTE: "a guess: they were pasted together, but the process or time differs",
    Link.RUN: "inferred: it is part of the same run's failure",
}


def finding_of(facts: Facts, group: Group, whole: Group) -> Finding:
    """Build the finding of `group`, which is `whole` as the filters leave it, with its like in other runs."""
    hidden_cause, run = None if group.cause else whole.cause, whole.run or group.run
    lead, rule = group.lead.observation, group.lead.rule
    observations = [occurrence.observation for occurrence in group.occurrences]
    counted = [observation for observation in observations if observation.count]
    count = _count(facts, counted)
    dated = [occurrence.observation for occurrence in group.occurrences if not occurrence.has_stale_time]
    times = [time for o in dated for time in o.times if time]
    nodes = sorted({node for observation in observations for node in _nodes(facts, observation)})
    was_cut = any(e.file in _cut_as_cited(facts) for o in observations for e in (*o.evidence[:1], *o.repeats))
    has_cause = bool(group.cause or hidden_cause)

    advice = advise(facts, rule, lead, group.exception, run, has_cause)
    title, sentences = lead.title, [advice.cause, lead.summary, "" if has_cause else lead.if_uncaused]
    sentences.append("" if group.ended_a_run else group.lead.harmless)
    evidence = _evidence(group)
    if logged := group.exception:
        is_quoted = evidence[:1] == [logged.evidence.as_reported()]
        sentences.append(_about_exception(logged, is_quoted))
        evidence = list(dict.fromkeys([*evidence[:1], logged.evidence.as_reported(), *evidence[1:]]))
    if others := len({observation.title for observation in counted} - {title}):
        title += f" (and {others:,} more like it)"
    if run and not group.run:
        names = dict.fromkeys(o.run.name for o in group.occurrences if o.run)
        sentences.append(f"It happened in {len(names):,} runs: {listing(names)}.")
    elif count > 1 and any(observation.summary != lead.summary for observation in counted):
        spread = f" on {plural(len(nodes), 'node')}" if len(nodes) > 1 else ""
        sentences.append(f"That is one of {'at least ' * was_cut}{plural(count, 'occurrence')}{spread}.")
    elif was_cut and count > 1:
        sentences.append("Part of the input was cut, so its count is a lower bound.")
    if group.cause and group.is_inferred:
        sentences.append(f"The link to its cause is {_INFERRED[group.link]}.")
    if hidden_cause:
        sentences.append(f"Its cause is left out of this report: {hidden_cause.lead.observation.title}.")
    if group.lead.previous_session:
        title += " (in the previous session)"
        sentences.append("This is from the logs of an earlier Ray session.")
    return Finding(
        id="",
        rule=rule.id,
        key=f"previous-session {lead.key}" if group.lead.previous_session else lead.key,
        severity=group.severity,
        title=title,
        summary=" ".join(filter(None, sentences)),
        remedy=advice.remedy,
        nodes=nodes,
        located_on=_located_on(group),
        count=count,
        count_is_lower_bound=was_cut,
        first_seen=facts.clock.iso(min(times, default=None)),
        last_seen=facts.clock.iso(max(times, default=None)),
        ongoing=group.ongoing,
        previous_session=group.lead.previous_session,
        run=run.name if run else None,
        evidence=evidence,
        exception=reported_exception(facts, evidence),
        known_issues=known_issues(rule.id, observations, versions(facts).ray),
        table=lead.table,
        details=lead.details,
    )


def _about_exception(logged: LoggedException, is_quoted: bool) -> str:
    if not is_quoted:
        return f"The exception was {logged.describe()}."
    chain = logged.chain
    under = " under the call" if chain.place and chain.raised_by not in (None, chain.place) else ""
    return f"The {chain.root.type} was raised{under}{logged.where}." if logged.where else ""


def _located_on(group: Group) -> list[str]:
    ids = [occurrence.ids for occurrence in group.occurrences]
    places = [each.get("node") or {*each.get("address", ()), *each.get("host", ())} for each in ids]
    return sorted(set(chain(*places))) if all(places) else []


def _nodes(facts: Facts, observation: Observation) -> list[str]:
    if observation.nodes is not None:
        return observation.nodes
    addresses, hosts, nodes = (
        sorted(name for kind, name in observation.subjects if kind == wanted)
        for wanted in ("address", "host", "node")
    )
    return addresses or [host_label(facts, host) for host in hosts] or [node_label(facts, n) for n in nodes]


def _count(facts: Facts, observations: list[Observation]) -> int:
    """Count the occurrences. A message that Ray wrote to several files counts once."""
    in_files: dict[object, Counter[str]] = defaultdict(Counter)
    for number, o in enumerate(observations):
        cited = o.evidence[0] if o.evidence and o.first_seen else None
        alike = (o.first_seen, o.summary, tuple(_nodes(facts, o)), _process(o)) if cited else number
        in_files[alike][cited.file if cited else ""] += o.count
    return max(sum(max(counts.values()) for counts in in_files.values()), 1)


def _process(observation: Observation) -> frozenset[Subject]:
    return frozenset(subject for subject in observation.subjects if subject[0] in ("pid", "worker"))


def _evidence(group: Group) -> list[Evidence]:
    """Return all evidence of the lead occurrence, then one line of each other, starting with other files."""
    lead = group.lead.observation.evidence
    others = [cited for occurrence in group.occurrences for cited in occurrence.observation.evidence[:1]]
    one_per_file = {cited.file: cited for cited in reversed(others)}
    distinct = dict.fromkeys(
        cited.as_reported() for cited in chain(lead, reversed(one_per_file.values()), others)
    )
    return list(distinct)[: max(_MAX_EVIDENCE, len(lead))]


@view
def _cut_as_cited(facts: Facts) -> set[str]:
    cut = map(facts.bundle.get, cut_files(facts))
    return {member.cited_as for member in cut if member}
