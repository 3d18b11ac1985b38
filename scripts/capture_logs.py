"""Stage failures on real Ray and save what a user would see in fixtures/logs/<rule>/.

    python -m scripts.capture_logs [GROUP...]

RAYDOCTOR_TEST_RAY_PYTHON names the interpreter that runs Ray. The version mismatch needs a second one
with another Ray, named by RAYDOCTOR_TEST_OTHER_RAY_PYTHON. `auth` needs Ray 2.61, and `tasks` works on 2.9.
"""

import os
import re
import subprocess
import sys
import textwrap

from tests.support.analysis import FIXTURES
from tests.support.hosts import OBJECT_STORE_BYTES, RAY_PYTHON, Host

MAX_LINES = 70
MACHINE_PATHS = (
    (r"/[^\s\"']*/(?=lib/python3|bin/python)", "/opt/venv/"),
    (r"/[^\s\"']*/(?=lib/libpython)", "/usr/"),
    (r"/tmp/rd-\w+", "/home/ray"),
)
MULTI_NODE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
SERVE_WARNING_TIMES = ("RAY_SERVE_SLOW_STARTUP_WARNING_S", "RAY_SERVE_SLOW_STARTUP_WARNING_PERIOD_S")
INIT = 'import os, time, ray\nray.init(address="auto")\n'
# Prints the traceback and goes on, so that one driver serves several failures.
ATTEMPT = """
import contextlib, sys, traceback
@contextlib.contextmanager
def attempt(name):
    print("=====", name, file=sys.stderr, flush=True)
    try:
        yield
    except BaseException:
        traceback.print_exc()
"""

TASKS = """
@ray.remote
def identity(value=None):
    return value

with attempt("serialization-failed/argument"):
    import threading
    identity.remote(threading.Lock())
with attempt("serialization-failed/closure"):
    lock = threading.Lock()
    ray.remote(lambda: lock).remote()
with attempt("serialization-failed/exception"):
    class Refused(Exception):
        def __init__(self, *, code):
            super().__init__(f"refused with {code}")
    @ray.remote
    def refuse():
        raise Refused(code=7)
    ray.get(refuse.remote())
with attempt("import-failed/actor"):
    os.mkdir("lib")
    open("lib/feature_store.py", "w").write("def load(): ...")
    sys.path.append("lib")
    import feature_store
    @ray.remote
    class Trainer:
        def fit(self):
            return feature_store.load()
    trainer = Trainer.remote()
    ray.get(trainer.fit.remote())
with attempt("import-failed/task"):
    @ray.remote
    def featurize():
        import sklearn_extras.linear
    ray.get(featurize.remote())
with attempt("message-too-large/function"):
    table = bytes(110_000_000)
    ray.remote(lambda: table).remote()
with attempt("fd-exhaustion/task"):
    @ray.remote(max_calls=1)
    def leak():
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        return len([open("/dev/null") for _ in range(300)])
    ray.get(leak.remote())
with attempt("runtime-env-failed/conda"):
    ray.get(identity.options(runtime_env={"conda": "training"}).remote())
time.sleep(1)
with attempt("runtime-env-failed/pip"):
    ray.get(identity.options(runtime_env={"pip": ["--no-index", "torchh==2.1.0"]}).remote())
"""

JOBS = """
from ray.job_submission import JobSubmissionClient
client = JobSubmissionClient("http://127.0.0.1:8265")
with attempt("job-submit-failed/no-dashboard"):
    JobSubmissionClient("http://127.0.0.1:8266")
client.submit_job(entrypoint="true", submission_id="nightly", entrypoint_num_gpus=1)
with attempt("job-submit-failed/duplicate"):
    client.submit_job(entrypoint="true", submission_id="nightly")
with attempt("job-start-timeout/gpu"):
    while not client.get_job_status("nightly").is_terminal():
        time.sleep(0.2)
    print("Job 'nightly' failed\\nStatus message:", client.get_job_info("nightly").message, file=sys.stderr)
"""

NODES = """
@ray.remote(num_cpus=0)
class Holder:
    def where(self):
        return ray.get_runtime_context().get_node_id(), os.getppid()
    def wait(self):
        time.sleep(600)

with attempt("node-dead/killed"):
    holder = Holder.options(resources={"first": 1}).remote()
    os.kill(ray.get(holder.where.remote())[1], 9)
    ray.get(holder.wait.remote())
time.sleep(1)
with attempt("node-preempted/drained"):
    holder = Holder.options(resources={"second": 1}).remote()
    node, raylet = ray.get(holder.where.remote())
    deadline = int(time.time() * 1000) + 100
    ray._private.worker.global_worker.gcs_client.drain_node(node, 2, "spot instance reclaimed", deadline)
    time.sleep(0.5)
    os.kill(raylet, 9)
    ray.get(holder.wait.remote())
time.sleep(1)
"""

