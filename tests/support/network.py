"""Several test hosts on one private network, with a real sshd on each if wanted."""

import os
import shutil
import subprocess
from contextlib import ExitStack

from tests.support.hosts import Host, require, wait_until

_SSHD_CONFIG = """
HostKey {keys}/host
AuthorizedKeysFile {keys}/user.pub
StrictModes no
UsePAM no
PidFile none
SetEnv HOME={home}
"""
# ssh finds its config by the password file, not by HOME, so the tests' own comes in through the PATH.
_SSH = """#!/bin/sh
exec {ssh} -F {keys}/config "$@"
"""
_SSH_CONFIG = """
IdentityFile {keys}/user
UserKnownHostsFile {keys}/known_hosts
GlobalKnownHostsFile /dev/null
"""


class Network:
    """Hosts are 10.77.0.1, .2 and so on, in the order added. Nothing leads out of it."""

    def __init__(self):
        # Each host of an ordinary user has a user namespace of its own, and those cannot share a link.
        require(hasattr(os, "geteuid") and os.geteuid() == 0, "joining hosts needs root")
        self._stack = ExitStack()
        self._size = 0
        self._switch = self._stack.enter_context(Host("switch"))
        self._switch.run("sh", "-c", "ip link add lan type bridge && ip link set lan up")
        self._keys = self._switch.folder
        (self._keys / "bin").mkdir()
        for name, template in (("bin/ssh", _SSH), ("config", _SSH_CONFIG)):
            (self._keys / name).write_text(template.format(ssh=shutil.which("ssh"), keys=self._keys))
        (self._keys / "bin/ssh").chmod(0o755)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def add(self, name, **options):
        host = self._stack.enter_context(Host(name, **options))
        self._size += 1
        host.address, port = f"10.77.0.{self._size}", f"to-{name}"
        host.env["PATH"] = f"{self._keys}/bin:{host.env['PATH']}"
        # The variable that keeps a lone host on loopback also forbids a second one.
        del host.env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
        ends = f"{port} netns {self._switch.init_pid} type veth peer name eth0 netns {host.init_pid}"
        subprocess.run(["ip", "link", "add", *ends.split()], check=True)
        self.reconnect(host)
        # Ray learns its own address from the default route. This one ends at the switch.
        host.run(
            "sh",
            "-c",
            f"ip addr add {host.address}/24 dev eth0 && ip link set eth0 up && ip route add default dev eth0",
        )
        return host

    def cut_off(self, host):
        """As when a machine loses power: nobody is told."""
        self._switch.run("ip", "link", "set", f"to-{host.name}", "nomaster")

    def reconnect(self, host):
        self._switch.run("ip", "link", "set", f"to-{host.name}", "master", "lan", "up")

    def start_sshd(self, host, *, known=True):
        sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        require(sshd and shutil.which("ssh"), "needs OpenSSH's client and server")
        for key in ("host", "user"):
            if not (self._keys / key).exists():
                subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", self._keys / key], check=True)
        if known:
            with (self._keys / "known_hosts").open("a") as known_hosts:
                known_hosts.write(f"{host.address} {(self._keys / 'host.pub').read_text()}")
        config, log = host.folder / "sshd_config", host.folder / "sshd.log"
        config.write_text(_SSHD_CONFIG.format(keys=self._keys, home=host.env["HOME"]))
        log.touch()
        host.run("sh", "-c", "mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd")
        host.spawn(sshd, "-D", "-f", config, "-E", log)
        wait_until(lambda: "Server listening" in log.read_text(), f"sshd on {host.name}")
