"""The families of built-in rules, each of which is a folder, and the layer that its faults are in."""

from enum import IntEnum


class Layer(IntEnum):
    """What a fault is in. A fault in a lower layer explains more, so it is listed first."""

    # A node, a process's life or the cluster itself.
    MACHINE = 0
    # The supply of nodes and resources.
    CAPACITY = 1
    # The code that one worker or driver runs.
    PROGRAM = 2
    # What is left behind or wasted. Custom rules count as this, since nothing is known of them.
    UPKEEP = 3


FAMILIES = {
    "runs": Layer.PROGRAM,
    "processes": Layer.UPKEEP,
    "crashes": Layer.MACHINE,
    "memory": Layer.MACHINE,
    "cluster": Layer.MACHINE,
    "scheduling": Layer.CAPACITY,
    "autoscaler": Layer.CAPACITY,
    "workload": Layer.PROGRAM,
    "kubernetes": Layer.MACHINE,
    "gpus": Layer.PROGRAM,
    "performance": Layer.PROGRAM,
}


def layer_of(family: str) -> Layer:
    return FAMILIES.get(family, Layer.UPKEEP)