SERVE = """
import threading
from ray import serve
with attempt("serve-replica-unhealthy/constructor"):
    @serve.deployment(ray_actor_options={"num_cpus": 0})
    class Ranker:
        def __init__(self):
            open("/models/ranker.pt")
    serve.run(Ranker.bind(), name="search")
serve.delete("search")
time.sleep(1)
with attempt("serve-replica-stuck/no-gpu"):
    @serve.deployment(ray_actor_options={"num_gpus": 1})
    class Embedder: ...
    threading.Thread(target=serve.run, args=[Embedder.bind()], kwargs={"name": "embed"}, daemon=True).start()
    while "to be scheduled" not in str(serve.status()):
        time.sleep(0.5)
    time.sleep(1)
os._exit(0)
"""


def save(name, text):
    code = "from importlib.metadata import version; print(version('ray'))"
    version = subprocess.check_output([RAY_PYTHON, "-c", code], text=True).strip()
    for path, stand_in in MACHINE_PATHS:
        text = re.sub(path, stand_in, text)
    path = FIXTURES / "logs" / f"{name}-{version}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(text.splitlines(keepends=True)[-MAX_LINES:]))


def output(result):
    return result.stdout + result.stderr


def drive(host, script, python=RAY_PYTHON, env=None):
    (host.folder / "train.py").write_text(ATTEMPT + textwrap.dedent(script))
    result = host.run(python, "-u", "train.py", env=env, check=False, timeout=100)
    parts = re.split(r"^===== (\S+)\n", result.stderr, flags=re.MULTILINE)
    assert parts[1:], output(result)
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        save(name, text)


def start(host):
    def fail(name, *arguments):
        size = f"--object-store-memory={OBJECT_STORE_BYTES}"
        save(name, output(host.ray("start", size, "--node-ip-address=127.0.0.1", *arguments, check=False)))

    fail("socket-path-too-long/temp-dir", "--head", f"--temp-dir=/tmp/ray/{'experiment' * 6}")
    fail("port-conflict/worker-range", "--head", "--dashboard-port=10500")
    impatient = {"RAY_py_gcs_connect_timeout_s": "2", "RAY_gcs_rpc_server_connect_timeout_s": "1"}
    status = host.ray("status", "--address=127.0.0.1:6379", env=impatient, check=False)
    save("gcs-unreachable/status", output(status))


def tasks(host):
    host.start_ray("--include-dashboard=false")
    drive(host, INIT + TASKS)
    if other := os.environ.get("RAYDOCTOR_TEST_OTHER_RAY_PYTHON"):
        script = 'import ray\nwith attempt("version-mismatch/driver"): ray.init(address="127.0.0.1:6379")'
        drive(host, script, python=other)


def jobs(host):
    host.start_ray(env={"RAY_JOB_START_TIMEOUT_SECONDS": "2"})
    drive(host, INIT + JOBS)
    again = host.ray("start", "--head", "--node-ip-address=127.0.0.1", check=False)
    save("port-conflict/second-head", output(again))


def nodes(host):
    timing = {"initial_delay_ms": "0", "period_ms": "500", "failure_threshold": "4"}
    host.start_ray("--include-dashboard=false", env={f"RAY_health_check_{k}": v for k, v in timing.items()})
    for name in ("first", "second"):
        host.start_ray(f'--resources={{"{name}": 1}}', join="127.0.0.1:6379", cpus=0, env=MULTI_NODE)
    drive(host, INIT + NODES)


def serve(host):
    host.start_ray("--include-dashboard=false", env=dict.fromkeys(SERVE_WARNING_TIMES, "2"))
    drive(host, INIT + SERVE)


def auth(host):
    host.start_ray(env={"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "right"})
    wrong = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "wrong"}
    save("auth-failed/wrong-token", output(host.ray("status", env=wrong, check=False)))
    off = {"RAY_AUTH_MODE": "disabled"}
    listing = host.ray("job", "list", "--address=http://127.0.0.1:8265", env=off, check=False)
    save("auth-failed/no-token", output(listing))
    with Host(token=None) as other:
        head = other.ray("start", "--head", "--node-ip-address=127.0.0.1", check=False)
        save("auth-failed/head-without-token", output(head))
        other.start_ray(env=off)
        save("auth-failed/client-without-token", output(other.ray("status", check=False)))
        save("auth-failed/authentication-off", output(other.ray("status", env=wrong, check=False)))


GROUPS = {group.__name__: group for group in (start, tasks, jobs, nodes, serve, auth)}

if __name__ == "__main__":
    for name in sys.argv[1:] or GROUPS:
        with Host() as host:
            GROUPS[name](host)
