"""The options that several commands share. Those of a collection are named as in `CollectOptions`."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from raydoctor.api.arguments import DEFAULT_MAX_SIZE
from raydoctor.collect.connectors.registry import AUTO, CONNECTORS

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
SEVERITY = click.Choice(["warning", "error"])


def option(*names: str, value: str, help: str, **more: Any) -> Decorator:
    """Declare an option that takes a value, which the help calls `value`."""
    help += " May be repeated." * more.get("multiple", False)
    return click.option(*names, metavar=value, help=help, show_default="default" in more, **more)


def flag(*names: str, help: str, turns_off: bool = False) -> Decorator:
    return click.option(*names, is_flag=True, help=help, callback=lambda _, __, given: given != turns_off)


def seconds(name: str, help: str, least: float, most: float | None = None, **more: Any) -> Decorator:
    return option(name, value="SECONDS", help=help, type=click.FloatRange(least, most), **more)


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, each: each(inner), reversed(options), command)


inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
scope = together(
    option("--node", "nodes", value="ID_OR_ADDRESS", multiple=True, help="Only this node."),
    option("--job", "jobs", value="ID", multiple=True, help="Only this job, by job id or submission id."),
    option(
        "--since",
        value="WHEN",
        help="Only the last 90m or 2d, or from a time such as 2026-03-01T14:00 (UTC unless it names a zone).",
    ),
)
masking = together(
    option("--redact", value="REGEX", multiple=True, help="Also mask text that matches."),
    option("--keep", value="REGEX", multiple=True, help="Do not mask a value that only looks secret."),
)
rules_dir = option("--rules-dir", value="DIR", type=Path, help="Also load the *.toml rules in this folder.")
ignore = option("--ignore", value="ID", multiple=True, help="Skip this rule.")
rule = option("--rule", value="ID", multiple=True, help="Show only this rule.")
text_or_json = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", show_default=True
)
report = together(
    click.option(
        "--format",
        type=click.Choice(["terminal", "json", "markdown", "html"]),
        help="[default: from -o's suffix, else terminal]",
    ),
    option("--output", "-o", value="FILE", type=Path, help="Write the report to this file."),
    click.option("--fail-on", type=SEVERITY, help="Exit with status 1 if a finding is at least this severe."),
    ignore,
)
bundle_file = option(
    "--output",
    "-o",
    value="FILE",
    help="Write the bundle here; - is standard output. [default: raydoctor-<UTC time>.zip]",
)
cluster = together(
    option("--address", value="ADDR", help="The GCS as HOST:PORT, or the dashboard as a URL."),
    option(
        "--via",
        value=f"[{'|'.join([AUTO, *CONNECTORS])}]",
        default=AUTO,
        help="How to reach nodes; auto takes the best way that works.",
    ),
    option("--header", "headers", value="'K: V'", multiple=True, help="Send this to the dashboard."),
    option("--ca-cert", value="FILE", help="Trust this CA for an https:// dashboard."),
    option("--cluster", value="NAME", help="A RayCluster, RayJob or RayService, through kubectl."),
    option("--namespace", value="NS", help="Its Kubernetes namespace."),
    option("--context", value="NAME", help="The kubectl context."),
    option("--host", "hosts", value="HOST", multiple=True, help="Reach this host by ssh."),
    option(
        "--exec",
        "exec_template",
        value="'COMMAND {host}'",
        help="Use this in place of ssh, such as 'docker exec -i {host}'.",
    ),
)
safety = together(
    option("--max-size", value="SIZE", default=DEFAULT_MAX_SIZE, help="Cut logs to fit this; 0 is no cap."),
    flag("--anonymize", help="Also replace addresses, host names, user names and e-mail addresses."),
    masking,
    flag(
        "--no-user-logs",
        "user_logs",
        turns_off=True,
        help="Leave out what your code printed, and its exception messages.",
    ),
)
