"""Reach a host through a command that starts a shell there, such as ssh, kubectl exec or srun.

The command gets the single argument `sh`, and the script arrives on its standard input. So it does not matter
whether it runs its arguments directly, as `docker exec` does, or joins them for a login shell, as ssh does.
"""

import re
import shlex
from collections.abc import Mapping, Sequence

from raydoctor.collect.transports.command import CommandTransport
from raydoctor.collect.transports.stream import PYTHON_ARGUMENTS

_SILENCE_SECONDS = 20
# If the PATH has no suitable Python, use the one that this user's processes, such as Ray's, are running.
_START_LOADER = f"""start() {{
  "$1" -I -S -c 'import sys;sys.exit(sys.version_info<(3,8))' </dev/null >/dev/null 2>&1 &&
  exec "$1" {shlex.join(PYTHON_ARGUMENTS)}
}}; start python3; start python; for process in /proc/[0-9]*; do
  [ -O "$process" ] && program=$(readlink "$process/exe") &&
  case $program in */python3*) start "$program";; esac
done; echo 'found no Python 3.8 or later on the host' >&2; exit 127
""".encode()
_HOST = re.compile(r"\w[\w.:@%+/-]*|::[\w.:]+", re.ASCII)


class ShellTransport(CommandTransport):
    def __init__(self, via: str, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        super().__init__(via, [*command, "sh"], _START_LOADER, _SILENCE_SECONDS, env)


def is_host_name(text: str) -> bool:
    """Return False for text that a command could take for an option, or a shell could run."""
    return _HOST.fullmatch(text) is not None
