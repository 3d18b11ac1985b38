import pytest

from raydoctor.facts.hosts.packages import common_environment
from tests.support.analysis import bundle_of, facts_of


def versions_in(files):
    return common_environment(facts_of(bundle_of(files))).packages


@pytest.mark.parametrize(
    "listing",
    [
        "Package    Version\n---------- -------\nhuggingface_hub  0.25.2\nray        2.9.3\n",
        "huggingface-hub==0.25.2\r\nray[default,serve]==2.9.3\r\n",
        "huggingface_hub   0.25.2   pypi_0   pypi\nray-core   2.9.3   py310h1a2b3c4_0   conda-forge\n",
        "[pip3] huggingface-hub==0.25.2\n[conda] ray      2.9.3     pypi_0    pypi\n",
        "- `huggingface_hub` version: 0.25.2\nRay Version    : 2.9.3\n",
        "  - huggingface_hub=0.25.2=pyhd8ed1ab_0\nray   2.9.3   /src/ray/python\n",
        "Successfully installed huggingface-hub-0.25.2 ray-2.9.3\n",
    ],
)
def test_each_kind_of_listing_is_read(listing):
    assert versions_in({"text/stdin": listing}) == {"huggingface-hub": "0.25.2", "ray": "2.9.3"}


@pytest.mark.parametrize(
    "text",
    [
        "Collecting ray==2.9.3\n",
        "pip install ray==2.9.3\n",
        "ray 2.9.3 worked for me\n",
        "ray==2.9.3\nray==2.10.0\n",
    ],
)
def test_a_version_that_may_not_be_the_installed_one_is_unknown(text):
    assert "ray" not in versions_in({"text/stdin": text})


def test_a_package_that_differs_between_hosts_has_no_common_version():
    files = {f"hosts/{n}/packages.txt": f"ray==2.9.3\nnumpy=={n}.0.0\n" for n in (1, 2)}
    assert versions_in(files) == {"ray": "2.9.3"}
