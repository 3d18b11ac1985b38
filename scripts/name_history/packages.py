"""The packages that the history covers, and which of their files are read."""

import re
from dataclasses import dataclass

NEVER_READ = re.compile(
    r"(^|/)(tests?|testing|examples?|tuned_examples|benchmarks?|_?vendor(ed)?|thirdparty_files|third_party"
    r"|pickle5_files)/|(^|/)(test_\w+|conftest|modular_\w+|convert_\w+_to_\w+|dummy_\w+_objects)\.py$"
)


@dataclass(frozen=True)
class Package:
    name: str
    since: str
    roots: tuple[str, ...]
    # Large, quickly changing folders, of which only the top-level definitions are read.
    skimmed: str = "^$"


PACKAGES = [
    Package("ray", "1.0", ("ray",), r"^ray/(core|serve)/generated/"),
    Package("pyarrow", "6", ("pyarrow",)),
    Package("setuptools", "59", ("setuptools", "pkg_resources"), r"^setuptools/(_distutils|config)/"),
    Package("pandas", "1.1", ("pandas",)),
    Package("numpy", "1.19", ("numpy",), r"^numpy/(f2py|distutils)/"),
    Package("pydantic", "1.8", ("pydantic",)),
    Package("gymnasium", "0.26", ("gymnasium",)),
    Package("protobuf", "3.15", ("google/protobuf",)),
    Package("verl", "0.1", ("verl",)),
    Package("huggingface-hub", "0.10", ("huggingface_hub",), r"^huggingface_hub/(inference|cli)/"),
    Package("datasets", "2", ("datasets",)),
    Package("transformers", "4.28", ("transformers",), r"^transformers/models/(?!auto/|llama/|qwen2/)"),
    Package(
        "vllm",
        "0.2",
        ("vllm",),
        r"^vllm/(models|model_executor/(models|kernels|layers/(quantization|fused_moe|mamba|fla))"
        r"|(v1/)?attention/(ops|backends)|transformers_utils/(configs|processors))/",
    ),
    Package(
        "torch",
        "1.13",
        ("torch",),
        r"^torch/(_(?!C/|tensor\.|utils\.)\w+|ao|onnx|fx|jit|export|quantization|package|masked|sparse|nested"
        r"|utils/(hipify|_sympy|benchmark))[/.]",
    ),
]
ROOTS = {root.replace("/", "."): package.name for package in PACKAGES for root in package.roots}
