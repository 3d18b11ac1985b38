"""Hosts behind a command that starts a shell there: ssh, kubectl exec, or the user's own (`--exec`).

The command is given the one word `sh`, and the rest arrives on its input. So it does not matter whether it
runs its arguments as they are, as `docker exec` does, or joins them for a login shell, as ssh does.
"""

import os
import random
import re
import shlex
import time
from collections.abc import Generator, Sequence

from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import TransportError
from raydoctor.collect.transports.command import CommandTransport
from raydoctor.collect.transports.stream import PYTHON_ARGUMENTS
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Frame, Json

_PATIENCE_SECONDS = 20
# Where no Python on the PATH will do, Ray's own does: it is what this user's processes are running.
_START_LOADER = f"""start() {{
  "$1" -I -S -c 'import sys;sys.exit(sys.version_info<(3,8))' </dev/null >/dev/null 2>&1 &&
  exec "$1" {shlex.join(PYTHON_ARGUMENTS)}
}}; start python3; start python; for process in /proc/[0-9]*; do
  [ -O "$process" ] && program=$(readlink "$process/exe") &&
  case $program in */python3*) start "$program";; esac
done; echo 'found no Python 3.8 or later on the host' >&2; exit 127
""".encode()
# Nothing that ssh could take for an option, or that a ProxyCommand's shell could act on.
_HOST = re.compile(r"\w[\w.:@%+/-]*|::[\w.:]+", re.ASCII)
_TURNED_AWAY, _SSH_ATTEMPTS = "_exchange_identification", 4
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ClearAllForwardings=yes", "RemoteCommand=none")


def shell_transport(via: str, command: Sequence[str]) -> CommandTransport:
    return CommandTransport(via, [*command, "sh"], _START_LOADER, _PATIENCE_SECONDS)


class _SshTransport(CommandTransport):
    def ask(self, request: Json, seconds: float) -> Generator[Frame, None, None]:
        """By default a jump host turns away some of more than ten logins at once, so try again."""
        deadline = Deadline(seconds)
        for retries_left in reversed(range(_SSH_ATTEMPTS)):
            try:
                yield from super().ask(request, deadline.share())
                return
            except TransportError as error:
                if not retries_left or _TURNED_AWAY not in str(error):
                    raise
            time.sleep(min(random.random(), deadline.share()))


def is_host_name(text: str) -> bool:
    return _HOST.fullmatch(text) is not None


def host_transport(host: str, template: str | None) -> CommandTransport:
    """Through the template if there is one, else through ssh with the user's config and known hosts."""
    if not is_host_name(host):
        raise RaydoctorError(f"{host!r} is not a host name.")
    if template is None:
        argv = ["ssh", "-Tax", *(f"-o{each}" for each in _SSH_OPTIONS), "--", host, "sh"]
        return _SshTransport("ssh", argv, _START_LOADER, _PATIENCE_SECONDS)
    return shell_transport("exec", [word.replace("{host}", host) for word in template_words(template)])


def template_words(template: str) -> list[str]:
    try:
        words = shlex.split(template.replace("\\", "\\\\") if os.name == "nt" else template)
    except ValueError as error:
        raise RaydoctorError(f"--exec cannot be read: {error}.") from None
    if not any("{host}" in word for word in words):
        raise RaydoctorError("--exec needs {host} in it, as in --exec 'docker exec -i {host}'.")
    return words
