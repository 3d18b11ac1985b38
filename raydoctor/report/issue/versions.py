"""Find the versions of KubeRay and of the libraries that a maintainer asks for."""

from msgspec import Struct

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.hosts.packages import kuberay_versions, packages
from raydoctor.phrases import listing

# Ray's touchy dependencies, and the libraries most often run on it. The bundle has the whole list.
_NOTABLE = (
    "grpcio protobuf aiohttp pydantic numpy pandas pyarrow torch tensorflow jax transformers vllm sglang"
)


class IssueVersions(Struct, frozen=True):
    kuberay: str | None = None
    # By name; only what the input holds.
    optional: dict[str, str] = {}


def versions_in(facts: Facts) -> IssueVersions:
    kuberay = listing(optional(kuberay_versions, facts))
    found = {
        "KubeRay": kuberay,
        "GPU": listing(gpu.name for host in optional(hosts, facts) for gpu in host.gpus if gpu.name),
    }
    for name in _NOTABLE.split():
        found[name] = listing(pins[name] for pins in packages(facts).values() if name in pins)
    return IssueVersions(kuberay or None, {name: value for name, value in found.items() if value})
