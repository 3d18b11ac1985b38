"""Load every rule: `<family>/<id>.toml` describes it, and checks in the family's modules join it by id."""

import importlib
import pkgutil
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from raydoctor.errors import RaydoctorError
from raydoctor.facts.logs.model import BUILT_IN_PATTERNS, Pattern
from raydoctor.rules.base import CHECKS, Check
from raydoctor.rules.signatures import Signature, observe

_BUILT_IN = Path(__file__).parent

# Whose problem it is: nobody's, the cluster's or machine's set-up, the user's code, or possibly Ray's.
Nature = Literal["expected", "setup", "workload", "ray"]


class Rule(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    id: str
    family: str = "custom"
    nature: Nature = "setup"
    # What it detects, in one line; why that happens and matters; and what to do in general.
    detects: str
    explanation: str
    remedy: str
    # The rules whose findings can cause this one's.
    caused_by: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = msgspec.field(default=(), name="signature")

    @property
    def checks(self) -> list[Check]:
        in_logs = [partial(observe, self.signatures)] if self.signatures else []
        return [*CHECKS.get(self.id, ()), *in_logs]


class Catalogue:
    def __init__(self, rules_dir: Path | None = None) -> None:
        for module in pkgutil.walk_packages([str(_BUILT_IN)], "raydoctor.rules."):
            importlib.import_module(module.name)
        self.rules: dict[str, Rule] = {}
        for path in sorted(_BUILT_IN.glob("*/*.toml")):
            self._load(path).family = path.parent.name
        for path in sorted(rules_dir.glob("*.toml")) if rules_dir else ():
            self._load(path)

    @property
    def patterns(self) -> list[Pattern]:
        return [*BUILT_IN_PATTERNS, *(s.pattern for rule in self.rules.values() for s in rule.signatures)]

    @property
    def anchors(self) -> list[str]:
        """The literals that mark the log lines worth keeping."""
        return sorted({anchor for pattern in self.patterns for anchor in pattern.anchors})

    def get(self, rule_id: str) -> Rule:
        if rule_id not in self.rules:
            import difflib

            nearest = difflib.get_close_matches(rule_id, self.rules, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]}?" if nearest else "`raydoctor rules` lists them."
            raise RaydoctorError(f"There is no rule {rule_id!r}. {hint}")
        return self.rules[rule_id]

    def _load(self, path: Path) -> Rule:
        try:
            rule = msgspec.toml.decode(path.read_bytes(), type=Rule)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise RaydoctorError(f"{path} is not a valid rule: {error}") from error
        self.rules[rule.id] = rule
        return rule
