"""`raydoctor run` and the Python functions, around real drivers. One cluster is running throughout."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import zipfile

import pytest

import raydoctor
from tests.support.analysis import ROOT
from tests.support.hosts import OBJECT_STORE_BYTES, Host, children, wait_until

WITH_RAYDOCTOR = {"PYTHONPATH": str(ROOT)}
CONNECT = "import ray, time\nray.init(address='auto')\n"
NORMALIZE = """
@ray.remote
def normalize(row):
    return row["user_id"]
"""


@pytest.fixture(scope="module")
def host():
    with Host() as host:
        host.start_ray()
        yield host


def script(host, name, *parts):
    (host.folder / name).write_text("".join(map(textwrap.dedent, parts)))
    return host.python, "-u", name


def start(host, name, *arguments):
    """Start `raydoctor run`, and return its process and its pid once the driver has printed READY."""
    log = host.folder / f"{name}.out"
    command = (sys.executable, "-m", "raydoctor", "run", "-o", f"{name}.zip", *arguments)
    with log.open("w") as file:
        process = host.spawn(*command, env=WITH_RAYDOCTOR, stdout=file, stderr=subprocess.STDOUT)
    wait_until(lambda: "READY" in log.read_text() or process.poll() is not None, "the driver")
    assert process.poll() is None, log.read_text()
    (pid,) = children(process.pid)
    return process, pid


def members(path):
    with zipfile.ZipFile(path) as bundle:
        return {name: bundle.read(name).decode(errors="replace") for name in bundle.namelist()}


def run_of(report, name):
    (run,) = [run for run in report.runs if name in run.name]
    return run


def test_a_success_adds_nothing(host):
    command = script(host, "good.py", CONNECT, NORMALIZE, "print(ray.get(normalize.remote({'user_id': 7})))")
    result = host.raydoctor("run", "-o", "good.zip", "--", *command)
    assert result.stdout == "7\n"
    assert "raydoctor" not in result.stderr
    assert not (host.folder / "good.zip").exists()


def test_an_exception_takes_the_scripts_own_dead_sessions_and_not_the_running_one(host):
    own_cluster = f"""
        import ray
        for turn in ("first", "second"):
            ray.shutdown()
            context = ray.init(
                address="local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1",
                object_store_memory={OBJECT_STORE_BYTES}, _temp_dir="/tmp/ray/elsewhere", log_to_driver=False,
            )
            ray.get(ray.remote(lambda: print("in the", turn, "session", flush=True)).remote())
        print(context.address_info["session_dir"])
    """
    command = script(host, "etl.py", own_cluster, NORMALIZE, "ray.get(normalize.remote({}))")
    # `ray.init()` saves a new token in HOME. The other cluster's drivers must not find it.
    home = {"HOME": str(shutil.copytree(host.env["HOME"], host.folder / "other-home"))}
    result = host.raydoctor("run", "-o", "etl.zip", "--", *command, check=False, env=home)
    assert result.returncode == 1
    report = raydoctor.analyze(host.folder / "etl.zip")
    assert (report.cluster.session, report.cluster.live) == (os.path.basename(result.stdout.strip()), False)
    assert "KeyError: 'user_id' in normalize" in report.verdict
    assert f"raydoctor: {report.verdict}" in result.stderr
    assert [run.outcome for run in report.runs] == ["failed"]
    files = members(host.folder / "etl.zip")
    for area, turn in (("previous-logs", "first"), ("logs", "second")):
        assert any(f"in the {turn} session" in files[name] for name in files if f"/{area}/" in name)


def test_a_segfault_is_passed_on_and_explained(host):
    command = script(host, "native.py", CONNECT, "import ctypes\nctypes.string_at(0)")
    result = host.raydoctor("run", "-o", "native.zip", "--", *command, check=False)
    assert result.returncode == -signal.SIGSEGV
    report = raydoctor.analyze(host.folder / "native.zip")
    assert (report.cluster.live, run_of(report, "native.py").outcome) == (True, "failed")
    assert "SIGSEGV" in report.verdict


def test_a_jobs_entrypoint_leaves_a_bundle_and_its_verdict_in_the_jobs_log(host):
    (host.folder / "bundles").mkdir()
    script(host, "nightly.py", CONNECT, NORMALIZE, "ray.get(normalize.remote({}))")
    run = f"PYTHONPATH={ROOT} {sys.executable} -m raydoctor run -o bundles -- {host.python} nightly.py"
    submit = ("job", "submit", "--address=http://127.0.0.1:8265", "--submission-id=nightly")
    log = host.ray(*submit, "--", "sh", "-c", f"cd {host.folder} && {run}", check=False).stdout
    (path,) = host.folder.glob("bundles/raydoctor-*.zip")
    report = raydoctor.analyze(path)
    assert "raydoctor: Job nightly failed" in log
    assert "KeyError: 'user_id' in normalize" in report.verdict
    # The other jobs of this cluster are not this command's trouble.
    assert "SIGSEGV" not in report.verdict
    assert run_of(report, "nightly").outcome == "failed"


def test_a_submission_is_followed_to_its_cluster_and_no_other_jobs_output_is_taken(host):
    neighbour = """
        @ray.remote
        def task():
            print("PRIVATE print")
            raise ValueError("PRIVATE exception")
        @ray.remote(num_cpus=0.1)
        class Holder:
            def __init__(self, fails):
                print("PRIVATE print")
                assert not fails, "PRIVATE constructor"
            def PRIVATE_frame(self):
                time.sleep(600)
            def hold(self):
                self.PRIVATE_frame()
        holder = Holder.remote(False)
        holder.hold.remote()
        ray.wait([task.remote(), Holder.remote(True).hold.remote()], num_returns=2)
        print("READY")
        time.sleep(600)
    """
    _, pid = start(host, "other", *script(host, "other.py", CONNECT, neighbour))
    script(host, "mine.py", CONNECT, NORMALIZE, "ray.get(normalize.remote({}))")
    ray = os.path.join(os.path.dirname(host.python), "ray")
    submit = (
        f"{ray} job submit --address http://127.0.0.1:8265 -- {host.python} {host.folder}/mine.py; exit $?"
    )
    host.raydoctor("run", "-o", "mine.zip", "--", "sh", "-c", submit, check=False)
    report, files = raydoctor.analyze(host.folder / "mine.zip"), members(host.folder / "mine.zip")
    (run,) = report.runs
    host.raydoctor("collect", "--job", run.name, "--sample=0.2", "-o", "narrowed.zip")
    named = ("--address=http://127.0.0.1:8265", "-o", "named.zip")
    host.raydoctor("run", *named, "--", host.python, "mine.py", check=False)
    os.kill(pid, signal.SIGINT)

    assert run.name.startswith("raysubmit_")
    assert "KeyError: 'user_id' in normalize" in report.verdict
    for bundle in (files, members(host.folder / "narrowed.zip"), members(host.folder / "named.zip")):
        assert not [name for name, text in bundle.items() if "PRIVATE" in text]
        actors = json.loads(bundle["cluster/actors.json"])
        assert [a["required_resources"] for a in actors if a["class_name"] == "Holder"] == [{"CPU": 0.1}]


def test_ctrl_c_writes_nothing(host):
    process, pid = start(
        host, "stopped", *script(host, "stopped.py", CONNECT, "print('READY');time.sleep(600)")
    )
    os.kill(pid, signal.SIGINT)
    assert process.wait(60) != 0
    assert "KeyboardInterrupt" in (host.folder / "stopped.out").read_text()
    assert not (host.folder / "stopped.zip").exists()


def test_a_stall_gives_stacks_and_sigterm_then_gives_a_second_bundle(host):
    # Dots keep a slow start from counting as the stall.
    starting = """
        import subprocess
        dots = subprocess.Popen("while sleep 0.2; do printf .; done", shell=True)
    """
    stuck = """
        @ray.remote
        class Loader:
            def wait_for_lock(self, seconds):
                time.sleep(seconds)
        loader = Loader.remote()
        ray.get(loader.wait_for_lock.remote(0))
        waiting = loader.wait_for_lock.remote(600)
        dots.kill()
        print("READY")
        ray.get(waiting)
    """
    process, pid = start(host, "stuck", "--stall=3", *script(host, "stuck.py", starting, CONNECT, stuck))
    wait_until(lambda: "shows the evidence" in (host.folder / "stuck.out").read_text(), "the stall's bundle")
    assert process.poll() is None
    os.kill(pid, signal.SIGTERM)
    assert process.wait(60) != 0

    stall = members(host.folder / "stuck.stall.zip")
    assert any("wait_for_lock" in text for name, text in stall.items() if "/stacks/" in name)
    assert run_of(raydoctor.analyze(host.folder / "stuck.stall.zip"), "stuck.py").outcome == "running"
    report = raydoctor.analyze(host.folder / "stuck.zip")
    assert "SIGTERM" in report.verdict
    assert json.loads(members(host.folder / "stuck.zip")["command.json"])["job_ids"]


def test_a_driver_collects_its_own_cluster_and_goes_on(host):
    driver = """
        import raydoctor
        report = raydoctor.analyze(raydoctor.collect_bundle("driver.zip", sample=0.2))
        print(report.cluster.nodes_alive, ray.get(normalize.remote({"user_id": 7})))
    """
    result = host.run(*script(host, "driver.py", CONNECT, NORMALIZE, driver), env=WITH_RAYDOCTOR)
    assert result.stdout == "1 7\n"


def test_an_executed_notebook_shows_the_report_of_its_failed_cell(host):
    cells = [
        f"import raydoctor\n{CONNECT}{NORMALIZE}",
        "with raydoctor.collect_on_failure(sample=0.2) as failure:\n    ray.get(normalize.remote({}))",
        "raydoctor.analyze(failure.path)",
    ]
    execute = f"""
        import nbclient, nbformat
        book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in {cells!r}])
        nbformat.write(nbclient.execute(book, allow_errors=True, startup_timeout=120), "book.ipynb")
    """
    host.run(*script(host, "execute.py", execute), env=WITH_RAYDOCTOR)
    _, failed, shown = json.loads((host.folder / "book.ipynb").read_text())["cells"]
    assert [output["ename"] for output in failed["outputs"]] == ["RayTaskError(KeyError)"]
    assert "KeyError: &#x27;user_id&#x27; in normalize" in "".join(shown["outputs"][0]["data"]["text/html"])
