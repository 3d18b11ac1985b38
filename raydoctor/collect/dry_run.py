"""--dry-run: list what a collection would read. It writes nothing and schedules nothing."""

from raydoctor import phrases
from raydoctor.bundle.masking import learn_own_credentials
from raydoctor.collect.collector import chosen_logs, describe_logs
from raydoctor.collect.connections import Connections
from raydoctor.collect.discovery.reach_hosts import Discovered, Discovery
from raydoctor.collect.discovery.targets import Route, Target
from raydoctor.collect.settings import Deadline, Settings
from raydoctor.collect.transports.base import Transport
from raydoctor.probe.source_table import HOST_SOURCES
from raydoctor.redact.redactor import Redactor


def describe_plan(settings: Settings, redactor: Redactor) -> str:
    learn_own_credentials(redactor)
    with redactor.masking_errors(), Connections(settings, redactor) as connections:
        found = Discovery(connections).plan(Deadline(settings.timeout))
    for target in found.targets:
        redactor.learn_identity("host", target.entry.name)
    state = [f"{name} ({phrases.size(len(frame.data))})" for name, frame in sorted(found.state.files.items())]
    hosts = [_reached(target, found, settings) for target in found.targets]
    gaps = [gap for gap in (*found.state.outcomes, *found.gaps) if gap.status != "ok"]
    sections = {
        "Cluster state": state,
        **{platform.name.title(): platform.describe() for platform in connections.platforms},
        "Hosts": [*hosts, *(_planned(route, settings) for route in found.routes)],
        "Would be missing": [f"{gap.host or gap.source}: {gap.reason}" for gap in gaps],
    }
    lines = [
        line for title, rows in sections.items() if rows for line in (title, *(f"  {row}" for row in rows))
    ]
    cap = f"cut to fit {phrases.size(settings.max_size)}" if settings.max_size else "not cut"
    return redactor.text("\n".join([*lines, f"Sizes are before compression. Logs would be {cap}."]))


def _reached(target: Target, found: Discovered, settings: Settings) -> str:
    entry, logs = target.entry, describe_logs(chosen_logs(target, found, settings))
    name = f"{entry.name} ({', '.join(entry.addresses)})" if entry.addresses else entry.name
    sources = [] if settings.session_dir else _sources(target.transport, settings)
    return f"{name} via {entry.via}: {', '.join([*sources, logs])}"


def _planned(route: Route, settings: Settings) -> str:
    names = [transport.via for transport in route.transports]
    skipped = "".join(f"; not via {gap.source}: {gap.reason}" for gap in route.gaps)
    if not names:
        return f"{route.address}: out of reach{skipped}"
    sources = ", ".join([*_sources(route.transports[0], settings), "logs (size unknown)"])
    return f"{route.address} via {', else '.join(names)}: {sources}{skipped}"


def _sources(transport: Transport, settings: Settings) -> list[str]:
    requested = (source for source in HOST_SOURCES if source.is_requested(vars(settings)))
    return [source.name for source in requested if source.over_http or transport.runs_probe]
