"""Tell what a job was started with, and how that differs between two jobs."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.state.tables import Actor, Job, Task, actors, tasks
from raydoctor.phrases import listing
from raydoctor.redact.spans import MASK
from raydoctor.resources import describe
from raydoctor.text.lazy_regex import lazy_regex

# A setting's name, its value before and its value after. None is absent.
Difference = tuple[str, str | None, str | None]

_REQUIREMENT = lazy_regex(r"\s*([\w.-]+)\s*(?:==)?\s*(.*)", re.DOTALL)
# `--flag value` is one argument.
_ARGUMENT = lazy_regex(r"--?[a-zA-Z][\w.-]* +(?!--?[a-zA-Z])\S+|\S+")
_PROGRAM = lazy_regex(r"(?<!\S)(?:-m \S+|\S+\.(?:py|sh)(?!\S))")
# Ray sets these itself, differently for each job.
_OWN_FIELDS = ("_ray_commit", "_inject_current_ray", "variable RAY_JOB_ID", "variable RAY_worker_niceness")


def program(job: Job) -> str:
    """Return the script or module that the job runs, or failing that its whole command."""
    found = _PROGRAM.search(job.entrypoint)
    return found[0].rpartition("/")[2] if found else job.entrypoint


def runtime_settings(job: Job) -> dict[str, str]:
    """Return the job's runtime_env, with an entry for each variable and package."""
    found: dict[str, str] = {}
    for field, value in (job.runtime_env or {}).items():
        if field == "env_vars" and isinstance(value, dict):
            found |= {f"variable {name}": str(text) for name, text in value.items()}
            continue
        if field in ("pip", "uv") and isinstance(value, dict | list):
            options = dict(value) if isinstance(value, dict) else {"packages": value}
            listed = options.pop("packages", None)
            for pin in filter(
                None, map(_REQUIREMENT.match, map(str, listed if isinstance(listed, list) else ()))
            ):
                found[f"package {pin[1].lower().replace('_', '-')}"] = pin[2] or "any version"
            value = {name: option for name, option in options.items() if option}
        if value:
            found[field] = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return {name: value for name, value in found.items() if name not in _OWN_FIELDS}


def job_differences(sides: tuple[Facts, Facts], before: Job, after: Job) -> Iterator[Difference]:
    old, new = (_ARGUMENT.findall(job.entrypoint)[:2000] for job in (before, after))
    for kind, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            yield "entrypoint", " ".join(old[i:j]) or None, " ".join(new[k:m]) or None
    yield from differences(runtime_settings(before), runtime_settings(after))
    # Work that one job never reached says nothing of what it would have asked for.
    asked = _requests(sides[0], before), _requests(sides[1], after)
    yield from (found for found in differences(*asked) if None not in found)


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[Difference]:
    names = {**before, **after}
    return [
        (name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)
    ]


def masked_alike(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """Return the settings that look equal, but may differ under a mask."""
    return [name for name, value in before.items() if MASK in str(value) and value == after.get(name)]


def masked_job_settings(before: Job, after: Job) -> list[str]:
    entrypoint = ["entrypoint"] if MASK in before.entrypoint and MASK in after.entrypoint else []
    return entrypoint + masked_alike(runtime_settings(before), runtime_settings(after))


def _requests(facts: Facts, job: Job) -> dict[str, str]:
    shapes = defaultdict(set)
    rows: list[tuple[str, Task | Actor]] = [(f"actor {a.class_name}", a) for a in optional(actors, facts)]
    rows += [(f"task {t.func_or_class_name}", t) for t in optional(tasks, facts) if t.type == "NORMAL_TASK"]
    for name, row in rows:
        if job.job_id and row.job_id == job.job_id:
            # A placement group's resources have its id in their names.
            asked = {
                key.partition("_group_")[0]: n
                for key, n in row.required_resources.items()
                if "bundle_" not in key
            }
            shapes[f"resources of {name}"].add(describe(asked) or "none")
    return {name: listing(sorted(found)) for name, found in shapes.items()}
