"""One name for each node and job, however a finding or a table refers to it."""

import re
from collections import Counter, defaultdict

from raydoctor.diagnosis.model import Finding
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.state.tables import host_of_node, jobs_by_id, nodes


@view
def _names(facts: Facts) -> dict[str, str]:
    known = optional(nodes, facts)
    sharing = Counter(node.node_ip for node in known)
    return {
        alias: node.node_ip if node.node_ip and sharing[node.node_ip] == 1 else node.label
        for node in known
        for alias in (node.node_id, node.label)
    }


def node_name(facts: Facts, id_or_label: str) -> str:
    """Return a node's address, with the start of its id if several nodes share the address."""
    return _names(facts).get(id_or_label, id_or_label)


def job_name(facts: Facts, job_id: str) -> str:
    job = jobs_by_id(facts).get(job_id)
    return job.label if job else job_id


def node_choices(facts: Facts, finding: Finding) -> list[str] | None:
    """Return the nodes for which `--node` shows the finding. None is for all, since it cannot be placed."""
    choices = _choices(facts)
    return sorted({name for place in finding.located_on for name in choices.get(place, [place])}) or None


@view
def _choices(facts: Facts) -> dict[str, set[str]]:
    """What knows only its address or its host is on all the nodes there."""
    choices: dict[str, set[str]] = defaultdict(set)
    for host in facts.bundle.manifest.hosts:
        choices[host.name] |= set(host.addresses or [host.name])
    for node in optional(nodes, facts):
        for place in (node.node_id, node.node_ip, host_of_node(facts, node.node_id) or ""):
            choices[place] |= {node_name(facts, node.node_id), node.node_ip} - {""}
    return choices


def natural_order(name: str) -> list[str]:
    """Return a sort key that puts 10.0.0.9 before 10.0.0.10."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
