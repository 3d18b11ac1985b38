import json
import zipfile

import jsonschema
import pytest

from raydoctor.report.json import render_json
from scripts.schemas import FOLDER, TYPES, schema_text
from tests.support.analysis import FIXTURES, diagnose_path
from tests.support.reports import small_report


def validate(text, name):
    jsonschema.validate(json.loads(text), json.loads((FOLDER / f"{name}.schema.json").read_text("utf-8")))


@pytest.mark.parametrize("name", TYPES)
def test_the_published_schema_is_current(name):
    assert (FOLDER / name).read_text("utf-8") == schema_text(TYPES[name]), "run python -m scripts.schemas"


def test_a_real_bundle_and_its_report_are_valid():
    bundle = FIXTURES / "bundles" / "ray-2.60.zip"
    with zipfile.ZipFile(bundle) as archive:
        validate(archive.read("manifest.json"), "manifest")
    validate(render_json(diagnose_path(bundle)), "report")


def test_the_schema_tells_a_report_from_other_json():
    report = render_json(small_report())
    validate(report, "report")
    for other in ("{}", report.replace('"warning"', '"fatal"')):
        with pytest.raises(jsonschema.ValidationError):
            validate(other, "report")
