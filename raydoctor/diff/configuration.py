"""A cluster's packages and settings, over all of its hosts: two clusters seldom share host names."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from raydoctor.diff.model import Value
from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.hosts.packages import packages
from raydoctor.facts.processes.tables import Process, processes
from raydoctor.phrases import listing, size
from raydoctor.resources import describe

Setting = tuple[str, object]

# These differ between any two starts of the same cluster.
_INSTANCE_VARIABLES = ("RAY_CLOUD_INSTANCE_ID", "RAY_RAYLET_PID", "RAY_JOB_ID", "RAY_NODE_ID", "RAY_ADDRESS")
_SESSION = re.compile(r"session_\d{4}-[\d_-]+")
_RAYLET_OPTION = re.compile(
    r" --(maximum_startup_concurrency|num_prestart_python_workers|m(?:in|ax)_worker_port|plasma_directory"
    r"|fallback_directory|temp_dir|huge_pages|enable_resource_isolation)=(\S*)"
)
_SYSTEM_CONFIG = re.compile(r" --config_list=([\w+/=]+)")


def package_versions(facts: Facts) -> Mapping[str, Value]:
    if not any((by_host := packages(facts)).values()):
        raise Missing("the input has no list of packages")
    return _merged(pin for pins in by_host.values() for pin in pins.items())


def _daemon_settings(facts: Facts) -> Mapping[str, Value]:
    daemons = [process for process in processes(facts) if process.role in ("raylet", "gcs_server")]
    # Another user's environment cannot be read, and one that can holds at least what Ray has set.
    if not any(daemon.environment for daemon in daemons):
        raise Missing("the input has no raylet or GCS whose environment could be read")
    return _merged(setting for daemon in daemons for setting in _settings_of(daemon))


def _settings_of(daemon: Process) -> Iterator[Setting]:
    yield from (pair for pair in daemon.environment.items() if pair[0] not in _INSTANCE_VARIABLES)
    yield from ((f"{daemon.role} limit on {name.replace('_', ' ')}", n) for name, n in daemon.limits.items())
    if daemon.role == "raylet":
        yield from ((f"raylet --{name}", value) for name, value in _RAYLET_OPTION.findall(daemon.command))
    elif encoded := _SYSTEM_CONFIG.search(daemon.command):
        with suppress(ValueError, AttributeError, RecursionError):
            for name, value in json.loads(base64.b64decode(encoded[1])).items():
                yield f"system config {name}", value if isinstance(value, str) else json.dumps(value)


def _host_settings(facts: Facts) -> Mapping[str, Value]:
    settings: list[Setting] = []
    for host in hosts(facts):
        shared_memory = next((disk.total for disk in host.disks if disk.path == "/dev/shm"), None)
        sizes = {
            "host memory": host.memory_total,
            "container memory limit": host.cgroup.memory_limit,
            "/dev/shm": shared_memory,
        }
        settings += [(name, size(amount)) for name, amount in sizes.items() if amount]
        settings += [
            ("host CPUs", host.cpu_count),
            ("container CPU limit", host.cgroup.cpu_limit),
            ("container pid limit", host.cgroup.pids_limit),
            *(("GPU", gpu.name) for gpu in host.gpus),
        ]
    return _merged(settings)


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
    return _merged((f"autoscaler {name}", value) for name, value in settings)


def _merged(settings: Iterable[Setting]) -> Mapping[str, Value]:
    values = defaultdict(set)
    for name, value in settings:
        if value is not None:
            values[name].add(
                _SESSION.sub("session_*", f"{value:g}" if isinstance(value, float) else str(value))
            )
    return {name: listing(sorted(values[name]), 20) for name in sorted(values)}


SOURCES: dict[str, Callable[[Facts], Mapping[str, Value]]] = {
    "Ray's settings": _daemon_settings,
    "host sizes": _host_settings,
    "the autoscaler's settings": _autoscaler_settings,
}
