"""version-mismatch, from Ray's comparison of two processes and from what each host has installed."""

import re
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.hosts.packages import packages
from raydoctor.facts.state.tables import host_label
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.version_mismatch import COMPARISON, VersionMismatch, parse
from raydoctor.phrases import listing
from raydoctor.rules.base import Observation, check, subjects, subjects_of


@check("version-mismatch")
def refused_processes(facts: Facts) -> Iterator[Observation]:
    return map(_refusal, filter(None, map(parse, facts.hits(COMPARISON))))


@check("version-mismatch")
def installed_versions(facts: Facts) -> Iterator[Observation]:
    hosts_with: dict[str, list[str]] = defaultdict(list)
    manifest = facts.bundle.manifest
    # During a RayService upgrade, the bundle also has the pods of the other cluster.
    sessions = {host.name: re.search(r"session_\d[\d_-]+", host.session_dir or "") for host in manifest.hosts}
    others = {name for name, found in sessions.items() if found and manifest.session not in (None, found[0])}
    for host, installed in packages(facts).items():
        if "ray" in installed and host not in others:
            hosts_with[installed["ray"].partition("+")[0]].append(host)
    if not hosts_with:
        raise Missing("the input does not list the installed packages")
    running = (manifest.ray_version or "").partition("+")[0] if manifest.live else ""
    expected = running or max(hosts_with, key=lambda version: len(hosts_with[version]))
    for version, hosts in hosts_with.items():
        if version != expected:
            yield _installation(facts, version, hosts, expected, bool(running))


def _refusal(mismatch: VersionMismatch) -> Observation:
    hit, sides, node, refused = mismatch.hit, mismatch.sides, mismatch.node, mismatch.was_refused
    title, remedy = "A process and the cluster run different versions of Ray or Python", ""
    summary = (
        "Ray refused the connection." if refused else "Ray let it connect, but pickled code may not load."
    )
    if len(sides) >= 2:
        pairs = [pair for pair in zip(("Ray", "Python"), *sides[:2], strict=True) if pair[1] != pair[2]]
        here = listing(f"{name} {local}" for name, _, local in pairs)
        there = listing(f"{name} {cluster}" for name, cluster, _ in pairs)
        title = f"{here} here, but {there} in the cluster" if pairs else title
        remedy = _remedy(*sides[0], *sides[1])
    return Observation(
        severity="error" if refused else "warning",
        title=title,
        summary=f"A driver or node{f' on {node}' if node else ''} does not match the head. {summary}",
        remedy=remedy,
        evidence=[hit.cite(), *map(hit.cite, mismatch.version_lines)],
        subjects=subjects_of(hit),
        nodes=[node] if node else [],
        count=hit.count,
        times=hit.times,
    )


def _remedy(ray: str, python: str, local_ray: str, local_python: str) -> str:
    if python == local_python:
        return f'Run `pip install "ray=={ray}"` here, or restart the cluster on Ray {local_ray}.'
    remedy = f'Use Python {python} with `pip install "ray=={ray}"` here, best by using the head\'s image.'
    if ray == local_ray and python.split(".")[:2] == local_python.split(".")[:2]:
        remedy += (
            " Recent Ray accepts another patch release with `RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor`."
        )
    return remedy


def _installation(facts: Facts, version: str, hosts: list[str], expected: str, running: bool) -> Observation:
    labels = [host_label(facts, host) for host in hosts]
    others = "the cluster runs" if running else "other hosts have"
    return Observation(
        severity="warning",
        title=f"Ray {version} is installed on {listing(labels)}, but {others} {expected}",
        summary="Workers, drivers and `ray` commands started there load the installed version, and will not "
        "match the rest of the cluster.",
        remedy=f'Run `pip install "ray=={expected}"` there, or install {version} everywhere and restart Ray.',
        evidence=[Evidence(f"hosts/{host}/packages.txt", None, f"ray=={version}") for host in hosts],
        key=version,
        subjects=subjects(*(("host", host) for host in hosts)),
        count=len(hosts),
        times=[facts.clock.now],
        ongoing=True,
    )
