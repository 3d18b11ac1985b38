"""What `check` found on each host: Ray's start-up conditions, requirements and ports."""

from typing import TypeVar

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, view
from raydoctor.facts.json_files import Record, read_per_host, read_rows_per_host

R = TypeVar("R", bound=Record)
CHECK_RESULTS = "results of `raydoctor check`"


class BeforeStart(Struct):
    has_credentials: bool = False
    temp_dir: str = ""
    temp_dir_writable: bool = True
    # The bytes by which the path of Ray's sockets would pass the system's limit.
    socket_path_excess: int = 0
    # By the option of `ray start` that moves each.
    ports_in_use: dict[str, int] = {}


class Setup(Record):
    python: str = ""
    python_version: str = ""
    # The traceback of each import that failed.
    import_errors: dict[str, str] = {}
    # The running raylet's CPUs, or else those that Ray detects.
    ray_cpus: float = 0
    needs_token: bool = False
    is_root: bool = False
    limits: dict[str, int] = {}
    # The running raylet's object store.
    store_bytes: int = 0
    # None if Ray is running.
    before_start: BeforeStart | None = None


class Requirement(Record):
    """`package` needs the versions `allowed` of `name`."""

    package: str
    version: str
    name: str
    met: bool
    allowed: str = ""
    installed: str = ""


class PortAttempt(Record):
    address: str
    port: int
    use: str
    error: str = ""
    refused: bool = False


@view
def setups(facts: Facts) -> dict[str, Setup]:
    if not (found := read_per_host(facts, "setup.json", Setup)):
        raise Absent(CHECK_RESULTS)
    return found


def requirements(facts: Facts) -> dict[str, list[Requirement]]:
    return _tables(facts, "requirements.json", Requirement)


def port_attempts(facts: Facts) -> dict[str, list[PortAttempt]]:
    return _tables(facts, "ports.json", PortAttempt)


def _tables(facts: Facts, name: str, row_type: type[R]) -> dict[str, list[R]]:
    if not (found := read_rows_per_host(facts, name, row_type)):
        raise Absent(CHECK_RESULTS)
    return found
