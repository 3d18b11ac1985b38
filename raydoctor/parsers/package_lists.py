"""Parse the versions that `pip list`, `pip freeze`, `conda list`, `collect_env` and pip's installer print.

ray                       2.9.3
ray-default               2.9.3           py310h1234_0    conda-forge
[pip3] transformers==4.51.3
vLLM Version                 : 0.8.5
Successfully installed pyarrow-21.0.0 ray-2.6.3
"""

from collections import defaultdict
from collections.abc import Iterable

from raydoctor.text.lazy_regex import lazy_regex

_NAME, _VERSION = r"([A-Za-z][\w.-]{0,60})", r"v?(\d+\.\d[\w.+]{0,40})"
# A list's row stands alone. A requirement that pip or the user only asks for has other words before it.
_ROW = lazy_regex(
    rf"[\s*|-]{{0,8}}(?:\[(?:pip3?|conda)\] )?`?{_NAME}(?:\[[\w, -]+\])?`?"
    rf"(?:==?| ?(?: [Vv]ersion)?\s*[:|] *|\s+){_VERSION}"
    r"(?:=\w+|\s+(?:\w*_\w+(?:\s+[\w/-]+)?|/\S+|\|))?\s*$"
)
_INSTALLED = lazy_regex(rf" {_NAME}-{_VERSION}(?= |$)")
_OTHER_NAMES = {"pytorch": "torch", "ray-core": "ray", "ray-default": "ray"}


def package_name(spelling: str) -> str:
    return spelling.strip().lower().replace("_", "-")


def listed_versions(lines: Iterable[str]) -> dict[str, str]:
    """Return each package's version. One that is listed with several is left out."""
    found = defaultdict(set)
    for line in lines:
        if line.startswith("Successfully installed "):
            pairs = _INSTALLED.findall(line)
        else:
            pairs = [row.groups()] if len(line) < 200 and (row := _ROW.match(line)) else []
        for spelling, version in pairs:
            name = package_name(spelling)
            found[_OTHER_NAMES.get(name, name)].add(version.partition("+")[0])
    return {name: versions.pop() for name, versions in found.items() if len(versions) == 1}
