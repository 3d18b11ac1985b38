"""The Python packages installed beside Ray on each host, and KubeRay's version."""

from contextlib import suppress

from msgspec import Struct, field

from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.records import Record, read_rows, read_text


class _Metadata(Struct):
    annotations: dict[str, str] = {}


class _Pod(Record):
    metadata: _Metadata = field(default_factory=_Metadata)


@view
def packages(facts: Facts) -> dict[str, dict[str, str]]:
    """Return versions by host and package. Package names are in lower case, with `-` for `_`."""
    found: dict[str, dict[str, str]] = {}
    for member in facts.bundle.members:
        if member.area == "packages.txt" and member.host:
            with suppress(Missing):
                pins = (line.partition("==") for line in read_text(facts, member.path).splitlines())
                found[member.host] = {
                    name.strip().lower().replace("_", "-"): version.strip()
                    for name, _, version in pins
                    if version
                }
    return found


def kuberay_versions(facts: Facts) -> list[str]:
    """Return the operator's version, which KubeRay 1.6 and later write on the head pod."""
    pods = read_rows(facts, "kubernetes/pods.json", _Pod)
    return [version for pod in pods if (version := pod.metadata.annotations.get("ray.io/kuberay-version"))]
