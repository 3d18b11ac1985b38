"""`raydoctor run` around commands that use no Ray. tests/live/test_run.py has those that do."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import raydoctor
from raydoctor.bundle import cuts
from raydoctor.run.output import Transcript
from tests.support.analysis import ROOT
from tests.support.hosts import wait_until

RUN = [sys.executable, "-m", "raydoctor", "run"]
TOKEN = "hf_" + "Qw3rTy9uIoP4aSdF7gHjK2lZxC5vBnM8qW"
# Prints the name of each signal that it gets, and exits when its input ends.
ECHO_SIGNALS = """
import os, signal, sys
for number in signal.SIGINT, signal.SIGUSR1:
    signal.signal(number, lambda number, _: os.write(1, signal.Signals(number).name.encode() + b"\\n"))
os.write(1, b"ready\\n")
sys.stdin.read()
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(script, *options, env=None, **popen):
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), **(env or {})}
        command = [sys.executable, "-c", script] if isinstance(script, str) else script
        popen = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | popen
        argv = [*RUN, *options, "--", *command]
        started.append(subprocess.Popen(argv, cwd=tmp_path, env=environment, start_new_session=True, **popen))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def stored(path):
    with zipfile.ZipFile(path) as bundle:
        return json.loads(bundle.read("command.json")), bundle.read("text/command-output.log").decode()


def test_a_success_passes_every_byte_through_and_writes_nothing(start, tmp_path):
    data = bytes(range(256)) * 20_000
    process = start(["sh", "-c", "cat; printf 'no newline' >&2"])
    assert process.communicate(data) == (data, b"no newline")
    assert process.returncode == 0
    assert not list(tmp_path.iterdir())


def test_the_command_gets_the_environment_unchanged(start):
    names = {line.split(b"=")[0] for line in start(["env"]).communicate()[0].splitlines()}
    assert names == {b"PATH", b"PYTHONPATH"}


def test_a_terminal_stays_a_terminal_of_the_same_size(start):
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "rows", "33", "cols", "77"], stdin=terminal, check=True)
    script = "import os; print(*map(os.isatty, range(3)), *os.get_terminal_size(1), '\\x1b[31m')"
    process = start(script, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 1000):
            shown += chunk
    os.close(screen)
    assert (shown, process.wait()) == (b"True True True 77 33 \x1b[31m\r\n", 0)


def test_an_exception_gives_a_masked_bundle_a_verdict_and_a_step_summary(start, tmp_path):
    (tmp_path / "train.py").write_text(f"print('using {TOKEN}')\nrow = {{}}\nrow['user_id']\n")
    process = start([sys.executable, "train.py"], env={"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")})
    out, err = process.communicate()
    assert (process.returncode, out.decode()) == (1, f"using {TOKEN}\n")
    (path,) = tmp_path.glob("raydoctor-*.zip")
    record, output = stored(path)
    assert (record["exit_code"], record["argv"][1:]) == (1, ["train.py"])
    assert "KeyError: 'user_id'" in output
    summary, said = (tmp_path / "summary.md").read_text(), err.decode().partition("raydoctor: ")[2]
    assert "KeyError: 'user_id'" in summary
    assert "KeyError: 'user_id'" in said
    assert TOKEN not in output + summary + said
    with zipfile.ZipFile(path) as bundle:
        (packages,) = [bundle.read(name) for name in bundle.namelist() if name.endswith("/packages.txt")]
    assert f"pytest=={pytest.__version__}".encode() in packages


def test_the_verdict_quotes_the_command_as_a_shell_would_take_it(start):
    assert b"Command sh -c 'true; exit 3' failed" in start(["sh", "-c", "true; exit 3"]).communicate()[1]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(start, send):
    process = start(ECHO_SIGNALS)
    assert process.stdout.readline() == b"ready\n"
    send(process.pid, signal.SIGINT)
    assert process.stdout.readline() == b"SIGINT\n"
    # Until raydoctor has dealt with one signal, it cannot tell where the next was sent.
    supervisor = psutil.Process(process.pid)
    wait_until(lambda: [c.status() for c in supervisor.children()].count("sleeping") == 2, "a new witness")
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == b"SIGUSR1\n"
    assert process.communicate() == (b"", b"")


