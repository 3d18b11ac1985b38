"""Answer for a subclass whose method lacks an argument that a later Ray added to its base class."""

import re
import shlex
from collections.abc import Sequence

from raydoctor.parsers.missing_names import missing_name
from raydoctor.parsers.traceback.model import RAY, Frame
from raydoctor.versions import pins
from raydoctor.versions.history import NameState, history_of
from raydoctor.versions.model import Answer, Environment


def explain_override(message: str, frames: Sequence[Frame], environment: Environment) -> Answer | None:
    """A traceback does not name the base class, but a subclass's name usually ends with its name."""
    missing = missing_name(message)
    if not missing or missing.kind != "keyword" or (frames and frames[-1].package != RAY):
        return None
    subclass, _, method = missing.owner.partition(".")
    history = history_of(RAY)
    if not method or method == "__init__":
        return None
    for base in (subclass[word.start() :] for word in re.finditer(r"(?<=.)[A-Z][a-z]", subclass)):
        without, has = list[int](), list[int]()
        for n in range(len(history.releases)):
            for function in (history.member(each, method, n) for each in history.named(base, n)):
                if function.state is NameState.PRESENT:
                    is_taken = history.keyword(function, missing.name, n).state is NameState.PRESENT
                    (has if is_taken else without).append(n)
                    module = function.module
        if not (has and without) or without[0] >= has[0]:
            continue
        working = range(without[0], has[0])
        pin = pins.requirement(history, working, module, False)
        wanted = shlex.join([pin, *pins.companions(history, working, environment)])
        obstacle = pins.obstacle(history, working, environment)
        return Answer(
            f"Ray {pins.short(history.releases[has[0]])} added the argument `{missing.name}` to "
            f"`{base}.{method}`. If `{subclass}` extends that class, it was written for an older Ray.",
            f"Accept `{missing.name}` in `{missing.owner}`, or upgrade the package that defines it, or run "
            f"`pip install {wanted}`{f', which {obstacle}' if obstacle else ''}.",
            pin,
        )
    return None
