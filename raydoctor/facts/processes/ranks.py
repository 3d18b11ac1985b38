"""The world rank of each worker of a distributed job, from its environment and the logs."""

import re
from collections.abc import Iterable
from contextlib import suppress

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.state import tables
from raydoctor.logs.model import scan_for
from raydoctor.phrases import listing

# Ray Train lists its workers when it starts a group.
_LISTED = scan_for(
    ") world_rank=", regex=r"ip=(?P<ip>[^,\s]+), pid=(?P<pid>\d{1,9})\) world_rank=(?P<rank>\d{1,9})"
)
# vLLM's workers announce their own.
_ANNOUNCED = scan_for(" in world size ", regex=r"rank (?P<rank>\d{1,9}) in world size \d+ is assigned")
_MENTION = re.compile(rb"(?i)(?<![a-z_])(?<!local )(?<!node )(?:world_|global_)?rank[ =:]{0,2}(\d{1,6})\b")
_OUTPUT = re.compile(r"worker-[0-9a-f]{56}(?:-[0-9a-f]{8})?-(\d{1,9})\.(?:out|err)")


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
    for hit in optional(lambda facts: [*facts.hits(_ANNOUNCED), *facts.hits(_LISTED)], facts):
        address = hit.groups.get("ip") or hit.line.origin.ip or addresses.get(hit.member.host, "")
        if (
            pid := int(hit.groups.get("pid") or hit.line.origin.pid or 0)
        ) and hit.member.area != "previous-logs":
            found[address, pid] = int(hit.groups["rank"])
    return found


def rank_of(facts: Facts, pid: int | None, address: str | None, host: str | None) -> int | None:
    """Return a process's rank. Without an address, it is on `host`, whose log does not name its own node."""
    alike, address = _by_pid(facts).get(pid or 0, {}), address or _addresses(facts).get(host)
    return alike.get(address) if address else next(iter(alike.values())) if len(alike) == 1 else None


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
    nodes, by_process = tables.nodes_by_id(facts), ranks_by_process(facts)
    return {
        actor.actor_id: by_process[key]
        for actor in optional(tables.actors, facts)
        if actor.alive and actor.node_id in nodes
        if (key := (nodes[actor.node_id].node_ip, actor.pid)) in by_process
    }


def printed_rank(facts: Facts, actor: tables.Actor) -> int | None:
    """Return the rank in an actor's own output, if the start of that names only one."""
    mentioned = set()
    for member in output_of(facts, actor):
        with suppress(OSError):
            mentioned |= set(map(int, _MENTION.findall(next(member.chunks(), b""))))
    return mentioned.pop() if len(mentioned) == 1 else None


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
