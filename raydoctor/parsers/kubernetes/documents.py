"""The output of `kubectl get -o yaml` and `-o json`, among other text.

apiVersion: v1
items:
- apiVersion: ray.io/v1
  kind: RayJob
  status:
    jobDeploymentStatus: Failed
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from raydoctor.parsers.kubernetes import ParsedObject
from raydoctor.text.lazy_regex import lazy_regex

_YAML_START = lazy_regex(r" *(?:- )?(?=apiVersion: \S+$|kind: [A-Z]\w+$|(?:metadata|status):$)")
_YAML_KEYS = lazy_regex(r"[a-z][A-Za-z]{0,40}:(?: |$)|- |#")
_JSON_START = lazy_regex(r'\{\s*"(?:apiVersion|kind|items|metadata|status|action)"')
_JSON_LIST = lazy_regex(r'\{(?:[^{}\[]|\{[^{}]{0,500}\}){0,200}?"items":\s*\[')
_MAX_DEPTH, _MAX_EXPANSION = 100, 20
# YAML allows no tab in an indent. One that is too wide is an error, but one too narrow can move a key.
_TAB_WIDTHS = (8, 4, 2)
_REFUSED = object()
# The field that tells the kind of an object of which only the status was pasted.
_STATUS_FIELDS = {
    "Pod": ("containerStatuses", "initContainerStatuses", "qosClass"),
    "RayJob": ("jobDeploymentStatus",),
    "RayService": ("activeServiceStatus", "pendingServiceStatus"),
    "RayCluster": ("desiredWorkerReplicas", "desiredCPU"),
}


def parse_documents(lines: Sequence[str]) -> Iterator[ParsedObject]:
    """Yield the objects of every document. Each item of a List is read alone, and skipped if not valid.

    YAML that is too deep, or whose aliases cannot be expanded, yields an object without fields.
    """
    for document, span, text in (*_json_documents(lines), *_yaml_documents(lines)):
        if document is _REFUSED:
            yield ParsedObject({}, span, text)
        for item in document if isinstance(document, list) else [document]:
            if isinstance(item, dict):
                yield ParsedObject({"kind": kind_of_status(item.get("status")), **item}, span, text)


def kind_of_status(status: object) -> str:
    fields = status if isinstance(status, dict) else {}
    return next((kind for kind, names in _STATUS_FIELDS.items() if fields.keys() & names), "")


def _json_documents(lines: Sequence[str]) -> Iterator[tuple[Any, range, str]]:
    text, decoder = "\n".join(lines), json.JSONDecoder()
    position = line = 0
    while start := _JSON_START.search(text, position):
        try:
            header = _JSON_LIST.match(text, start.start())
            document, end = (None, header.end()) if header else decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return
        first = line + text.count("\n", position, start.start())
        position, line = end, first + text.count("\n", start.start(), end)
        yield document, range(first, line + 1), text[start.start() : end] if line == first else ""


def _yaml_documents(lines: Sequence[str]) -> Iterator[tuple[Any, range, str]]:
    index, in_list = 0, False
    while index < len(lines):
        start = lines[index].lstrip()
        is_item = start.startswith("- ")
        in_list = start == "items:" or (in_list and is_item)
        if not ((in_list and is_item) or _YAML_START.match(lines[index])):
            index += 1
            continue
        margin, end = len(lines[index]) - len(start), index + 1
        while end < len(lines) and _continues(lines[end], margin, is_item):
            end += 1
        text = "\n".join(line[margin:] for line in lines[index:end])
        loaded = map(_load_yaml, dict.fromkeys((text, *map(text.expandtabs, _TAB_WIDTHS))))
        yield next(filter(None, loaded), None), range(index, end), ""
        index, in_list = end, is_item


def _continues(line: str, margin: int, is_item: bool) -> bool:
    rest = line[margin:]
    if line[:margin].strip() or rest.startswith(("apiVersion:", "items:")):
        return False
    return not rest or rest[0] in " \t" or (not is_item and _YAML_KEYS.match(rest) is not None)


def _load_yaml(text: str) -> Any:
    import yaml

    loader, size = getattr(yaml, "CSafeLoader", yaml.SafeLoader), 0
    # The expanded size of each anchor, and the anchor and offset of each open collection.
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        for event in yaml.parse(text, loader):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, size))
                sizes.pop(event.anchor, None)
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                sizes[anchor] = size - start
            elif isinstance(event, yaml.ScalarEvent):
                sizes[event.anchor] = len(event.value)
                size += len(event.value)
            elif isinstance(event, yaml.AliasEvent):
                size += sizes.get(event.anchor, _MAX_EXPANSION * len(text))
            size += 1
            # Nested aliases expand exponentially, and deep nesting overflows the C stack.
            if len(opened) > _MAX_DEPTH or size > _MAX_EXPANSION * len(text):
                return _REFUSED
        return yaml.load(text, loader)
    return None
