"""This host. The probe still runs as a child, which can be ended if a read hangs."""

import sys

from raydoctor.collect.transports.command import CommandTransport
from raydoctor.collect.transports.stream import PYTHON_ARGUMENTS


def local_transport() -> CommandTransport:
    return CommandTransport("local", [sys.executable, *PYTHON_ARGUMENTS])
