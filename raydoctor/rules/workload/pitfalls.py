"""Look up the usual cause of a well-known exception, and its remedy, in `known_pitfalls/*.toml`."""

import re
from functools import cache
from pathlib import Path

import msgspec

from raydoctor.parsers.traceback.model import ExceptionChain


class Pitfall(msgspec.Struct, frozen=True):
    cause: str
    remedy: str


class KnownPitfall(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    # Searched for in the root exception's "Type: message". The texts can use its groups as `\g<name>`.
    match: str
    # Searched for in the file names of the root exception's frames.
    frame: str = ""
    # It applies only to an exception that was raised in a task or an actor.
    in_worker: bool = False
    cause: str
    remedy: str
    # A traceback that this entry must explain. Tests check it.
    example: str

    def apply(self, chain: ExceptionChain) -> Pitfall | None:
        root = chain.root
        found = re.search(self.match, f"{root.type}: {root.message[:2000]}")
        if not found or (self.in_worker and not chain.task):
            return None
        if self.frame and not any(re.search(self.frame, frame.file) for frame in root.frames):
            return None
        return Pitfall(*(found.expand(" ".join(text.split())) for text in (self.cause, self.remedy)))


@cache
def known_pitfalls() -> list[KnownPitfall]:
    files = sorted(Path(__file__).with_name("known_pitfalls").glob("*.toml"))
    tables = (msgspec.toml.decode(path.read_bytes(), type=dict[str, list[KnownPitfall]]) for path in files)
    return [entry for table in tables for entry in table["pitfall"]]


def pitfall_for(chain: ExceptionChain) -> Pitfall | None:
    """Return the first pitfall that explains the chain's root exception."""
    return next(filter(None, (entry.apply(chain) for entry in known_pitfalls())), None)
