"""Write the JSON Schemas in docs/schemas/ from the types that make raydoctor's JSON documents."""

import json
from pathlib import Path

import msgspec

from raydoctor.bundle.manifest import Manifest
from raydoctor.diagnosis.model import Report
from raydoctor.diff.model import Diff

FOLDER = Path(__file__).parents[1] / "docs" / "schemas"
TYPES = {"report.schema.json": Report, "manifest.schema.json": Manifest, "diff.schema.json": Diff}
REQUIRED = {
    Report: ["schema", "cluster", "findings", "unexplained", "not_checked", "gaps"],
    Manifest: ["format", "tool_version", "hosts", "sources", "files"],
    Diff: ["schema", "before", "after", "findings"],
}


def schema_text(document_type: type) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(document_type)}
    # Every field has a default, so without this any object at all would pass.
    schema["$defs"][document_type.__name__]["required"] = REQUIRED[document_type]
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    for name, document_type in TYPES.items():
        (FOLDER / name).write_text(schema_text(document_type), "utf-8")
