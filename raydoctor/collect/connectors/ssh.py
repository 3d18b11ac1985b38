"""`--via ssh`: reach hosts with the user's ssh, or with the command in `--exec`."""

import os
import random
import shlex
import time
from collections.abc import Generator

from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import EntryPoint, Route
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.collect.transports.shell import ShellTransport, is_host_name
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json, WireFrame

_SERVER_BUSY, _ATTEMPTS = "_exchange_identification", 4
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ClearAllForwardings=yes", "RemoteCommand=none")


class SshConnector(Connector):
    def named_hosts(self, entry: EntryPoint, deadline: Deadline) -> dict[str, Transport]:
        # A bad template is reported before any host is contacted.
        if self.access.exec_template is not None:
            _template_words(self.access.exec_template)
        return {host: self._open(host) for host in self.access.hosts}

    def extend_route(self, route: Route, entry: EntryPoint, state: Reply) -> None:
        if self.access.hosts or not is_host_name(route.address):
            return
        if self.selected:
            route.transports.insert(0, self._open(route.address))
        # A node's address is valid only on the cluster's network, and a dead node's may have been reused.
        elif self.allowed and entry.here and (route.alive or self.settings.nodes):
            route.transports.append(self._open(route.address))

    def explain_unreachable(self, route: Route, entry: EntryPoint) -> str | None:
        return "not among the hosts that --host names" if self.access.hosts and route.alive else None

    def _open(self, host: str) -> Transport:
        return self.connections.keep(host_transport(host, self.access.exec_template))


class _SshTransport(ShellTransport):
    def ask(self, request: Json, seconds: float) -> Generator[WireFrame, None, None]:
        """Retry when sshd is busy. By default a jump host refuses some of more than ten logins at once."""
        deadline = Deadline(seconds)
        for retries_left in reversed(range(_ATTEMPTS)):
            try:
                yield from super().ask(request, deadline.share())
                return
            except TransportError as error:
                if not retries_left or _SERVER_BUSY not in str(error):
                    raise
            time.sleep(min(random.random(), deadline.share()))


def host_transport(host: str, template: str | None) -> Transport:
    """Use the `--exec` template if there is one, else ssh with the user's config and known hosts."""
    if not is_host_name(host):
        raise RaydoctorError(f"{host!r} is not a host name.")
    if template is None:
        return _SshTransport("ssh", ["ssh", "-Tax", *(f"-o{option}" for option in _OPTIONS), "--", host])
    return ShellTransport("exec", [word.replace("{host}", host) for word in _template_words(template)])


def _template_words(template: str) -> list[str]:
    try:
        words = shlex.split(template.replace("\\", "\\\\") if os.name == "nt" else template)
    except ValueError as error:
        raise RaydoctorError(f"--exec cannot be read: {error}.") from None
    if not any("{host}" in word for word in words):
        raise RaydoctorError("--exec needs {host} in it, as in --exec 'docker exec -i {host}'.")
    return words
