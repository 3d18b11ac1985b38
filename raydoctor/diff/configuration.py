"""A cluster's packages and settings, over all of its hosts: two clusters seldom share host names."""

from collections.abc import Callable, Mapping

from raydoctor.diff.model import Value
from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.hosts.packages import packages
from raydoctor.facts.node_settings import Setting, daemon_settings, host_settings, merged
from raydoctor.facts.processes.tables import processes
from raydoctor.resources import describe


def package_versions(facts: Facts) -> Mapping[str, Value]:
    if not any((by_host := packages(facts)).values()):
        raise Missing("the input has no list of packages")
    return merged(pin for pins in by_host.values() for pin in pins.items())


def _daemon_settings(facts: Facts) -> Mapping[str, Value]:
    daemons = [process for process in processes(facts) if process.role in ("raylet", "gcs_server")]
    # Another user's environment cannot be read, and one that can holds at least what Ray has set.
    if not any(daemon.environment for daemon in daemons):
        raise Missing("the input has no raylet or GCS whose environment could be read")
    return merged(setting for daemon in daemons for setting in daemon_settings(daemon))


def _host_settings(facts: Facts) -> Mapping[str, Value]:
    return merged(setting for host in hosts(facts) for setting in host_settings(host))


def _autoscaler_settings(facts: Facts) -> Mapping[str, Value]:
    if not (config := autoscaler_config(facts)):
        raise Missing("the input has no monitor.log that holds them")
    if not config.autoscales:
        return {"autoscaler provider": "none"}
    settings: list[Setting] = [
        ("provider", config.provider.type),
        ("max_workers", config.max_workers),
        ("idle_timeout_minutes", config.idle_timeout_minutes),
    ]
    for name, node_type in config.node_types.items():
        settings += [
            (f"{name} resources", describe(node_type.resources)),
            (f"{name} min_workers", node_type.min_workers),
            (f"{name} max_workers", node_type.max_workers),
            (f"{name} idle_timeout_s", node_type.idle_timeout_s),
        ]
    return merged((f"autoscaler {name}", value) for name, value in settings)


SOURCES: dict[str, Callable[[Facts], Mapping[str, Value]]] = {
    "Ray's settings": _daemon_settings,
    "host sizes": _host_settings,
    "the autoscaler's settings": _autoscaler_settings,
}
