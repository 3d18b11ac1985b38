"""How many GPUs Ray counts on a host, and why nvidia-smi failed there."""

import re
from enum import Enum, auto

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.hosts.figures import NvidiaSmiError
from raydoctor.facts.state.tables import host_of_node, nodes


class SmiFailure(Enum):
    HUNG = auto()
    GPU_LOST = auto()
    VERSION_MISMATCH = auto()
    # A running container can lose access to its devices when systemd reloads.
    ACCESS_LOST = auto()
    # No driver or no device. That is normal on a CPU node that runs a GPU image.
    NO_GPU = auto()


_MESSAGES = {
    SmiFailure.GPU_LOST: r"device handle for|GPU is lost|fallen off the bus|requires reset",
    SmiFailure.VERSION_MISMATCH: r"Driver/library version mismatch",
    SmiFailure.ACCESS_LOST: r"initialize NVML: (?:Unknown Error|Insufficient Permissions|GPU access blocked)",
    SmiFailure.NO_GPU: r"with the NVIDIA driver|No devices were found|libnvidia-ml|Driver Not Loaded",
}


def smi_failure(error: NvidiaSmiError) -> SmiFailure | None:
    if error.hung_seconds:
        return SmiFailure.HUNG
    return next((kind for kind, regex in _MESSAGES.items() if re.search(regex, error.message)), None)


def gpus_counted_by_ray(facts: Facts, host: str | None) -> float:
    here = (node for node in optional(nodes, facts) if host_of_node(facts, node.node_id) == host)
    return sum(node.resources_total.get("GPU", 0) for node in here if node.alive)
