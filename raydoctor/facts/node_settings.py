"""List the settings of Ray's daemons and of their hosts, in a form that can be compared."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.hosts.figures import Host, hosts
from raydoctor.facts.hosts.packages import packages
from raydoctor.facts.processes.tables import Process, processes
from raydoctor.facts.state.tables import host_of_node
from raydoctor.phrases import listing, size
from raydoctor.text.lazy_regex import lazy_regex

Setting = tuple[str, object]

# These differ between any two starts of the same cluster.
_INSTANCE_VARIABLES = ("RAY_CLOUD_INSTANCE_ID", "RAY_RAYLET_PID", "RAY_JOB_ID", "RAY_NODE_ID", "RAY_ADDRESS")
_SESSION = lazy_regex(r"session_\d{4}-[\d_-]+")
_RAYLET_OPTION = lazy_regex(
    r" --(maximum_startup_concurrency|num_prestart_python_workers|m(?:in|ax)_worker_port|plasma_directory"
    r"|fallback_directory|temp_dir|huge_pages|enable_resource_isolation)=(\S*)"
)
_SYSTEM_CONFIG = lazy_regex(r" --config_list=([\w+/=]+)")


def node_settings(facts: Facts, node_id: str) -> dict[str, dict[str, str]]:
    """Return a node's settings by their source. A source that the input lacks for this node is empty."""
    name = host_of_node(facts, node_id)
    raylets = (p for p in optional(processes, facts) if p.role == "raylet" and p.node_id == node_id)
    return {
        "packages": packages(facts).get(name or "", {}),
        "raylet": merged(
            pair for raylet in raylets if raylet.environment for pair in daemon_settings(raylet)
        ),
        "host": merged(
            pair for host in optional(hosts, facts) if host.name == name for pair in host_settings(host)
        ),
    }


def daemon_settings(daemon: Process) -> Iterator[Setting]:
    yield from (pair for pair in daemon.environment.items() if pair[0] not in _INSTANCE_VARIABLES)
    yield from ((f"{daemon.role} limit on {name.replace('_', ' ')}", n) for name, n in daemon.limits.items())
    if daemon.role == "raylet":
        yield from ((f"raylet --{name}", value) for name, value in _RAYLET_OPTION.findall(daemon.command))
    elif encoded := _SYSTEM_CONFIG.search(daemon.command):
        with suppress(ValueError, AttributeError, RecursionError):
            for name, value in json.loads(base64.b64decode(encoded[1])).items():
                yield f"system config {name}", value if isinstance(value, str) else json.dumps(value)


def host_settings(host: Host) -> Iterator[Setting]:
    shared_memory = next((disk.total for disk in host.disks if disk.path == "/dev/shm"), None)
    yield from (("GPU", gpu.name) for gpu in host.gpus)
    yield "host memory", host.memory_total and size(host.memory_total)
    yield "container memory limit", host.cgroup.memory_limit and size(host.cgroup.memory_limit)
    yield "/dev/shm", shared_memory and size(shared_memory)
    yield "host CPUs", host.cpu_count
    yield "container CPU limit", host.cgroup.cpu_limit
    yield "container pid limit", host.cgroup.pids_limit


def merged(settings: Iterable[Setting]) -> dict[str, str]:
    """Join the values of each setting, and leave out what is unknown."""
    values = defaultdict(set)
    for name, value in settings:
        if value is not None:
            values[name].add(
                _SESSION.sub("session_*", f"{value:g}" if isinstance(value, float) else str(value))
            )
    return {name: listing(sorted(values[name]), 20) for name in sorted(values)}
