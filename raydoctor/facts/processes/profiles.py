"""py-spy's and perf's folded profiles, with each sample under the process that it really belongs to."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, field

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.json_files import read_text
from raydoctor.facts.processes.tables import IDLE_TITLE, Process, processes
from raydoctor.text.lazy_regex import lazy_regex

_PY_SPY = lazy_regex(r"py-spy-(\d{1,10})\.folded")
_PERF = "perf-record.folded"
_PERF_THREAD = lazy_regex(r"(.{0,64}) (\d{1,10})/\d{1,10}")
# What a full path has before its package, or before the file itself.
_FOLDERS = lazy_regex(r"\(/(?:[^();]{0,500}(?:-packages|/python3[\d.t]*)/|[^();]{0,500}/)")
_COUNT = lazy_regex(r"[0-9]{1,18}")

# Outermost frame first.
Path = tuple[str, ...]


class Profile(Struct):
    tool: str
    host: str | None
    # Each path starts with the process.
    samples: Counter[Path] = field(default_factory=Counter)
    # Samples that the tool counted as `ray::IDLE`, by the process that they belong to.
    given_back: Counter[str] = field(default_factory=Counter)


@view
def profiles(facts: Facts) -> list[Profile]:
    """Return one profile for each tool on each host."""
    owners: dict[str | None, dict[int, Process]] = defaultdict(dict)
    for process in optional(processes, facts):
        owners[process.host][process.pid] = process
    found: dict[tuple[str, str | None], Profile] = {}
    for member in facts.bundle.members:
        py_spy = _PY_SPY.fullmatch(member.name)
        if member.area != "profiles" or not (py_spy or member.name == _PERF):
            continue
        key = ("py-spy" if py_spy else "perf", member.host)
        profile = found.setdefault(key, Profile(*key))
        with suppress(Missing):
            for path, count in _folded(_FOLDERS.sub("(", read_text(facts, member.path))):
                if py_spy:
                    profile.samples[(_name(owners[member.host], int(py_spy[1]), "python"), *path)] += count
                else:
                    _add_perf_samples(profile, owners[member.host], path, count)
    return [profile for profile in found.values() if profile.samples]


def python_samples(facts: Facts) -> Iterator[tuple[Member, int, Counter[Path]]]:
    """Yield each of py-spy's profiles, with the pid of its process."""
    for member in facts.bundle.members:
        if member.area == "profiles" and (named := _PY_SPY.fullmatch(member.name)):
            with suppress(Missing):
                yield member, int(named[1]), Counter(dict(_folded(read_text(facts, member.path))))


def _folded(text: str) -> Iterator[tuple[Path, int]]:
    for line in text.splitlines():
        stack, _, count = line.rpartition(" ")
        if stack and _COUNT.fullmatch(count) and int(count):
            yield tuple(stack.split(";")), int(count)


def _add_perf_samples(profile: Profile, owners: dict[int, Process], path: Path, count: int) -> None:
    """Count samples under their process. perf names them after the thread, whose name can be outdated."""
    if thread := _PERF_THREAD.fullmatch(path[0]):
        thread_name, pid = thread[1], int(thread[2])
        owner = _name(owners, pid, thread_name)
        if thread_name == IDLE_TITLE and pid in owners and not owners[pid].is_idle_worker:
            profile.given_back[owner] += count
        path = (owner, f"thread {thread_name}", *path[1:])
    profile.samples[path] += count


def _name(owners: dict[int, Process], pid: int, fallback: str) -> str:
    process = owners.get(pid)
    if process is None:
        return f"{fallback} (pid {pid})"
    name = process.title if process.title.startswith("ray::") else process.role or process.name
    return f"{name} (pid {pid})"
