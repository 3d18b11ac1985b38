"""The world rank of each worker of a distributed job, from its environment and the logs."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.state import tables
from raydoctor.logs.model import scan_for
from raydoctor.phrases import listing
from raydoctor.text.lazy_regex import lazy_regex

# Ray Train lists its workers when it starts a group.
_LISTED = scan_for(
    ") world_rank=", regex=r"ip=(?P<ip>[^,\s]+), pid=(?P<pid>\d{1,9})\) world_rank=(?P<rank>\d{1,9})"
)
# vLLM's workers announce their own.
_ANNOUNCED = scan_for(" in world size ", regex=r"rank (?P<rank>\d{1,9}) in world size \d+ is assigned")
_MENTION = lazy_regex(rb"(?i)(?<![a-z_])(?<!local )(?<!node )(?:world_|global_)?rank[ =:]{0,2}(\d{1,6})\b")
_VARIABLE = lazy_regex(r'"RANK": ?"(\d{1,9})"')
_OUTPUT = lazy_regex(r"worker-[0-9a-f]{56}(?:-[0-9a-f]{8})?-(\d{1,9})\.(?:out|err)")


@view
def ranks_by_process(facts: Facts) -> dict[tuple[str, int], int]:
    """Return the ranks of live and dead workers by address and pid. The address is "" if it is unknown."""
    addresses = _addresses(facts)
    found = {
        (addresses.get(process.host, ""), process.pid): int(rank)
        for process in optional(processes, facts)
        if re.fullmatch(r"[0-9]{1,9}", rank := process.environment.get("RANK", ""))
        and process.role == "worker"
    }
    for (address, pid), actor in _actors(facts).items():
        if address and pid and (variable := _VARIABLE.search(actor.serialized_runtime_env)):
            found[address, pid] = int(variable[1])
    for hit in facts.any_hits(_ANNOUNCED, _LISTED):
        address = hit.groups.get("ip") or hit.line.origin.ip or addresses.get(hit.member.host, "")
        if (
            pid := int(hit.groups.get("pid") or hit.line.origin.pid or 0)
        ) and hit.member.area != "previous-logs":
            found[address, pid] = int(hit.groups["rank"])
    return found


def rank_of(facts: Facts, pid: int | None, address: str | None, host: str | None) -> int | None:
    """Return a process's rank. Without an address, it is on `host`, whose log does not name its own node."""
    alike, address = _by_pid(facts).get(pid or 0, {}), address or _addresses(facts).get(host)
    rank = alike.get(address) if address else next(iter(alike.values())) if len(alike) == 1 else None
    actor = _actors(facts).get((address, pid)) if rank is None else None
    return printed_ranks(facts, actor).get(actor.actor_id) if actor else rank


@view
def _actors(facts: Facts) -> dict[tuple[str | None, int | None], tables.Actor]:
    nodes, actors = tables.nodes_by_id(facts), optional(tables.actors, facts)
    return {(nodes[a.node_id].node_ip, a.pid): a for a in actors if a.node_id in nodes}


@view
def _addresses(facts: Facts) -> dict[str | None, str]:
    hosts = {tables.host_of_node(facts, key): n.node_ip for key, n in tables.nodes_by_id(facts).items()}
    return {host: address for host, address in hosts.items() if host}


@view
def _by_pid(facts: Facts) -> dict[int, dict[str, int]]:
    found: dict[int, dict[str, int]] = {}
    for (address, pid), rank in ranks_by_process(facts).items():
        found.setdefault(pid, {})[address] = rank
    return found


@view
def ranks(facts: Facts) -> dict[str, int]:
    """Return the rank of each live actor that has one, by actor id."""
    found = ((_actors(facts).get(key), rank) for key, rank in ranks_by_process(facts).items())
    return {actor.actor_id: rank for actor, rank in found if actor and actor.alive}


def printed_ranks(facts: Facts, actor: tables.Actor) -> dict[str, int]:
    """Return the ranks of an actor's class and job, if each one's output names a different single rank."""
    known, key = _printed(facts), (actor.job_id, actor.class_name)
    if key not in known:
        alike = [each for each in _actors(facts).values() if (each.job_id, each.class_name) == key]
        named = list(takewhile(lambda found: len(found) == 1, (_mentioned(facts, each) for each in alike)))
        numbers = [found.pop() for found in named]
        is_clear = len(set(numbers)) == len(alike) > 1
        known[key] = {a.actor_id: number for a, number in zip(alike, numbers, strict=False) if is_clear}
    return known[key]


@view
def _printed(facts: Facts) -> dict[tuple[str, str], dict[str, int]]:
    return {}


def _mentioned(facts: Facts, actor: tables.Actor) -> set[int]:
    found: set[int] = set()
    for member in output_of(facts, actor):
        with suppress(OSError):
            found.update(map(int, _MENTION.findall(next(member.chunks(), b""))))
    return found


def output_of(facts: Facts, actor: tables.Actor) -> list[Member]:
    return _outputs(facts).get((tables.host_of_node(facts, actor.node_id), actor.pid), [])


@view
def _outputs(facts: Facts) -> dict[tuple[str | None, int], list[Member]]:
    found: dict[tuple[str | None, int], list[Member]] = {}
    for member in facts.bundle.members:
        if member.area == "logs" and (named := _OUTPUT.fullmatch(member.name)):
            found.setdefault((member.host, int(named[1])), []).append(member)
    return found


def named_ranks(numbers: Iterable[int]) -> str:
    """Such as "rank 3" or "ranks 0, 1 and 2"."""
    ordered = sorted(numbers)
    return f"{'rank' if len(ordered) == 1 else 'ranks'} {listing(ordered, 8)}"


def is_train_worker(actor: tables.Actor) -> bool:
    return actor.class_name.endswith("RayTrainWorker")
