"""Register the checks of rules that apply only on KubeRay."""

from collections.abc import Callable

from raydoctor.facts.base import Absent, Facts, optional
from raydoctor.facts.kubernetes.objects import kubernetes_objects
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.state.tables import nodes
from raydoctor.rules.base import Check, Observation, check


def kuberay_check(rule_id: str) -> Callable[[Check], Check]:
    """Like `check`, but the rule counts as checked if there are no Kubernetes objects to miss."""

    def register(function: Check) -> Check:
        @check(rule_id)
        def where_it_applies(facts: Facts) -> list[Observation]:
            try:
                return list(function(facts))
            except Absent:
                if _may_lack_objects(facts):
                    raise
                return []

        return function

    return register


def _may_lack_objects(facts: Facts) -> bool:
    if kubernetes_objects(facts).is_complete:
        return False
    if not facts.bundle.manifest.live:
        return True
    # KubeRay sets this variable in every pod, and Ray makes this label from another that it sets.
    return any("RAY_CLUSTER_NAME" in process.environment for process in optional(processes, facts)) or any(
        "ray.io/node-group" in node.labels for node in optional(nodes, facts)
    )
