"""The options that say which cluster to reach, and how."""

from pathlib import Path
from typing import Annotated

import typer

from raydoctor.collect.connectors.registry import AUTO, CONNECTORS

Address = Annotated[
    str | None,
    typer.Option("--address", metavar="ADDR", help="The GCS as HOST:PORT, or the dashboard as a URL."),
]
Via = Annotated[
    str,
    typer.Option(
        "--via",
        metavar=f"[{'|'.join([AUTO, *CONNECTORS])}]",
        help="How to reach nodes; auto takes the best way that works.",
    ),
]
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
