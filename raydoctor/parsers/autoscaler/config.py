"""The autoscaler's configuration, which it logs once at start: as a dict (v1) or as YAML (v2).

StandardAutoscaler: {'cluster_name': 'demo', 'idle_timeout_minutes': 5, 'available_node_types': {...}}
Using Autoscaling Config:
idle_timeout_minutes: 1.0
"""

import ast
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.resources import Resources
from raydoctor.text.lazy_regex import lazy_regex

CONFIG_PATTERNS = (
    scan_for("StandardAutoscaler: {'", regex=r"StandardAutoscaler: (?P<config>\{.*)"),
    scan_for("Using Autoscaling Config:", after=600),
)
_YAML_ENTRY = lazy_regex(r"(?P<indent> *)(?P<key>[^\s#-]\S*):(?: +(?P<value>.*))?")
_LOG_LINE = lazy_regex(r"\d{4}-\d\d-\d\d")
# What can still be read from a dict that was cut short or masked.
_V1_SETTINGS = lazy_regex(r"'(idle_timeout_minutes|head_node_type)': '?([\w.-]+)")


class NodeType(Struct):
    resources: Resources = {}
    labels: dict[str, str] = {}
    min_workers: int = 0
    max_workers: int | None = None
    idle_timeout_s: float | None = None


class ProviderConfig(Struct):
    type: str = ""


class Config(Struct):
    provider: ProviderConfig = msgspec.field(default_factory=ProviderConfig)
    node_types: dict[str, NodeType] = msgspec.field(default={}, name="available_node_types")
    head_node_type: str = ""
    max_workers: int | None = None
    idle_timeout_minutes: float | None = None
    evidence: Evidence | None = None

    @property
    def autoscales(self) -> bool:
        return self.provider.type != "readonly"

    @property
    def worker_types(self) -> dict[str, NodeType]:
        """The node types that the autoscaler may launch."""
        types = self.node_types.items() if self.autoscales else ()
        unset = {self.head_node_type: 0}
        return {
            name: entry
            for name, entry in types
            if (unset.get(name, 1) if entry.max_workers is None else entry.max_workers)
        }

    def idle_timeout(self, node_type: str = "") -> float | None:
        """Return the idle timeout of a node type in seconds, if the configuration sets one."""
        own = self.node_types.get(node_type, NodeType()).idle_timeout_s
        if own is not None or self.idle_timeout_minutes is None:
            return own
        return self.idle_timeout_minutes * 60


def parse_config(hit: Hit) -> Config | None:
    """Read a match of `CONFIG_PATTERNS`."""
    if settings := _from_dict(hit) if "config" in hit.groups else _from_yaml(hit):
        with suppress(msgspec.ValidationError):
            config = msgspec.convert(settings, Config, strict=False)
            config.evidence = _cite_timeout(hit, config)
            return config
    return None


def _cite_timeout(hit: Hit, config: Config) -> Evidence:
    line = next((line for line in hit.after if line.text.startswith("idle_timeout_minutes:")), None)
    excerpt = f"StandardAutoscaler: {{... 'idle_timeout_minutes': {config.idle_timeout_minutes} ...}}"
    return hit.cite(line) if line else Evidence(hit.cite().file, hit.line.number, excerpt)


def _from_dict(hit: Hit) -> object:
    text = hit.groups["config"]
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    provider = {"provider": {"type": "readonly"}} if "'type': 'readonly'" in text else {}
    return dict(_V1_SETTINGS.findall(text)) | provider


def _from_yaml(hit: Hit) -> object:
    """Read the nested mappings of a YAML dump. PyYAML would reject one that is cut short or masked."""
    root: dict[str, Any] = {}
    parents = [(-1, root)]
    for line in hit.after:
        if _LOG_LINE.match(line.text):
            break
        if entry := _YAML_ENTRY.fullmatch(line.text.rstrip()):
            indent, key, value = len(entry["indent"]), entry["key"].strip("'"), entry["value"]
            while parents[-1][0] >= indent:
                parents.pop()
            child: dict[str, Any] = {}
            if value != "null":
                parents[-1][1][key] = child if value in (None, "{}") else value.strip("'")
            parents.append((indent, child))
    return root
