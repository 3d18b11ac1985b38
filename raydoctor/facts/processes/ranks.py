"""The rank of each Ray Train worker, from the list that Train logs when it starts a worker group."""

from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.state import tables
from raydoctor.logs.model import scan_for

_WORKER = scan_for(
    ") world_rank=", regex=r"ip=(?P<ip>[^,\s]+), pid=(?P<pid>\d{1,9})\) world_rank=(?P<rank>\d{1,9})"
)


@view
def ranks_by_process(facts: Facts) -> dict[tuple[str, int], int]:
    """Return the world rank of each Train worker, live or dead, by address and pid."""
    try:
        hits = [hit for hit in facts.hits(_WORKER) if hit.member.area != "previous-logs"]
    except Missing:
        return {}
    return {(hit.groups["ip"], int(hit.groups["pid"])): int(hit.groups["rank"]) for hit in hits}


@view
def ranks(facts: Facts) -> dict[str, int]:
    """Return the world rank of each live Train worker, by actor id."""
    nodes, by_process = tables.nodes_by_id(facts), ranks_by_process(facts)
    return {
        actor.actor_id: by_process[key]
        for actor in optional(tables.actors, facts)
        if actor.alive and is_train_worker(actor) and actor.node_id in nodes
        if (key := (nodes[actor.node_id].node_ip, actor.pid)) in by_process
    }


def is_train_worker(actor: tables.Actor) -> bool:
    return actor.class_name.endswith("RayTrainWorker")
