"""How a watch begins and ends, on a host that has only a dead session's folder."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from raydoctor.bundle.reader import read_bundle
from tests.support.analysis import diagnose_path, only
from tests.support.hosts import Host
from tests.support.watching import Watch

FD_ERROR = "OSError: [Errno 24] Too many open files: '/data/customer-4711'\n"


@pytest.fixture
def host():
    with Host() as host:
        yield host


def make_log(host):
    log = host.ray_tmp / "session_2026-01-05_10-00-00_000001_7" / "logs" / "raylet.err"
    log.parent.mkdir(parents=True)
    log.write_text("starting\n")
    return log


def test_sigkill_leaves_a_masked_checkpoint_with_the_lines_of_a_deleted_log(host):
    watch = Watch(host, "--interval=0.2", r"--redact=customer-\d+")
    watch.wait_for_words("Waiting for Ray")
    log = make_log(host)
    watch.checkpoint("first.zip", lambda facts: True)
    with log.open("a") as file:
        file.write(FD_ERROR)
    watch.wait_for_words("ERROR fd-exhaustion")
    log.unlink()
    watch.checkpoint("second.zip", lambda facts: facts.bundle.get("hosts/head/logs/deleted/1/raylet.err"))
    watch.end(signal.SIGKILL)

    (evidence,) = only(diagnose_path(watch.bundle), "fd-exhaustion").evidence
    assert evidence.line == 2
    assert "4711" not in evidence.text + watch.output
    assert watch.output.count("ERROR fd-exhaustion") == 1


def test_ctrl_c_on_a_terminal_ends_the_table_and_writes_to_standard_output(host):
    make_log(host)
    screen, terminal = pty.openpty()
    path, shown = host.folder / "piped.zip", b""
    with path.open("wb") as output:
        watch = Watch(host, "--interval=0.2", "-o", "-", stdout=output, stderr=terminal)
    os.close(terminal)
    while b"Ctrl-C" not in shown:
        shown += os.read(screen, 4096)
    assert b"zombies 0" in shown
    watch.send(signal.SIGINT)
    with suppress(OSError), open(screen, "rb") as rest:
        rest.read()
    assert watch.process.wait(120) == 0
    assert read_bundle(path).get("history/hosts.json")


def test_a_reader_that_goes_away_does_not_end_it(host):
    make_log(host)
    watch = Watch(host, "--interval=0.2", "--duration=1", stdout=subprocess.PIPE)
    watch.process.stdout.close()
    watch.process.stdout = None
    assert watch.process.wait(120) == 0, watch.output
    assert read_bundle(watch.bundle).get("hosts/head/logs/raylet.err")


def test_with_nothing_to_record_it_says_why(host):
    result = host.raydoctor("watch", "--duration=1", check=False)
    assert result.returncode == 2
    assert "Nothing was recorded" in result.stderr
    assert not list(host.folder.glob("*.zip"))


def test_an_earlier_recording_is_kept(host):
    log = make_log(host)
    for text in ("first\n", "second\n"):
        log.write_text(text)
        host.raydoctor("watch", "--duration=1", "--interval=0.2", "-o", "head.zip")
    bundles = [read_bundle(host.folder / name) for name in ("head-2.zip", "head.zip")]
    texts = [member.read() for bundle in bundles for member in bundle.members if member.name == log.name]
    assert texts == [b"first\n", b"second\n"]
