"""Load every rule: `<family>/<id>.toml` describes it, and checks in the family's modules join it by id."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from raydoctor.errors import RaydoctorError
from raydoctor.facts import runs
from raydoctor.facts.processes.identity import Role
from raydoctor.logs.model import BUILT_IN_PATTERNS, Pattern
from raydoctor.rules.base import CHECKS, Check
from raydoctor.rules.families import FAMILIES
from raydoctor.rules.matching import observe
from raydoctor.rules.signatures import CustomSignature, Signature
from raydoctor.rules.validation import signature_faults
from raydoctor.text.lazy_regex import lazy_regex
from raydoctor.text.toml import read_toml

CUSTOM = "custom"

_BUILT_IN = Path(__file__).parent
# Views that no rule reads. Importing one declares its patterns, which must be known before the one pass.
_OTHER_VIEWS = (
    "raydoctor.facts.exceptions.cures",
    "raydoctor.facts.failures.error_lines",
    "raydoctor.facts.state.timeline",
)
_ID = lazy_regex(r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*")

# Whose problem it is: nobody's, the cluster's or machine's set-up, the user's code, or possibly Ray's.
Nature = Literal["expected", "setup", "workload", "ray"]


# What an error of a rule does to a run. "none" is for faults of the cluster that leave its runs alone.
RunEffect = Literal["ends", "blocks", "slows", "none"]


class Links(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, frozen=True):
    """Limits on when a rule's findings are linked to their causes and effects."""

    # "cluster": the fault affects every node. "remote": the symptom shows on another node than its cause.
    reach: Literal["node", "cluster", "remote"] = "node"
    # It is logged up to 90 seconds after its first effects.
    noticed_late: bool = False
    # Of the causes that end a process, only those that end one of these apply.
    after_death_of: tuple[Role, ...] = ()
    # It names the worker that it depends on, so another worker's fault is not its cause.
    names_worker: bool = False
    # It is about free space. Its warnings are common, and explain only other such findings and bus errors.
    capacity: bool = False
    # The kernel reports it: in the host's time zone, and often for only one of several victims.
    from_kernel: bool = False
    # "cause": it takes its node down. "effect": it reports that a node is down. Each happens once per node.
    node_loss: Literal["cause", "effect"] | None = None


class Rule(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    id: str
    family: str = CUSTOM
    nature: Nature = "setup"
    # What it detects, in one line; why that happens and matters; and what to do in general.
    detects: str
    explanation: str
    remedy: str
    # The rules whose findings can cause this one's.
    caused_by: tuple[str, ...] = ()
    links: Links = Links()
    run_effect: RunEffect = "ends"
    # Its findings describe any failure of a run, so each is reported only if no other rule explains that run.
    is_generic: bool = False
    signatures: tuple[Signature, ...] = msgspec.field(default=(), name="signature")

    def __post_init__(self) -> None:
        self.detects, self.explanation, self.remedy = (
            " ".join(text.split()) for text in (self.detects, self.explanation, self.remedy)
        )

    @property
    def checks(self) -> list[Check]:
        in_texts = [partial(observe, self.id, self.signatures)] if self.signatures else []
        return [*CHECKS.get(self.id, ()), *in_texts]


class _CustomRule(Rule, kw_only=True):
    signatures: tuple[CustomSignature, ...] = msgspec.field(name="signature")


R = TypeVar("R", bound=Rule)


class Catalogue:
    def __init__(self, rules_dir: Path | None = None) -> None:
        self.rules: dict[str, Rule] = {}
        run_sources = [f"{runs.__name__}.{module.name}" for module in pkgutil.iter_modules(runs.__path__)]
        for name in (*_OTHER_VIEWS, *run_sources):
            importlib.import_module(name)
        for family in FAMILIES:
            for module in pkgutil.iter_modules([str(_BUILT_IN / family)]):
                importlib.import_module(f"{__package__}.{family}.{module.name}")
            for path in sorted((_BUILT_IN / family).glob("*.toml")):
                self._add(_read(path, Rule), family)
        if rules_dir is not None:
            self._add_custom(rules_dir)

    @property
    def patterns(self) -> list[Pattern]:
        return [*BUILT_IN_PATTERNS, *(s.pattern for rule in self.rules.values() for s in rule.signatures)]

    @property
    def anchors(self) -> list[str]:
        """The literals that mark the log lines worth keeping."""
        return sorted({anchor for pattern in self.patterns for anchor in pattern.anchors})

    @property
    def families(self) -> dict[str, list[Rule]]:
        found: dict[str, list[Rule]] = {}
        for rule in self.rules.values():
            found.setdefault(rule.family, []).append(rule)
        return found

    def get(self, rule_id: str) -> Rule:
        if rule_id not in self.rules:
            raise RaydoctorError(f"There is no rule {rule_id!r}. {self._hint(rule_id)}")
        return self.rules[rule_id]

    def effects(self, rule_id: str) -> list[str]:
        """Return the rules whose findings this rule's findings can cause."""
        return [rule.id for rule in self.rules.values() if rule_id in rule.caused_by]

    def _hint(self, unknown_id: str) -> str:
        import difflib

        nearest = difflib.get_close_matches(unknown_id, self.rules, n=1, cutoff=0.5)
        return f"Did you mean {nearest[0]}?" if nearest else "`raydoctor rules` lists them."

    def _add(self, rule: Rule, family: str) -> None:
        rule.family = family
        self.rules[rule.id] = rule

    def _add_custom(self, folder: Path) -> None:
        """Load and validate a team's rules. The built-in rules are validated by tests instead."""
        paths: dict[str, Path] = {}
        for path in _rule_files(folder):
            rule = _read(path, _CustomRule)
            if rule.id in self.rules:
                raise _invalid(
                    path, f"the id {rule.id!r} is taken by {paths.get(rule.id, 'a built-in rule')}."
                )
            self._add(rule, CUSTOM)
            paths[rule.id] = path
        for rule_id, path in paths.items():
            try:
                fault = next(self._faults(self.rules[rule_id]), None)
            except RaydoctorError as error:
                fault = str(error)
            if fault:
                raise _invalid(path, fault)

    def _faults(self, rule: Rule) -> Iterator[str]:
        if not _ID.fullmatch(rule.id):
            yield f"the id {rule.id!r} is not lower-case words joined by hyphens."
        if not rule.signatures:
            yield "it has no [[signature]]."
        for cause in rule.caused_by:
            if cause not in self.rules:
                yield f"caused_by names {cause!r}, which is no rule. {self._hint(cause)}"
        yield from (f"{fault}." for fault in signature_faults(rule.signatures))


def _rule_files(folder: Path) -> list[Path]:
    try:
        paths = sorted(p for p in folder.iterdir() if p.suffix == ".toml" and not p.name.startswith("."))
    except OSError as error:
        raise RaydoctorError(f"Cannot read the rules folder {folder}: {error.strerror}.") from error
    if not paths:
        raise RaydoctorError(f"The rules folder {folder} holds no .toml file.")
    return paths


def _read(path: Path, rule_type: type[R]) -> R:
    try:
        return read_toml(path, rule_type)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise _invalid(path, f"{error}.") from error


def _invalid(path: Path, reason: str) -> RaydoctorError:
    return RaydoctorError(f"{path} is not a valid rule: {reason}")
