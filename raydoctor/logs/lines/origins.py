"""Find the process that wrote a line, from the file's name, Ray's markers in it, and the driver's prefix."""

from msgspec.structs import replace

from raydoctor.logs.model import Origin
from raydoctor.text import line_prefixes
from raydoctor.text.lazy_regex import lazy_regex

MARKERS = (":job_id:", ":actor_name:", ":task_name:")
# Ray's job id for no job. A worker that was started ahead of any keeps it in its log's name.
NO_JOB = "ffffffff"

_WORKER_FILE = lazy_regex(
    r"(?:worker|(?P<driver>driver))-(?P<worker>[0-9a-f]{40,56})(?:-(?P<job>[0-9a-f]{4,8}))?[-_](?P<pid>\d{1,9})\."
)
_JOB_FILE = lazy_regex(r"(?:job-driver|supervisor|runtime_env_setup)-(?P<job>[^/]+?)\.log")

_DRIVER_PREFIX = lazy_regex(line_prefixes.RAY)


def of_file(name: str) -> Origin:
    if named := _WORKER_FILE.search(name):
        # A driver's id is its job's, padded.
        job = named["worker"][:8] if named["driver"] else named["job"]
        return Origin(int(named["pid"]), worker_id=named["worker"], job_id=None if job == NO_JOB else job)
    named = _JOB_FILE.search(name)
    return Origin(job_id=named["job"]) if named else Origin()


def after_marker(origin: Origin, line: str) -> Origin:
    """Return the origin of the lines after one that starts with one of `MARKERS`."""
    _, kind, value = line.strip()[:300].split(":", 2)
    return replace(origin, job_id=value or None) if kind == "job_id" else replace(origin, name=value or None)


def strip_driver_prefix(text: str, outer: Origin | None) -> tuple[str, Origin] | None:
    """Return the text after `(Name pid=1, ip=x)` and that process. `outer` is from an earlier prefix."""
    prefix = _DRIVER_PREFIX.match(text)
    if prefix is None:
        return None
    pid = prefix["pid"] or ""
    numeric = pid.isascii() and pid.isdigit()
    name = prefix["name"] or prefix["service"] or (None if numeric else pid)
    # Ray leaves out the address of a process on the node of whoever relays its output.
    ip = prefix["ip"] or (outer.ip if outer else None)
    return text[prefix.end() :], Origin(int(pid) if numeric else None, ip, name=name)


def combined(of_the_file: Origin, relayed: Origin | None) -> Origin:
    """Return a line's origin. A line that the driver relays is from another process of the same job."""
    if relayed is None:
        return of_the_file
    if relayed == Origin(rank=relayed.rank):
        return replace(of_the_file, rank=relayed.rank)
    return replace(relayed, job_id=relayed.job_id or of_the_file.job_id) if of_the_file.job_id else relayed
