"""Find a pod's Ray container. KubeRay's template has it first, but a sidecar may be injected before it."""

from typing import Any

from raydoctor.text.lazy_regex import lazy_regex

# KubeRay gives this variable and this command to the Ray container alone.
_STARTS_RAY = lazy_regex(r"KUBERAY_GEN_RAY_START_CMD|\bray start\b")
# For a pod that is shown without its commands and environment.
_USUAL_NAME = lazy_regex(r"ray-(?:head|worker)|kuberay-operator")
_SIDECAR_NAME = lazy_regex(r"autoscaler|envoy|daprd|vault-agent|.*-(?:proxy|sidecar|dataplane)")


def main_first(containers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sort containers so that the first is Ray's, or in another kind of pod the one that does its work."""

    def rank(container: dict[str, Any]) -> tuple[bool, ...]:
        name, command = str(container.get("name")), [container.get(key) for key in ("command", "args", "env")]
        return not _STARTS_RAY.search(str(command)), not _USUAL_NAME.fullmatch(name), is_sidecar_name(name)

    return sorted(containers, key=rank)


def is_sidecar_name(name: str) -> bool:
    return _SIDECAR_NAME.fullmatch(name) is not None
