"""The Python packages installed beside Ray on each host, and KubeRay's version."""

import re
from contextlib import suppress

from msgspec import Struct, field

from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.cluster_versions import versions
from raydoctor.facts.json_files import Record, read_rows, read_rows_per_host, read_text
from raydoctor.facts.pasted import pastes
from raydoctor.parsers.package_lists import listed_versions, package_name
from raydoctor.versions.model import Environment


class _PodMetadata(Struct):
    annotations: dict[str, str] = {}


class _Pod(Record):
    metadata: _PodMetadata = field(default_factory=_PodMetadata)


class ImportedName(Record):
    """A name that a package uses when its module `entry` is imported."""

    package: str
    name: str
    entry: str
    file: str
    line: int = 0


@view
def environments(facts: Facts) -> dict[str, Environment]:
    """Return what each host has installed. Package names are in lower case, with `-` for `_`."""
    found = {}
    for member in facts.bundle.members:
        if member.area == "packages.txt" and member.host:
            with suppress(Missing):
                text = read_text(facts, member.path)
                pins = (line.partition("==") for line in text.splitlines())
                python = re.match(r"# Python (3\.\d{1,2}[\d.]*)", text)
                installed = {package_name(name): version.strip() for name, _, version in pins if version}
                found[member.host] = Environment(installed, python[1] if python else None)
    return found


def packages(facts: Facts) -> dict[str, dict[str, str]]:
    """Return versions by host and package."""
    return {host: environment.packages for host, environment in environments(facts).items()}


@view
def common_environment(facts: Facts) -> Environment:
    """Return the versions on which all hosts agree, or else those that pasted text lists."""
    hosts, cluster = list(packages(facts).values()), versions(facts)
    listed = listed_versions(line.text for paste in pastes(facts) for line in paste.lines)
    agreed = dict(set(hosts[0].items()).intersection(*(host.items() for host in hosts))) if hosts else {}
    # A mention of Ray in a sentence or a command may be of a release that the user only tried.
    ray = facts.bundle.manifest.ray_version
    return Environment(({"ray": ray} if ray else {}) | listed | agreed, cluster.python)


def main_imports(facts: Facts) -> dict[str, list[ImportedName]]:
    """Return by host what a package's top level, or a library of Ray, imports. The rest may never load."""
    libraries = ("ray.data", "ray.serve", "ray.train", "ray.tune")
    return {
        host: [row for row in rows if "." not in row.entry or row.entry in libraries]
        for host, rows in read_rows_per_host(facts, "imports.json", ImportedName).items()
    }


def kuberay_versions(facts: Facts) -> list[str]:
    """Return the operator's version, which KubeRay 1.6 and later write on the head pod."""
    pods = read_rows(facts, "kubernetes/pods.json", _Pod)
    return [version for pod in pods if (version := pod.metadata.annotations.get("ray.io/kuberay-version"))]
