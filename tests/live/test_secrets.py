"""Credentials are planted in each place where Ray keeps them, and sought in all that raydoctor puts out."""

import base64
import json
import re
import zipfile
from types import SimpleNamespace

import pytest

from raydoctor.demo.autoscaling import autoscaling_config, autoscaling_environment
from tests.support.credentials import KEY_LINES, PRIVATE_KEY, SHAPED, generated, hexadecimal, traces_of
from tests.support.hosts import Host
from tests.support.samples import SAMPLES, filled

PLACES = (
    *("redis", "system_config", "provider", "setup_command", "docker", "node_variable", "actor_variable"),
    *("job_variable", "entrypoint", "metadata", "pip_index", "url_password", "url_signature", "serve"),
)
PLANTED = {place: generated(place) for place in PLACES} | {"token": hexadecimal("token", 64)}
SECRETS = PLANTED | SHAPED | {f"key line {number}": line for number, line in enumerate(KEY_LINES)}
# Each use has its own values, so that finding one does not reveal another.
FORMS = {
    use: [filled(template, f"{use} {name}") for name, template in SAMPLES["secret"].items()]
    for use in ("print 0", "print 1", "task", "constructor", "job")
}
SECRETS |= {
    f"{use}: {name} {number}": value
    for use, forms in FORMS.items()
    for name, (_, values) in zip(SAMPLES["secret"], forms, strict=True)
    for number, value in enumerate(values)
}
DATA = "patient 4711 has a cough"

# Nothing listens on port 1 of the test's own host, so downloads fail at once.
DRIVER = """
import importlib.util, json, os, sys, time
import ray
from ray.job_submission import JobSubmissionClient

planted, printed, forms, data = json.load(open("planted.json"))
jobs = JobSubmissionClient("http://127.0.0.1:8265")
index = f"https://me:{planted['pip_index']}@127.0.0.1:1/simple"
package = f"https://me:{planted['url_password']}@127.0.0.1:1/a.zip?X-Amz-Signature={planted['url_signature']}&b.zip"
submitted = [
    jobs.submit_job(
        entrypoint=f"echo $GREETING --db-password={planted['entrypoint']}",
        runtime_env={"env_vars": {"GREETING": planted["job_variable"]}},
        metadata={"api_key": planted["metadata"]},
    ),
    jobs.submit_job(
        entrypoint="true", runtime_env={"working_dir": package, "pip": [f"--index-url={index}", "nothing"]}
    ),
    jobs.submit_job(entrypoint=f"{sys.executable} {os.path.abspath('job.py')}"),
]
ray.init()


@ray.remote(runtime_env={"env_vars": {"COLOUR": planted["actor_variable"], "NCCL_DEBUG": "WARN"}})
class Chatty:
    def talk(self):
        print(printed, os.environ["COLOUR"], os.environ["MOTTO"], os.environ["RAY_AUTH_TOKEN"], flush=True)
        print("max_tokens=128 tokenizer=gpt2", flush=True)

    def crash(self):
        print("RuntimeError: cannot use", os.environ["COLOUR"], file=sys.stderr, flush=True)
        os.abort()


@ray.remote(num_cpus=0)
class Judge:
    def __init__(self, error=None):
        if error:
            raise ValueError(error)

    def show(self, texts):
        for line in "".join(texts).splitlines():
            print(line, flush=True)
            time.sleep(0.001)

    def fail(self, text):
        raise ValueError(f"{data}\\n{text}")


judges = [Judge.remote(), Judge.remote()]
ray.get([judge.show.remote(forms[f"print {number}"]) for number, judge in enumerate(judges)])
failures = [judges[0].fail.remote(text) for text in forms["task"]]
failures.append(Judge.remote("\\n".join([data, *forms["constructor"]])).show.remote([]))
ray.wait(failures, num_returns=len(failures))

living, dying = Chatty.remote(), Chatty.remote()
ray.get(living.talk.remote())
ray.wait([dying.crash.remote()])
if importlib.util.find_spec("fastapi"):
    from ray import serve

    options = {"num_cpus": 0, "runtime_env": {"env_vars": {"FLAVOUR": planted["serve"]}}}
    serve.start(proxy_location="Disabled")
    serve.run(serve.deployment(name="model", ray_actor_options=options)(lambda request: 1).bind())
while not all(jobs.get_job_status(job).is_terminal() for job in submitted):
    time.sleep(0.2)
print("READY")
"""
# Its output reaches the job's log with Ray's prefixes, and its status quotes the last lines.
JOB = """
import json, pathlib, time
import ray

_, _, forms, data = json.loads(pathlib.Path(__file__).with_name("planted.json").read_text())


@ray.remote(num_cpus=0)
class Printer:
    def show(self):
        print("".join(forms["job"]) + "shown", flush=True)


printer = Printer.remote()
ray.get(printer.show.remote())
# Output is relayed a few times a second.
time.sleep(1)
ray.shutdown()
raise KeyError(data)
"""


