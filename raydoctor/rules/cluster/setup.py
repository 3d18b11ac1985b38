"""The checks of a host on which nothing has failed yet. Only `raydoctor check` collects their input."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from raydoctor.facts.base import Facts
from raydoctor.facts.hosts.figures import Host, host_named
from raydoctor.facts.hosts.setup import Setup, setups
from raydoctor.phrases import plural, size
from raydoctor.rules.base import Observation, Severity, check, subjects

# Ray's own figures: the object store's share of memory, the size below which it is not fitted to /dev/shm.
_STORE_SHARE, _STORE_FLOOR = 0.3, 10e9
_FEWEST_FILES, _FILES_PER_CPU = 1024, 32
_HEAD_THREADS, _THREADS_PER_CPU = 200, 20


class _Problem(NamedTuple):
    severity: Severity
    title: str
    summary: str
    evidence: str
    remedy: str = ""


_Judge = Callable[[Setup, Host], Iterator[_Problem]]


def _on_each_host(rule_id: str) -> Callable[[_Judge], None]:
    """Register a function of one host as a check. Problems with the same title become one finding."""

    def register(judge: _Judge) -> None:
        @check(rule_id)
        def observe(facts: Facts) -> Iterator[Observation]:
            for name, setup in setups(facts).items():
                host = host_named(facts, name) or Host()
                for problem in judge(setup, host):
                    yield Observation(
                        **{**problem._asdict(), "evidence": [setup.cite(problem.evidence)]},
                        key=problem.title,
                        subjects=subjects(("host", name)),
                        ongoing=True,
                    )

    return register


@_on_each_host("ray-cannot-start")
def _temp_dir(setup: Setup, host: Host) -> Iterator[_Problem]:
    if setup.before_start and not setup.before_start.temp_dir_writable:
        folder = setup.before_start.temp_dir
        yield _Problem(
            "error",
            "Ray's temporary folder cannot be written",
            f"Ray makes each session's folder in `{folder}`, where this user may not write.",
            f"not writable: {folder}",
            "Set `RAY_TMPDIR` to a short path that you own.",
        )


@_on_each_host("socket-path-too-long")
def _socket_path(setup: Setup, host: Host) -> Iterator[_Problem]:
    if (start := setup.before_start) and start.socket_path_excess:
        excess = plural(start.socket_path_excess, "byte")
        summary = f"Under `{start.temp_dir}`, the path of Ray's sockets would be {excess} too long."
        yield _Problem("error", "Ray's temporary folder is too deep for its sockets", summary, start.temp_dir)


@_on_each_host("auth-failed")
def _token(setup: Setup, host: Host) -> Iterator[_Problem]:
    if setup.needs_token and setup.before_start and not setup.before_start.has_credentials:
        yield _Problem(
            "warning",
            "`ray start` needs a token, and there is none",
            "This Ray has token authentication on. Only a bare `ray.init()` makes a token of its own.",
            "nothing in RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token",
            "For a new cluster, run `ray get-auth-token --generate`. To use an existing one, copy its head's"
            " `~/.ray/auth_token` here, or set `RAY_AUTH_MODE=disabled` if it was started with that.",
        )


@_on_each_host("port-conflict")
def _ports(setup: Setup, host: Host) -> Iterator[_Problem]:
    for flag, port in setup.before_start.ports_in_use.items() if setup.before_start else ():
        yield _Problem(
            "warning",
            f"Port {port}, which `ray start --head` uses, is taken",
            "No Ray runs on this host, so another program holds it.",
            f"cannot bind port {port}",
            f"Give `ray start` another `{flag}`, or stop what `ss -ltnp 'sport = :{port}'` shows.",
        )


@_on_each_host("shm-too-small")
def _shared_memory(setup: Setup, host: Host) -> Iterator[_Problem]:
    unused = (host.cgroup.memory_limit or math.inf) - (host.cgroup.memory_used or 0)
    store = setup.store_bytes or min(_STORE_SHARE * min(host.memory_available or 0, unused), _STORE_FLOOR)
    for disk in host.disks:
        room = disk.free if setup.before_start else disk.total
        if disk.path == "/dev/shm" and room < store:
            figures = f"has room for {size(room)}, and the object store takes {size(store)}"
            summary = f"`/dev/shm` {figures}. Ray then keeps objects on disk, which is slower."
            yield _Problem(
                "warning", "/dev/shm is too small for the object store", summary, f"/dev/shm {figures}"
            )


@_on_each_host("fd-exhaustion")
def _open_files(setup: Setup, host: Host) -> Iterator[_Problem]:
    limit, wanted = setup.limits.get("open_files"), max(_FEWEST_FILES, _FILES_PER_CPU * setup.ray_cpus)
    if limit and limit < wanted:
        summary = (
            f"With {setup.ray_cpus:g} CPUs, allow at least {wanted:,.0f}. At the limit the raylet aborts."
        )
        yield _Problem("warning", f"A process may open only {limit:,} files", summary, f"ulimit -n: {limit}")


@_on_each_host("thread-exhaustion")
def _threads(setup: Setup, host: Host) -> Iterator[_Problem]:
    # `ulimit -u` does not apply to root.
    limits = {"`ulimit -u`": None if setup.is_root else setup.limits.get("processes")}
    limits["The control group"] = host.cgroup.pids_limit
    wanted = _HEAD_THREADS + _THREADS_PER_CPU * setup.ray_cpus
    for name, limit in limits.items():
        if limit and limit < wanted:
            summary = f"A head with {setup.ray_cpus:g} CPUs needs about {wanted:,.0f} or more."
            yield _Problem("warning", f"{name} allows only {limit:,} threads", summary, f"limit: {limit}")


@_on_each_host("cpus-overcommitted")
def _cpus(setup: Setup, host: Host) -> Iterator[_Problem]:
    limits = {"its CPU affinity": host.cpus_allowed, "its control group's quota": host.cgroup.cpu_limit}
    allowed, cause = min(((math.ceil(n), name) for name, n in limits.items() if n), default=(0, ""))
    if 0 < allowed < setup.ray_cpus:
        yield _Problem(
            "warning",
            f"Ray counts {setup.ray_cpus:g} CPUs, but may use only {allowed}",
            f"Ray runs a task for each CPU that it counts, and {cause} makes them share {allowed}.",
            f"Ray's CPUs: {setup.ray_cpus:g}, allowed: {allowed}",
            f"Start Ray with `ray start --num-cpus={allowed}` or `ray.init(num_cpus={allowed})`.",
        )
