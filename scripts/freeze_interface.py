"""Print today's public interface as JSON. At a release, save it as fixtures/released/surface-N.json."""

import inspect
import json

import msgspec

import raydoctor
from raydoctor.api.options import CollectOptions
from raydoctor.cli.app import COMMANDS, app, command
from raydoctor.diagnosis.model import Report
from raydoctor.facts.runs.command_record import CommandRecord
from raydoctor.rules.catalogue import Catalogue
from raydoctor.run.collect_on_failure import FailureCollector


def interface():
    """Every value is a list of names, or a dict of such lists, so that a release can only add to it."""
    functions = filter(lambda name: inspect.isfunction(getattr(raydoctor, name)), raydoctor.__all__)
    types = msgspec.json.schema_components([Report, CommandRecord])[1]
    return {
        "commands": {name: _flags(command(name)) for name in COMMANDS},
        "global flags": _flags(app),
        "rules": sorted(Catalogue().rules),
        "python names": raydoctor.__all__,
        "python arguments": {name: _arguments(getattr(raydoctor, name)) for name in functions},
        "python attributes": {
            "Report": _public(raydoctor.Report),
            "collect_on_failure": _public(FailureCollector(CollectOptions())),
        },
        "json keys": {name: sorted(schema["properties"]) for name, schema in types.items()},
    }


def _flags(command):
    return sorted(flag for parameter in command.params for flag in parameter.opts if flag.startswith("-"))


def _arguments(function):
    return [
        f"{'keyword' if each.kind is each.KEYWORD_ONLY else f'position {position}'}: {bare}"
        for position, each in enumerate(inspect.signature(function).parameters.values())
        for bare in [each.replace(annotation=each.empty)]
    ]


def _public(value):
    return [name for name in dir(value) if not name.startswith("_")]


if __name__ == "__main__":
    print(json.dumps(interface(), indent=1))
