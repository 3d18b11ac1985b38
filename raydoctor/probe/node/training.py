"""Sources: what training jobs of this session wrote outside the log folder."""

from __future__ import annotations

import glob
import json
import os
import re
from contextlib import suppress

from ..context import Context
from ..operating_system.system import system
from ..sources import NotApplicable, Partial
from . import flight_recorder

_PREFIX_VARIABLES = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
_NAMED_FOLDER = re.compile(rb": (/[^\s\"\\]{1,500}/hang_detector)/")
_TAIL_BYTES, _MEGABYTES = 200_000, 100
# The ranks write their dumps together. Older files are left from another run, which had more ranks.
_TOGETHER_SECONDS = 900
_NOT_FINITE = re.compile(rb'(?i)loss[\w/]*": (?:NaN|-?Infinity)')
_MAX_TRIALS = 500


def read_rank_dumps(context: Context) -> None:
    """Send PyTorch's flight recorder dumps, and the dumps and stacks of Ray Train's hang detector."""
    session, rows = context.cluster["session_dir"], context.result("processes") or []
    raylet = system.environment(context.cluster["pid"]) if context.cluster.get("pid") else os.environ
    home = raylet.get("HOME") or os.path.expanduser("~")
    prefixes = {row["environment"].get(name) for row in rows for name in _PREFIX_VARIABLES}
    cache = raylet.get("XDG_CACHE_HOME") or f"{home}/.cache"
    prefixes |= {
        f"{cache}/torch/comm_lib_trace_",
        "/tmp/nccl_trace_rank_",
        *map(raylet.get, _PREFIX_VARIABLES),
    }
    folders = set(glob.glob(f"{glob.escape(home)}/ray_results/*/hang_detector"))
    for log in glob.glob(f"{glob.escape(session)}/logs/train/ray-train-app-controller-*.log"):
        folders.update(map(os.fsdecode, _NAMED_FOLDER.findall(_read(log, _TAIL_BYTES))))
    places = [(prefix, "", "rank_") for prefix in sorted(filter(None, prefixes))]
    for folder in sorted(folders):
        run = os.path.basename(os.path.dirname(folder))
        for tool, suffix in (("flight_recorder", ".json"), ("stack_traces", ".log")):
            places.append((f"{folder}/{tool}/rank_", suffix, f"{run}/hang_detector/{tool}/rank_"))
    began = min(map(_modified, glob.glob(f"{glob.escape(session)}/*")), default=0)
    found = [
        (path, f"ranks/{name}{rank}{suffix or '.json'}")
        for prefix, suffix, name in places
        for path, rank in _numbered(prefix, suffix, began)
    ]
    if not found:
        raise NotApplicable
    context.memory.reserve(_MEGABYTES)
    problems = [f"{path}: {problem}" for path, name in found if (problem := _send(context, path, name))]
    if problems:
        raise Partial(problems[0])


def _numbered(prefix: str, suffix: str, since: float) -> list[tuple[str, str]]:
    paths = glob.glob(f"{glob.escape(prefix)}[0-9]*{suffix}")
    ranks = {path: path[len(prefix) : len(path) - len(suffix)] for path in paths}
    since = max(since, max(map(_modified, paths), default=0) - _TOGETHER_SECONDS)
    return [(path, rank) for path, rank in ranks.items() if rank.isdecimal() and _modified(path) >= since]


def _send(context: Context, path: str, name: str) -> str:
    content = _read(path, flight_recorder.MAX_BYTES + 1)
    try:
        if name.endswith(".log"):
            context.output.text(name, content.decode(errors="replace"))
        elif flight_recorder.is_pickled_dict(content):
            context.output.json(name, flight_recorder.from_pickle(content))
        elif not content.startswith(b'{"dump_error"'):
            context.output.json(name, flight_recorder.reduced(json.loads(content)))
    except (ValueError, RecursionError) as error:
        return str(error)
    return ""


def read_diverged_trials(context: Context) -> None:
    """Send the losses of the Tune trials whose last loss is not finite. Tune logs only the last result."""
    trials = f"{glob.escape(context.cluster['session_dir'])}/artifacts/*/*/driver_artifacts/*/result.json"
    paths = sorted(glob.glob(trials), key=_modified)[-_MAX_TRIALS:]
    diverged = [path for path in paths if _NOT_FINITE.search(_read(path, 8000).rstrip().rpartition(b"\n")[2])]
    if not diverged:
        raise NotApplicable
    for number, path in enumerate(diverged[-20:]):
        lines = []
        for line in _read(path, 10 * _TAIL_BYTES).splitlines():
            with suppress(ValueError, AttributeError, RecursionError):
                result = json.loads(line)
                kept = {key: value for key, value in result.items() if "loss" in key.lower()}
                kept = {key: value for key, value in kept.items() if isinstance(value, (int, float))}
                about = {key: result.get(key) for key in ("training_iteration", "trial_id", "pid")}
                lines.append(json.dumps({**about, **kept}) + "\n")
        context.output.text(f"trials/{number}/result.json", "".join(lines))


def _modified(path: str) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0


def _read(path: str, limit: int) -> bytes:
    """Return the end of a regular file. Anyone can put a link or a pipe in some of these places."""
    flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with suppress(OSError), open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
        file.seek(max(os.fstat(file.fileno()).st_size - limit, 0))
        return file.read(limit)
    return b""
