"""What must fit together: a host's packages, the nodes' environments, and the network between them."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.hosts.packages import packages
from raydoctor.facts.hosts.setup import port_attempts, requirements, setups
from raydoctor.facts.state.tables import host_label, host_of_node, nodes
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.traceback.chains import parse_text
from raydoctor.phrases import listing, plural, shorten
from raydoctor.rules.base import Observation, check, subjects

# Jobs do not import these. Ray's own version is version-mismatch's matter.
_NOT_COMPARED = {"ray", "raydoctor", "pip", "setuptools", "wheel", "uv"}
_COMMAND = "ray.scripts.scripts"
_PORT_OPTIONS = {
    "GCS": "--port",
    "raylet": "--node-manager-port",
    "object manager": "--object-manager-port",
    "agent": "--dashboard-agent-grpc-port",
    "agent HTTP": "--dashboard-agent-listen-port",
    "workers": "--min-worker-port` and `--max-worker-port",
}


@check("ray-cannot-start")
def failed_imports(facts: Facts) -> Iterator[Observation]:
    required = {}
    with suppress(Missing):
        required = requirements(facts)
    for host, setup in setups(facts).items():
        for module, text in setup.import_errors.items():
            member, remedy = facts.bundle.get(f"hosts/{host}/setup.json"), ""
            logged = next((LoggedException(chain, member) for chain in parse_text(text)[-1:]), None)
            error = shorten(str(logged.chain.root) if logged else text, 300)
            if error.endswith("No module named 'ray'"):
                remedy = (
                    f"Run `{setup.python} -m pip install 'ray[default]'`, or name another with `--python`."
                )
            elif unmet := [r for r in required.get(host, ()) if r.package == "ray" and not r.met]:
                remedy = f"Run `pip install {shlex.join(row.name + row.allowed for row in unmet)}`."
            yield Observation(
                severity="error" if module in ("ray", _COMMAND) else "warning",
                title=f"{'The `ray` command' if module == _COMMAND else f'`import {module}`'} fails: {error}",
                summary=f"It was tried in `{setup.python}`.",
                remedy=remedy,
                evidence=[setup.cite(error)],
                key=error,
                subjects=subjects(("host", host)),
                ongoing=True,
                exception=logged,
                knows_fix=bool(remedy),
            )


@check("requirement-unmet")
def unmet_requirements(facts: Facts) -> Iterator[Observation]:
    for host, rows in requirements(facts).items():
        for name in dict.fromkeys(row.name for row in rows if not row.met):
            on_it = [row for row in rows if row.name == name]
            unmet = [row for row in on_it if not row.met]
            has = f"{unmet[0].installed} is installed" if unmet[0].installed else "it is not installed"
            # With the ranges that are met too, so that the command breaks no other package.
            pin = name + ",".join(dict.fromkeys(row.allowed for row in on_it if row.allowed))
            needs = [f"{row.package} {row.version} requires {name}{row.allowed}" for row in unmet]
            yield Observation(
                severity="warning",
                title=f"{needs[0]}, but {has}",
                summary=f"{listing(row.package for row in unmet)} may fail on import or when first used.",
                remedy=f"Run `pip install '{pin}'`."
                + (f" If no release fits, change {unmet[0].package}'s version." * (len(on_it) > 1)),
                evidence=[row.cite(text) for row, text in zip(unmet, needs, strict=True)],
                key=f"{name} {unmet[0].installed}",
                subjects=subjects(("host", host)),
                ongoing=True,
            )


@check("packages-differ")
def differing_packages(facts: Facts) -> Iterator[Observation]:
    required, installed = requirements(facts), packages(facts)
    head = _head(facts)
    if head not in installed or head not in required:
        return
    # A missing package's own requirements would only lengthen the list.
    indirect = {row.name for row in required[head]}
    differing: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for host, theirs in installed.items():
        for name, version in installed[head].items():
            its = theirs.get(name, "")
            # A build's label, as in 2.4.0+cpu, differs on purpose between a head and a GPU node.
            is_same = its.partition("+")[0] == version.partition("+")[0] if its else name in indirect
            if not is_same and name not in _NOT_COMPARED:
                differing[name, version, its or "missing"].append(host)
    if differing:
        (name, version, its), first = next(iter(differing.items()))
        names, everywhere = {key[0] for key in differing}, [h for on in differing.values() for h in on]
        pins = list(dict.fromkeys(f"{name}=={version}" for name, version, _ in differing))
        yield Observation(
            severity="warning",
            title=f"{name} is {version} on the head, but {its} on {listing(_labels(facts, first))}"
            + (
                f", and {plural(len(names) - 1, 'more package differs', 'more packages differ')}"
                * (len(names) > 1)
            ),
            summary="A task imports the packages of the node that it runs on, so it can pass on one node and "
            "fail on another.",
            remedy=f"Run `pip install {' '.join(pins)}` there, or use one image." if len(pins) <= 5 else "",
            evidence=[Evidence(f"hosts/{head}/packages.txt", None, pins[0])],
            table=[
                ("Package", "Head", "Elsewhere", "On"),
                *((*key, listing(_labels(facts, on))) for key, on in differing.items()),
            ],
            subjects=subjects(*(("host", host) for host in everywhere)),
            ongoing=True,
        )


@check("version-mismatch")
def differing_pythons(facts: Facts) -> Iterator[Observation]:
    found = {host: setup for host, setup in setups(facts).items() if setup.python_version}
    head = found.get(_head(facts)) if len(found) > 1 else None
    for host, setup in found.items():
        if head and setup.python_version != head.python_version:
            yield Observation(
                severity="warning",
                title=f"A node has Python {setup.python_version}, but the head has {head.python_version}",
                summary="By default Ray refuses a node or a driver whose Python differs from the head's.",
                remedy=f"Install Python {head.python_version} there, best by using the head's image.",
                evidence=[setup.cite(f"{setup.python}: Python {setup.python_version}")],
                key=f"Python {setup.python_version}",
                subjects=subjects(("host", host)),
                ongoing=True,
            )


@check("port-blocked")
def blocked_ports(facts: Facts) -> Iterator[Observation]:
    # Most worker ports have no listener, so a refusal shows that the way is open.
    failed = [
        (host, row)
        for host, rows in port_attempts(facts).items()
        for row in rows
        if row.error and not (row.refused and row.use == "workers")
    ]
    if not failed:
        return
    failed.sort(key=lambda pair: "agent" in pair[1].use)
    (host, first), uses = failed[0], dict.fromkeys(row.use for _, row in failed)
    options = listing((f"`{_PORT_OPTIONS[use]}`" for use in uses if use in _PORT_OPTIONS), 6)
    only_agents = "agent" in first.use
    yield Observation(
        severity="warning" if only_agents else "error",
        title=f"{_labels(facts, [host])[0]} cannot connect to {first.address}:{first.port} ({first.use})",
        summary=f"{plural(len(failed), 'connection')} between nodes failed. "
        + (
            "The dashboard cannot read those nodes' logs, or submit jobs there."
            if only_agents
            else "Tasks or objects that must take that way hang or are lost."
        ),
        remedy=f"Allow TCP to these ports between the nodes, or choose open ones in `ray start`: {options}.",
        evidence=[row.cite(f"{row.address}:{row.port} ({row.use}): {row.error}") for _, row in failed[:4]],
        table=[
            ("From", "To", "Port", "Used by", "Result"),
            *(
                (*_labels(facts, [host]), row.address, str(row.port), row.use, row.error)
                for host, row in failed
            ),
        ],
        subjects=subjects(*(("address", row.address) for _, row in failed)),
        ongoing=True,
    )


def _head(facts: Facts) -> str:
    heads = (host_of_node(facts, node.node_id) for node in nodes(facts) if node.is_head_node and node.alive)
    return next(heads, None) or ""


def _labels(facts: Facts, hosts: list[str]) -> list[str]:
    return [host_label(facts, host) for host in dict.fromkeys(hosts)]