def test_taking_signals_never_waits_for_one_more():
    script = """
import signal
from raydoctor.run.signals import Inbox
inbox = Inbox()
for _ in range(100_000):
    signal.raise_signal(signal.SIGUSR1)
    signal.raise_signal(signal.SIGCHLD)
    assert inbox.take(600) == [signal.SIGUSR1, signal.SIGCHLD]
    assert inbox.take(0) == []
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, timeout=120, check=True)


def test_ctrl_c_reaches_a_command_that_starts_its_own_process_group(start):
    process = start(["timeout", "600", "sh", "-c", "echo; exec sleep 600"])
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) in (-signal.SIGINT, 128 + signal.SIGINT)


def test_killing_raydoctor_kills_the_command(start):
    process = start("print(flush=True); import time; time.sleep(600)")
    process.stdout.readline()
    process.kill()
    # The command's own stream is the one that raydoctor does not relay.
    wait_until(lambda: _is_closed(process.stdin), "the command to end")


def _is_closed(pipe):
    try:
        os.write(pipe.fileno(), b"\n")
    except BrokenPipeError:
        return True
    return False


def test_a_script_without_an_interpreter_line_runs_as_in_a_shell(start, tmp_path):
    (tmp_path / "job").write_text('echo "$1"\n')
    (tmp_path / "job").chmod(0o755)
    assert start(["./job", "a b"]).communicate() == (b"a b\n", b"")


def test_binary_arguments_and_output_do_not_hide_the_exception(start):
    script = "import os; os.write(2, b'\\xff\\xfe\\n'); 1 / 0"
    said = start([sys.executable, "-c", script, b"\xff"]).communicate()[1]
    assert b"ZeroDivisionError" in said.partition(b"raydoctor: Command")[2]


def test_no_user_logs_keeps_the_crash_trace_of_a_program_under_a_shell(start, tmp_path):
    crash = f"echo private row; {sys.executable} -X faulthandler -c 'import os; os.abort()'; exit $?"
    start(["sh", "-c", crash], "--no-user-logs", "-o", "b.zip").communicate()
    output = stored(tmp_path / "b.zip")[1]
    assert ("Fatal Python error: Aborted" in output, "private row" in output) == (True, False)


@pytest.mark.parametrize(
    "command", [["seq", "100000"], ["sh", "-c", "echo short"], ["sh", "-c", "seq 9; true"]]
)
def test_a_command_meets_a_full_device_as_it_does_alone(start, command):
    with open("/dev/full", "w") as full:
        alone = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env={"PATH": os.environ["PATH"]})
        process = start(command, stdout=full)
    assert process.communicate()[1].startswith(alone.stderr)
    assert process.returncode == alone.returncode


def test_a_command_gets_its_files_own_write_error_and_the_bundle_gets_its_output(start, tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (30, 30))
print("step 1", flush=True)
print("x" * 100, flush=True)
"""
    (tmp_path / "train.log").write_text("an earlier run\n")
    with (tmp_path / "train.log").open("a") as log:
        process = start(script, "-o", "b.zip", stdout=log)
    process.communicate()
    record, output = stored(tmp_path / "b.zip")
    assert record["exit_code"] == process.returncode != 0
    assert ("step 1" in output, "File too large" in output, "earlier" in output) == (True, True, False)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_that_can_be_caught_reaches_the_command(start, send):
    names = re.findall(r"\w+", "XCPU XFSZ RTMIN RTMAX PWR PROF ABRT SEGV PIPE URG TSTP TTOU CONT")
    numbers = [int(getattr(signal, f"SIG{name}")) for name in names if hasattr(signal, f"SIG{name}")]
    script = f"""
import os, signal, sys
for number in {numbers}:
    signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
os.write(1, b"0\\n")
sys.stdin.read()
"""
    process = start(script)
    assert process.stdout.readline() == b"0\n"
    for number in numbers:
        _wait_until_ready(process.pid)
        send(process.pid, number)
        assert int(process.stdout.readline()) == number
    assert (*process.communicate(), process.returncode) == (b"", b"", 0)


