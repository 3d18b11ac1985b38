"""--dry-run: what a collection would read. It writes nothing and schedules nothing."""

from concurrent.futures import ThreadPoolExecutor

from raydoctor import phrases
from raydoctor.bundle.masked_view import learn_own_credentials
from raydoctor.collect.collector import chosen_logs, describe_logs
from raydoctor.collect.discovery.hosts import Scout, Scouted
from raydoctor.collect.discovery.routes import Route
from raydoctor.collect.discovery.targets import Target
from raydoctor.collect.settings import CONCURRENCY, Deadline, Settings
from raydoctor.collect.transports.registry import Ways
from raydoctor.probe.source_table import HOST_SOURCES
from raydoctor.redact.redactor import Redactor


def describe_plan(settings: Settings, redactor: Redactor) -> str:
    learn_own_credentials(redactor)
    ways = Ways(settings.access, redactor)
    with redactor.masking_errors(), ThreadPoolExecutor(CONCURRENCY) as pool:
        try:
            found = Scout(settings, ways, redactor, pool).plan(Deadline(settings.timeout))
        finally:
            ways.close()
    for target in found.targets:
        redactor.learn_identity("host", target.entry.name)
    state = [f"{name} ({phrases.size(len(frame.data))})" for name, frame in sorted(found.state.files.items())]
    hosts = [_reached(target, found, settings) for target in found.targets]
    gaps = [gap for gap in (*found.state.outcomes, *found.gaps) if gap.status != "ok"]
    sections = {
        "Cluster state": state,
        "Kubernetes": _kubernetes(found),
        "Hosts": [*hosts, *(_planned(route, settings) for route in found.routes)],
        "Would be missing": [f"{gap.host or gap.source}: {gap.reason}" for gap in gaps],
    }
    lines = [
        line for title, rows in sections.items() if rows for line in (title, *(f"  {row}" for row in rows))
    ]
    cap = f"cut to fit {phrases.size(settings.max_size)}" if settings.max_size else "not cut"
    return redactor.text("\n".join([*lines, f"Sizes are before compression. Logs would be {cap}."]))


def _kubernetes(found: Scouted) -> list[str]:
    if not (workload := found.entry.workload):
        return []
    resources = [f"{item['kind']} {item['metadata']['name']}" for item in workload.resources]
    return [*resources, f"{phrases.plural(len(workload.pods), 'pod')}, with events and container logs"]


def _reached(target: Target, found: Scouted, settings: Settings) -> str:
    entry, logs = target.entry, describe_logs(chosen_logs(target, found, settings))
    name = f"{entry.name} ({', '.join(entry.addresses)})" if entry.addresses else entry.name
    sources = [] if settings.session_dir else _sources(target.transport.via, settings)
    return f"{name} via {entry.via}: {', '.join([*sources, logs])}"


def _planned(route: Route, settings: Settings) -> str:
    ways = [transport.via for transport in route.transports]
    passed_over = "".join(f"; not via {gap.source}: {gap.reason}" for gap in route.gaps)
    if not ways:
        return f"{route.address}: out of reach{passed_over}"
    sources = ", ".join([*_sources(ways[0], settings), "logs (size unknown)"])
    return f"{route.address} via {', else '.join(ways)}: {sources}{passed_over}"


def _sources(via: str, settings: Settings) -> list[str]:
    requested = (source for source in HOST_SOURCES if source.is_requested(vars(settings)))
    return [source.name for source in requested if source.over_http or via != "dashboard"]
