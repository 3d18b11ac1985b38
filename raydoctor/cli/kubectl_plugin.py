"""`kubectl raydoctor`: the same commands, with kubectl's flags, and Kubernetes as the default target."""

import argparse
import os
import sys

from raydoctor import __main__

_CLUSTER_COMMANDS = ("collect", "watch", "run")
_TARGET_FLAGS = ("--via", "--cluster", "--namespace", "--context", "--session-dir")


def main() -> None:
    sys.argv[1:], kubeconfig = translate(sys.argv[1:])
    if kubeconfig:
        os.environ["KUBECONFIG"] = kubeconfig
    __main__.main()


def translate(arguments: list[str]) -> tuple[list[str], str | None]:
    """Return raydoctor's arguments and the value of `--kubeconfig`. kubectl's flags may come anywhere."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser("kubectl raydoctor", add_help=False, allow_abbrev=False)
    for flags in (("-n", "--namespace"), ("--context",), ("--kubeconfig",)):
        parser.add_argument(*flags)
    given, rest = parser.parse_known_args(arguments[:end])
    command = next((word for word in rest if not word.startswith("-")), None)
    if command in _CLUSTER_COMMANDS:
        added = [f"--{name}={value}" for name in ("namespace", "context") if (value := getattr(given, name))]
        if not any(word.partition("=")[0] in _TARGET_FLAGS for word in (*rest, *added)):
            added = ["--via=kubernetes"]
        position = rest.index(command) + 1
        rest[position:position] = added
    return [*rest, *arguments[end:]], given.kubeconfig
