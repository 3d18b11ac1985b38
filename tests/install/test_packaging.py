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
        host.wait_for_status()
        yield host


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def test_an_install_on_musl_needs_no_compiler_and_no_py_spy(tmp_path):
    musl = ["--only-binary=:all:", "--platform=musllinux_1_2_x86_64", "--platform=musllinux_1_1_x86_64"]
    run(sys.executable, "-m", "pip", "download", "--quiet", *musl, "--dest", tmp_path, wheel(tmp_path))
    names = {path.name.partition("-")[0] for path in tmp_path.glob("*.whl")}
    assert "hyperscan" in names
    assert "py_spy" not in names


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_collects_and_analyzes(source, host, scripts, tmp_path):
    run(scripts / "pip", "uninstall", "--quiet", "--yes", "raydoctor")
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