def _wait_until_ready(pid):
    """Wait until raydoctor waits for signals with none blocked, beside the command and a live witness."""

    def is_ready():
        with suppress(psutil.Error):
            is_waiting = "SigBlk:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text()
            return is_waiting and [c.status() for c in psutil.Process(pid).children()] == ["sleeping"] * 2

    wait_until(is_ready, "raydoctor to wait")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_raydoctor_stops_and_continues_with_the_command(tmp_path, send):
    # A group in this session is not orphaned, so SIGTSTP can stop it.
    argv, pipe = [*RUN, "--", "sh", "-c", "echo; read line"], subprocess.PIPE
    with subprocess.Popen(argv, cwd=tmp_path, stdin=pipe, stdout=pipe, preexec_fn=os.setpgrp) as process:
        process.stdout.readline()
        _wait_until_ready(process.pid)
        send(process.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert "stopped" in [child.status() for child in psutil.Process(process.pid).children()]
        send(process.pid, signal.SIGCONT)
        process.communicate(b"\n")
    assert process.returncode == 0


def test_ranks_and_reruns_that_name_one_bundle_each_keep_their_own(start, tmp_path):
    start(["sh", "-c", "exit 2"], "-o", "job.zip").communicate()
    for process in [start(["sh", "-c", f"exit {code}"], "-o", "job.zip") for code in (3, 4, 5, 6)]:
        process.communicate()
    assert sorted(stored(path)[0]["exit_code"] for path in tmp_path.iterdir()) == [2, 3, 4, 5, 6]
    assert stored(tmp_path / "job.zip")[0]["exit_code"] != 2


def test_a_stalls_bundle_is_kept_beside_the_failures(start, tmp_path):
    with (tmp_path / "log").open("w") as log:
        process = start(["sh", "-c", "read line; exit 3"], "--stall=0.1", "-o", "b.zip", stderr=log)
    wait_until(lambda: "shows the evidence" in (tmp_path / "log").read_text(), "the stall's bundle")
    process.communicate()
    assert stored(tmp_path / "b.stall.zip")[0]["exit_code"] is None
    record, output = stored(tmp_path / "b.zip")
    assert (record["exit_code"], output) == (3, "")


@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_log_is_refused_as_the_bundle_before_the_command_starts(start, tmp_path, is_redirected):
    (log := tmp_path / "train.log").write_text(before := "" if is_redirected else "step 1\n")
    with log.open("a") as file:
        process = start(["echo", "started"], "-o", "train.log", stdout=file if is_redirected else None)
    assert b"train.log" in process.communicate()[1]
    assert (process.returncode, log.read_text()) == (2, before)


def test_a_file_that_the_command_writes_is_not_replaced(start, tmp_path):
    start(["sh", "-c", "echo model >out.zip; exit 1"], "-o", "out.zip").communicate()
    assert ((tmp_path / "out.zip").read_text(), stored(tmp_path / "out-2.zip")[1]) == ("model\n", "")


@pytest.mark.parametrize(
    ("command", "status"), [(["yes"], -signal.SIGPIPE), (["sh", "-c", "yes; exit"], 141)]
)
def test_a_closed_pipe_ends_the_command_quietly(start, tmp_path, command, status):
    process = start(command)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", status)
    assert not list(tmp_path.iterdir())


def test_a_background_process_outlives_raydoctor_and_keeps_its_output(start):
    process = start(["sh", "-c", "exec 3<&0; (read line <&3; echo $line) &"])
    assert process.wait() == 0
    assert process.communicate(b"late\n") == (b"late\n", b"")


def test_a_command_that_ignores_sigterm_is_saved_while_it_runs(start, tmp_path):
    process = start(["sh", "-c", "trap '' TERM; echo step 7; read line; exit 3"], "-o", "b.zip")
    process.stdout.readline()
    process.terminate()
    wait_until(lambda: zipfile.is_zipfile(tmp_path / "b.zip"), "the bundle")
    record, output = stored(tmp_path / "b.zip")
    assert (record["terminated"], record["ended"], output) == (True, None, "step 7\n")
    process.communicate()
    assert process.returncode == 3
    assert [path.name for path in tmp_path.iterdir()] == ["b.zip"]


def test_sigkill_soon_after_sigterm_still_leaves_a_bundle(start, tmp_path):
    process = start(ECHO_SIGNALS.replace("SIGINT", "SIGTERM"), "-o", "b.zip")
    process.stdout.readline()
    # raydoctor has dealt with the first signal by the time it passes on the second.
    for number in signal.SIGTERM, signal.SIGUSR1:
        process.send_signal(number)
        process.stdout.readline()
    os.killpg(process.pid, signal.SIGKILL)
    assert b"shows the evidence" in process.communicate()[1]
    record, output = stored(tmp_path / "b.zip")
    assert (record["terminated"], output.splitlines()[0]) == (True, "ready")


@pytest.mark.parametrize(("reason", "outcome"), [("", "stopped"), ("DUE TO TIME LIMIT ", "failed")])
def test_slurms_reason_for_sigterm_is_read_from_the_jobs_output_file(start, tmp_path, reason, outcome):
    message = f"*** JOB 7 ON node1 CANCELLED AT 2026-03-01T14:00:00 {reason}***"
    with (tmp_path / "slurm-7.out").open("a") as file:
        # Slurm's own programs must not be found.
        job = {"SLURM_JOB_ID": "7", "PATH": str(tmp_path)}
        process = start(
            "print(flush=True); import time; time.sleep(600)", "-o", "b.zip", stderr=file, env=job
        )
        process.stdout.readline()
        file.write(f"slurmstepd: error: {message}\n")
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait() == -signal.SIGTERM
    (run,) = raydoctor.analyze(tmp_path / "b.zip").runs
    assert (run.outcome, run.evidence[0].text) == (outcome, f"slurmstepd: error: {message}")


def test_a_fault_in_raydoctor_leaves_the_exit_status_alone(start, tmp_path):
    # The command breaks a library that raydoctor needs only to write the bundle.
    script = "open('hyperscan.py', 'w').write('import os; os.abort()'); raise SystemExit(7)"
    process = start(script, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert b"could not write a bundle" in process.communicate()[1]
    assert process.returncode == 7


def test_commands_that_fail_together_keep_their_own_bundles_in_one_folder(start, tmp_path):
    for process in [start(["sh", "-c", f"exit {code}"], "-o", "bundles/") for code in (3, 4)]:
        process.communicate()
    assert sorted(stored(path)[0]["exit_code"] for path in tmp_path.glob("bundles/*")) == [3, 4]


@pytest.mark.parametrize("output", ["missing/b.zip", "/proc/b.zip", "/proc/bundles/"])
def test_a_bundle_that_cannot_be_written_goes_to_a_temporary_folder(start, tmp_path, output):
    process = start(["false"], "-o", output, env={"TMPDIR": str(tmp_path)})
    said = process.communicate()[1].decode()
    (path,) = tmp_path.glob("raydoctor-*/*.zip")
    assert (process.returncode, str(path) in said) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(["nosuchcommand"], 127, b"cannot run nosuchcommand"), (["/"], 126, b"Permission denied")],
)
def test_a_command_that_cannot_start_exits_as_in_a_shell(start, arguments, status, message):
    process = start(arguments)
    assert message in process.communicate()[1]
    assert process.returncode == status


@pytest.mark.parametrize("option", ["--max-size=lots", "--max-size=1kB", "--redact=(", "--output=-"])
def test_a_wrong_option_is_refused_before_the_command_starts(start, option):
    process = start(["echo", "started"], option)
    assert (process.communicate()[0], process.returncode) == (b"", 2)


def test_a_long_transcript_keeps_its_start_its_end_and_its_line_numbers():
    transcript, count = Transcript(), 400_000
    for first in range(0, count, 1000):
        transcript.add(1, b"".join(b"step %d of many\n" % step for step in range(first, first + 1000)))
    content = transcript.content()
    assert len(content) < 4_000_000
    assert content.startswith(b"step 0 of many\n")
    assert content.endswith(b"step 399999 of many\n")
    assert cuts.lines_spanned(content) == count


def test_the_two_streams_never_mix_within_a_line():
    transcript = Transcript()
    for stream, data in ((1, b"password: hun"), (2, b"warning\n"), (1, b"ter2\n"), (2, b"last")):
        transcript.add(stream, data)
    assert transcript.content() == b"warning\npassword: hunter2\nlast\n"
