"""Programs to submit as Ray jobs. Each ends in another way."""

import textwrap

_START = "import os, signal, sys, time\nimport ray\n"
_PROGRAMS = {
    "task": """
        @ray.remote
        def normalize(row):
            return row["user_id"]
        ray.get(normalize.remote({}))
    """,
    "constructor": """
        @ray.remote
        class Ranker:
            def __init__(self, size):
                self.size = size + "MB"
            def rank(self): ...
        ray.get(Ranker.remote(3).rank.remote())
    """,
    "data": """
        def parse(batch):
            return {"price": batch["price"]}
        ray.data.range(8, override_num_blocks=2).map_batches(parse).take_all()
    """,
    "train": """
        import ray.train
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
        def loop():
            if ray.train.get_context().get_world_rank() == 1:
                raise FloatingPointError("the loss is not finite")
            ray.train.report({"loss": 1})
        DataParallelTrainer(loop, scaling_config=ray.train.ScalingConfig(num_workers=2)).fit()
    """,
    "tune": """
        from ray import tune
        def objective(config):
            return {"score": [1][config["depth"]]}
        tune.Tuner(objective, param_space={"depth": tune.grid_search([1, 2])}).fit()
    """,
    "tune-partly": """
        from ray import tune
        def objective(config):
            return {"score": 1 / config["depth"]}
        tune.Tuner(objective, param_space={"depth": tune.grid_search([0, 1])}).fit()
    """,
    "serve": """
        from ray import serve
        @serve.deployment(max_constructor_retry_count=1)
        class Model:
            def __init__(self):
                open("/models/weights.bin")
        serve.run(Model.bind())
    """,
    "exit-code": "sys.exit(3)",
    "killed": "os.kill(os.getpid(), signal.SIGKILL)",
    "stopped": "print('waiting', flush=True); time.sleep(600)",
    "retried": """
        @ray.remote(max_retries=2, retry_exceptions=True)
        def fetch(marker):
            if not os.path.exists(marker):
                open(marker, "w").close()
                raise ConnectionResetError("the server hung up")
        ray.get(fetch.remote("/tmp/ray/fetched"))
    """,
    "caught": """
        import traceback
        @ray.remote
        def check():
            raise ValueError("not ready")
        try:
            ray.get(check.remote())
        except ValueError:
            traceback.print_exc()
    """,
}
PROGRAMS = {name: _START + textwrap.dedent(text).lstrip() for name, text in _PROGRAMS.items()}

# Runs on the head, with the programs beside it. A few jobs run at once, since most of their time is start-up.
SUBMIT = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from ray.job_submission import JobSubmissionClient

client = JobSubmissionClient("http://127.0.0.1:8265")

def run(name):
    client.submit_job(entrypoint=f"exec {sys.executable} {sys.argv[1]}/job-{name}.py", submission_id=name)
    while not client.get_job_status(name).is_terminal():
        if name == "stopped" and "waiting" in client.get_job_logs(name):
            client.stop_job(name)
        time.sleep(0.5)

list(ThreadPoolExecutor(3).map(run, sys.argv[2:]))
"""


def run_jobs(host, names=tuple(PROGRAMS)):
    for name in names:
        (host.folder / f"job-{name}.py").write_text(PROGRAMS[name])
    host.run(host.python, "-c", SUBMIT, host.folder, *names, timeout=280)


_ETL = {
    "main.py": """
        import ray
        from etl.clean import normalize
        rows = [{"id": number, "name": "Ann"} for number in range(100)]
        ray.data.from_items(rows, override_num_blocks=2).map_batches(normalize).take_all()
    """,
    "etl/clean.py": """
        def normalize(batch):
            batch["user_id"] = batch["user_id"].astype(str)
            return batch
    """,
}


def stage_failed_job(host):
    """Submit a Data job that dies of a KeyError, as the README shows it."""
    for name, text in _ETL.items():
        (path := host.folder / "app" / name).parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip())
    host.start_ray()
    submit = ["job", "submit", "--submission-id=nightly-etl", "--working-dir=app", "--", "python", "main.py"]
    host.ray(*submit, check=False)