def start_cluster(host):
    config = autoscaling_config("127.0.0.1:6379", 60, 2)
    config["provider"]["aws_credentials"] = {"aws_secret_access_key": PLANTED["provider"]}
    config["setup_commands"] = [f"export LICENCE={PLANTED['setup_command']}"]
    config["docker"] = {"run_options": [f"-e PHRASE={PLANTED['docker']}"]}
    (host.folder / "cluster.yaml").write_text(json.dumps(config))
    spilling = {"type": "filesystem", "params": {"directory_path": "/tmp/ray/spill"}}
    spilling["mirror"] = f"s3://me:{PLANTED['system_config']}@bucket"
    host.start_ray(
        "--autoscaling-config=cluster.yaml",
        f"--redis-password={PLANTED['redis']}",
        "--system-config=" + json.dumps({"object_spilling_config": json.dumps(spilling)}),
        env={**autoscaling_environment(1), "MOTTO": PLANTED["node_variable"]},
    )
    printed = "\n".join([*SHAPED.values(), PRIVATE_KEY])
    texts = {use: [text for text, _ in forms] for use, forms in FORMS.items()}
    (host.folder / "planted.json").write_text(json.dumps([PLANTED, printed, texts, DATA]))
    (host.folder / "job.py").write_text(JOB)
    host.drive(DRIVER)


def unpacked(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {
            name: name + "\n" + archive.read(name).decode(errors="replace") for name in archive.namelist()
        }


def with_base64_decoded(text):
    encoded = re.findall(r"(?:eyJ|gAWV|gASV)[A-Za-z0-9+/]{16,}", text)
    return "\n".join([text, *(base64.b64decode(e[: len(e) // 4 * 4]).decode("latin-1") for e in encoded)])


@pytest.fixture(scope="module")
def run():
    with Host(env={"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": PLANTED["token"]}) as host:
        start_cluster(host)
        logs = "/tmp/ray/session_latest/logs"
        live, folder = host.folder / "live.zip", host.folder / "folder.zip"
        private = host.folder / "private.zip"
        commands = [
            ("collect", "-o", live, "--sample", "0.2"),
            ("collect", "-o", private, "--sample", "0.2", "--no-user-logs"),
            ("redact", logs, "-o", folder),
            ("analyze", logs, "--format", "html"),
            ("issue", logs),
            ("inspect", live, "--all"),
        ]
        results = {" ".join(map(str, command)): host.raydoctor(*command) for command in commands}
        raw = host.run("sh", "-c", f"ps -eww -o args; grep -rah '' {logs}/").stdout
        yield SimpleNamespace(
            raw=with_base64_decoded(raw),
            live=unpacked(live),
            private=unpacked(private),
            folder=unpacked(folder),
            printed={name: result.stdout + result.stderr for name, result in results.items()},
        )


def test_ray_itself_gives_them_away(run):
    # Metadata is kept by the GCS alone, and Serve may not be installed.
    missing = {name for name, secret in SECRETS.items() if secret not in run.raw}
    # So are the errors of tasks.
    assert {name for name in missing if not name.startswith("task:")} <= {"metadata", "serve"}


@pytest.mark.parametrize("output", ["live", "private", "folder", "printed"])
def test_no_credential_is_in_any_output(run, output):
    # Only a running process shows that the value which a worker printed came from its environment.
    unknowable = {"node_variable"} if output == "folder" else set()
    texts = {place: with_base64_decoded(text) for place, text in getattr(run, output).items()}
    sought = SECRETS.keys() - unknowable
    pieces = {piece: name for name in sought for piece in traces_of(SECRETS[name], SECRETS[name])}
    found = {
        (pieces[word[start : start + 10]], place)
        for place, text in texts.items()
        for word in set(re.findall(r"[\w+/=~.-]{10,}", text))
        for start in range(len(word) - 9)
        if word[start : start + 10] in pieces
    }
    assert sorted(found) == []


def test_the_places_are_still_there(run):
    jobs = run.live["cluster/jobs.json"]
    # Old versions of Ray leave a job's metadata out of this table.
    assert '"api_key":"[masked]"' in jobs or '"metadata"' not in jobs
    assert "--db-password=[masked]" in jobs
    assert re.search(r"COLOUR\W+\[masked\]", run.live["cluster/actors.json"])
    assert re.search(r"NCCL_DEBUG\W+WARN", run.live["cluster/actors.json"])
    assert "--redis_password=[masked]" in run.live["hosts/head/processes.json"]
    assert any("max_tokens=128 tokenizer=gpt2" in text for text in run.live.values())
    assert "native-crash" in run.live["report.md"]
    assert "private key" in list(run.printed.values())[-1]


def test_no_user_logs_keeps_types_and_places_without_messages(run):
    assert DATA in run.live["cluster/tasks.json"]
    assert [name for name, text in run.private.items() if DATA in with_base64_decoded(text)] == []
    assert re.search(r"in fail\\nValueError: \[left out", run.private["cluster/tasks.json"])
    assert "KeyError: [left out" in run.private["cluster/jobs.json"]
