"""What is installed, and what to say about it."""

from msgspec import Struct

_TITLES = {"ray": "Ray", "vllm": "vLLM", "numpy": "NumPy"}


class Environment(Struct):
    packages: dict[str, str] = {}
    python: str | None = None


class Answer(Struct):
    cause: str
    remedy: str
    # What the remedy gives to `pip install`.
    pin: str = ""


def title(package: str) -> str:
    return _TITLES.get(package, package)
