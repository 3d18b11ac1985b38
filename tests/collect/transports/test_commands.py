"""Reaching a host through a command: the real probe, behind commands that misbehave as real ones do."""

import os
import shlex
import shutil
import sys
import threading

import pytest

from raydoctor.collect.connectors.ssh import host_transport
from raydoctor.collect.discovery.replies import ask
from raydoctor.collect.discovery.targets import scan_host
from raydoctor.collect.transports import command
from raydoctor.collect.transports.base import STOPPED, TransportError
from raydoctor.collect.transports.command import CommandTransport
from raydoctor.collect.transports.shell import ShellTransport
from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import Redactor
from tests.support.hosts import wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs sh")
PATH = f"PATH={os.path.dirname(sys.executable)}:{os.defpath}"


def behind(script):
    """The script gets the command to run as its arguments."""
    return ShellTransport("exec", ["env", PATH, "sh", "-c", script, "host"])


def discover(transport, seconds=60):
    return scan_host(transport, "host", seconds, Redactor()).found


@pytest.mark.parametrize("script", ['exec "$@"', 'printf "Welcome!\\nno newline"; exec sh -c "$*"'])
@pytest.mark.parametrize("as_on_windows", [False, True])
def test_the_probe_runs_behind_argv_and_shell_commands_and_banners(
    script, as_on_windows, monkeypatch, tmp_path
):
    monkeypatch.setattr(command, "_NEEDS_PIPES", as_on_windows)
    (tmp_path / "monitor.log").write_text("a line that packs well\n" * 5000)
    reply = ask(behind(script), {"step": "listing", "logs": str(tmp_path)}, 60, Redactor())
    assert (reply.failure, [log["name"] for log in reply.info["logs"]]) == (None, ["logs/monitor.log"])


def test_the_clock_is_compared_without_the_time_that_connecting_takes(tmp_path):
    ahead = "import sys, time; now = time.time; time.time = lambda: now() + 300; exec(sys.argv[-1])"
    python = tmp_path / "python3"
    python.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", ahead])} "$@"\n')
    python.chmod(0o755)
    found = discover(behind(f'sleep 1; PATH={tmp_path}:$PATH exec "$@"'))
    assert abs(found["clock_offset"] - 300) <= found["clock_error"] < 0.5


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_without_a_python_on_the_path_a_running_one_is_used(tmp_path):
    for tool in ("sh", "readlink"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    assert discover(behind(f'PATH={tmp_path} exec "$@"'))["hostname"]


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("echo 'Permission denied (publickey).' >&2; exit 255", "Permission denied"),
        ("echo 'This account is not available.'", "not available"),
        ('exec "$@" </dev/null', "is its input passed on"),
        ("PATH=/nowhere exec /bin/sh", "found no Python 3.8"),
        ("echo raydoctor-time 1; echo garbage", "broke off"),
    ],
)
def test_a_failure_says_why(script, complaint):
    with pytest.raises(TransportError, match=complaint):
        discover(behind(script))


def test_ssh_is_tried_again_when_a_busy_server_turns_it_away(tmp_path, monkeypatch):
    ssh = tmp_path / "ssh"
    turn_away = "echo 'kex_exchange_identification: Connection closed by remote host' >&2; exit 255"
    ssh.write_text(f'#!/bin/sh\n[ -e "$0.tried" ] && {PATH} exec sh; : >"$0.tried"; {turn_away}\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert discover(host_transport("node", None))["hostname"]


def test_a_missing_command_is_named():
    with pytest.raises(TransportError, match="cannot run no-such-srun"):
        discover(host_transport("a", "no-such-srun -w {host}"))


def is_running(pid_file):
    try:
        os.kill(int(pid_file.read_text()), 0)
    except ProcessLookupError:
        return False
    return True


def test_a_silent_host_is_given_up_long_before_the_deadline(tmp_path):
    script = f"echo $$ >{tmp_path}/pid; exec sleep 600"
    with pytest.raises(TransportError, match="no answer in"):
        discover(CommandTransport("exec", ["sh", "-c", script], max_silence=0.2), 3600)
    assert not is_running(tmp_path / "pid")


def test_closing_ends_a_request_from_another_thread(tmp_path):
    transport, pid_file = behind(f"echo $$ >{tmp_path}/pid; exec sleep 600"), tmp_path / "pid"
    threading.Thread(target=lambda: wait_until(pid_file.exists, "the command") and transport.close()).start()
    with pytest.raises(TransportError, match=STOPPED):
        discover(transport, 3600)
    assert not is_running(pid_file)


@pytest.mark.parametrize("host", ["-oProxyCommand=id", "a;id", "$(id)", "a b", "a\n", "`id`", "a'b", ""])
def test_a_host_name_is_never_an_option_or_shell_code(host):
    for template in (None, "sh -c 'echo {host}'"):
        with pytest.raises(RaydoctorError, match="not a host name"):
            host_transport(host, template)
