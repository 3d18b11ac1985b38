"""The options that say which cluster to reach, and how."""

import json
import os
import re
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raydoctor.errors import RaydoctorError

if TYPE_CHECKING:
    from raydoctor.collect.settings import Access


class Way(str, Enum):
    auto = "auto"
    local = "local"
    ray = "ray"
    dashboard = "dashboard"
    kubernetes = "kubernetes"
    ssh = "ssh"


Address = Annotated[
    str | None,
    typer.Option("--address", metavar="ADDR", help="The GCS as HOST:PORT, or the dashboard as a URL."),
]
Via = Annotated[Way, typer.Option("--via", help="How to reach nodes; auto takes the best way that works.")]
Headers = Annotated[
    list[str] | None,
    typer.Option("--header", metavar="'K: V'", help="Send this to the dashboard. May be repeated."),
]
CaCert = Annotated[
    Path | None, typer.Option("--ca-cert", metavar="FILE", help="Trust this CA for an https:// dashboard.")
]
Cluster = Annotated[
    str | None,
    typer.Option("--cluster", metavar="NAME", help="A RayCluster, RayJob or RayService, through kubectl."),
]
Namespace = Annotated[str | None, typer.Option("--namespace", metavar="NS", help="Its Kubernetes namespace.")]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubectl context.")]
Hosts = Annotated[
    list[str] | None, typer.Option("--host", metavar="HOST", help="Reach this host by ssh. May be repeated.")
]
Exec = Annotated[
    str | None,
    typer.Option(
        "--exec",
        metavar="'COMMAND {host}'",
        help="Use this in place of ssh, such as 'docker exec -i {host}'.",
    ),
]

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~\t]*")


def parse_access(
    address: str | None,
    via: Way,
    header: list[str] | None,
    ca_cert: Path | None,
    cluster: str | None,
    namespace: str | None,
    context: str | None,
    host: list[str] | None,
    exec_template: str | None,
) -> "Access":
    from raydoctor.collect.settings import Access

    if ca_cert and not ca_cert.is_file():
        raise RaydoctorError(f"--ca-cert {ca_cert} is not a file.")
    needs = {
        "--host": (host, Way.ssh),
        "--exec": (exec_template, Way.ssh),
        "--cluster": (cluster, Way.kubernetes),
        "--namespace": (namespace, Way.kubernetes),
        "--context": (context, Way.kubernetes),
    }
    chosen, chosen_by = via, f"--via {via.value}"
    for option, (value, way) in needs.items():
        if value and chosen is Way.auto:
            chosen, chosen_by = way, option
        elif value and way is not chosen:
            raise RaydoctorError(f"{option} is for --via {way.value}, and cannot go with {chosen_by}.")
    if address and "://" in address and via in (Way.local, Way.ray):
        raise RaydoctorError(f"--via {via.value} needs the GCS's HOST:PORT as --address, not a URL.")
    return Access(
        address=address,
        via=via.value,
        headers=_parse_headers(header or []),
        ca_cert=ca_cert,
        cluster=cluster,
        namespace=namespace,
        context=context,
        hosts=list(dict.fromkeys(host or ())),
        exec_template=exec_template,
    )


def _parse_headers(options: list[str]) -> dict[str, str]:
    """The messages quote nothing, since a header is usually a credential."""
    try:
        inherited = dict(json.loads(os.environ.get("RAY_JOB_HEADERS") or "{}"))
    except (TypeError, ValueError):
        raise RaydoctorError("RAY_JOB_HEADERS is not a JSON object.") from None
    headers = {}
    for line in [*(f"{name}: {value}" for name, value in inherited.items()), *options]:
        name, colon, value = line.partition(":")
        if not (colon and _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise RaydoctorError("Cannot read a header. Give --header 'Name: value', on one line of ASCII.")
        headers[name.title()] = value.strip()
    return headers
