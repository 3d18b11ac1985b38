"""What each rank left at a hang: PyTorch's flight recorder dump, and the stack that Ray Train saved."""

import re
from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Absent, Facts, Missing, optional, view
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.gpus.collectives import collective_timeouts
from raydoctor.facts.json_files import read_document, read_text
from raydoctor.facts.performance.jobs import job_of
from raydoctor.facts.processes.stack_groups import ThreadPosition, position_of
from raydoctor.facts.processes.stacks import Stack, StackFrame, printed_frame
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import scan_for
from raydoctor.text.lazy_regex import lazy_regex

RANK_DUMPS = "flight recorder dumps"
# The rank ends the name of a dump.
_DUMP = lazy_regex(r"(?:.*\D)?(\d{1,6})(?:\.(?:json|pkl|pickle))?")
_STACK = lazy_regex(r"rank_(\d{1,6})\.log")
_FOLDER = scan_for("/hang_detector/", regex=r"/(?P<run>[^/\s]{1,200})/hang_detector/")
_THREAD = lazy_regex(r"^(?:# )?Thread .*", re.MULTILINE)
_TRACEBACK_FRAME = lazy_regex(r'^ *File "(.{1,500})", line (\d{1,9}), in (\S+)', re.MULTILINE)


class Collective(Struct):
    """One rank's record of one call. Each process group numbers its own."""

    collective_seq_id: int = 0
    # Its name before PyTorch 2.4.
    seq_id: int = 0
    # The group's name and description.
    process_group: list[str] = []
    profiling_name: str = ""
    input_sizes: list[list[int]] = []
    input_dtypes: list[str] = []
    # Gloo leaves this at "scheduled", and sets `retired` when a call ends or times out.
    state: str = ""
    retired: bool = False
    is_p2p: bool = False
    time_created_ns: int = 0
    # Innermost first. Only a pickled dump has them.
    frames: list[StackFrame] = []

    @property
    def number(self) -> int:
        return self.collective_seq_id or self.seq_id

    @property
    def operation(self) -> str:
        return self.profiling_name.rpartition(":")[2]

    @property
    def place(self) -> str:
        """Such as " at `step (train.py:9)`", or ""."""
        position = position_of(Stack(pid=0, frames=self.frames))
        return f" at `{position.frame}`" if position else ""


class _GroupConfig(Struct):
    # A list, as JSON.
    ranks: str = "[]"


class _Dump(Struct):
    pg_config: dict[str, _GroupConfig]
    entries: list[Collective] = []


class RecordedGroup(Struct):
    """A process group. Its ranks are world ranks."""

    name: str
    ranks: set[int] = set()
    # The calls of each rank that has a dump, by their number.
    calls: dict[int, dict[int, Collective]] = {}
    files: dict[int, Member] = {}


@view
def recorded_groups(facts: Facts) -> list[RecordedGroup]:
    runs: dict[str, dict[int, tuple[Member, _Dump]]] = defaultdict(dict)
    for member in facts.bundle.members:
        if member.area in ("ranks", "text", "logs") and (named := _DUMP.fullmatch(member.name)):
            with suppress(Missing, OSError):
                head = next(member.chunks(), b"")[:100]
                if re.search(rb'^\W*"(?:comm_lib_version|entries|nccl_\w+|pg_config|version)"', head):
                    runs[_run_of(member.path)][int(named[1])] = (
                        member,
                        read_document(facts, member.path, _Dump),
                    )
    if not runs:
        raise Absent(RANK_DUMPS)
    return [group for dumps in runs.values() for group in _groups(dumps)]


def _run_of(path: str) -> str:
    """Each node has its own folder of PyTorch's dumps, but Ray Train keeps a folder for each run."""
    return path.rpartition("/hang_detector/")[0].rpartition("/")[2]


def job_of_dump(facts: Facts, file: str, call: Collective | None = None) -> str:
    """Return the one job whose log names the dump's folder, or a failure of its call. A dump names no job."""
    run = _run_of(file)
    jobs = {job_of(facts, hit) for hit in facts.any_hits(_FOLDER) if hit.groups["run"] == run}
    if call and not jobs:
        timeouts = (each for each in optional(collective_timeouts, facts) if each.number == call.number)
        jobs = {job_of(facts, report.hit) for each in timeouts for report in each.timed_out.values()}
        # Gloo raises at the line of the call.
        lines = {(frame.filename, frame.line) for frame in call.frames}
        places = ((logged.job, logged.chain.place) for logged in exception_chains(facts))
        jobs |= {job for job, place in places if job and place and (place.file, place.line) in lines}
    jobs = {roster(facts).job_labels.get(job, job) for job in jobs if job}
    return jobs.pop() if len(jobs) == 1 else ""


def _groups(dumps: dict[int, tuple[Member, _Dump]]) -> list[RecordedGroup]:
    groups: dict[str, RecordedGroup] = {}
    for rank, (member, dump) in sorted(dumps.items()):
        for call in dump.entries:
            name, *description = call.process_group or [""]
            if name not in groups:
                # Gloo lists only the group that was made last, without its name.
                config = dump.pg_config.get(name) or (dump.pg_config.get("") if name == "0" else None)
                groups[name] = RecordedGroup(next(filter(None, description), name), _members(config))
            if not call.is_p2p:
                groups[name].calls.setdefault(rank, {})[call.number] = call
                groups[name].files[rank] = member
    for group in groups.values():
        for rank in (group.ranks & dumps.keys()) - group.calls.keys():
            group.calls[rank], group.files[rank] = {}, dumps[rank][0]
    return list(groups.values())


def _members(config: _GroupConfig | None) -> set[int]:
    try:
        return msgspec.json.decode(config.ranks if config else "[]", type=set[int])
    except msgspec.DecodeError:
        return set()


@view
def saved_positions(facts: Facts) -> list[dict[int, tuple[ThreadPosition, Evidence]]]:
    """Return, for each run, where each rank was according to `hang_detector/stack_traces/`."""
    runs: dict[str, dict[int, tuple[ThreadPosition, Evidence]]] = defaultdict(dict)
    for member in facts.bundle.members:
        if named := _STACK.fullmatch(member.name):
            with suppress(Missing):
                text = read_text(facts, member.path) if member.size < 2_000_000 else ""
                threads = sorted(
                    zip(_THREAD.findall(text), _THREAD.split(text)[1:], strict=True),
                    key=lambda thread: "TrainingThread" not in thread[0],
                )
                stacks = (
                    Stack(pid=0, cited_file=member.cited_as, frames=_frames(facts, t)) for _, t in threads
                )
                for stack in stacks:
                    if position := position_of(stack):
                        runs[_run_of(member.path)].setdefault(
                            int(named[1]), (position, stack.cite_frames(position.frame))
                        )
    if not runs:
        raise Absent("stacks from Ray Train's hang detector")
    return list(runs.values())


def _frames(facts: Facts, thread: str) -> list[StackFrame]:
    """Read py-spy's dump or, where that is not installed, Python's traceback."""
    frames = [StackFrame(name, file, int(line)) for file, line, name in _TRACEBACK_FRAME.findall(thread)]
    return frames[::-1] or [frame for line in thread.splitlines() if (frame := printed_frame(facts, line))]
