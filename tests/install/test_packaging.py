"""An installed raydoctor, outside the checkout and without Ray, against a cluster in another environment."""

import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.analysis import FIXTURES, ROOT
from tests.support.hosts import Host


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def host():
    with Host() as host:
        host.start_ray()
        yield host


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_collects_and_analyzes(source, host, tmp_path):
    scripts = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", scripts.parent)
    run(scripts / "pip", "install", "--quiet", source(tmp_path))
    assert subprocess.run([scripts / "python", "-c", "import ray"], capture_output=True).returncode

    host.run(scripts / "raydoctor", "collect", "-o", tmp_path / "b.zip", env={"PATH": "/usr/bin:/bin"})
    with zipfile.ZipFile(tmp_path / "b.zip") as bundle:
        sources = json.loads(bundle.read("manifest.json"))["sources"]
    assert {"autoscaler", "ray memory", "stacks", "logs"} <= {
        s["source"] for s in sources if s["status"] == "ok"
    }

    page = run(
        scripts / "raydoctor", "analyze", FIXTURES / "bundles/ray-2.60.zip", "--format=html", cwd=tmp_path
    )
    assert "zombie-processes" in page
