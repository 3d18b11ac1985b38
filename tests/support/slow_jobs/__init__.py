"""Stage slow jobs and their healthy twins on a private host."""

import json
import shutil
from pathlib import Path

from tests.support.hosts import wait_until

# These clusters claim more CPUs than the machine has, and Ray would start a worker for each.
FEW_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
_SUBMIT = """
import json, sys
from ray.job_submission import JobSubmissionClient
client = JobSubmissionClient("http://127.0.0.1:8265")
for job in json.loads(sys.argv[1]):
    client.submit_job(**job)
"""


def stage(host, scenes, timeout=150):
    """Submit each of `scenes`, such as "core:straggler", as a job, and wait until all are under way."""
    for script in Path(__file__).parent.glob("[a-z]*.py"):
        shutil.copy(script, host.folder)
    pairs = [scene.split(":") for scene in scenes]
    jobs = [{"submission_id": name, "entrypoint": f"python {file}_jobs.py {name}"} for file, name in pairs]
    host.run(host.python, "-c", _SUBMIT, json.dumps(jobs))
    wait_until(lambda: all((host.folder / f"{name}.ready").exists() for _, name in pairs), scenes, timeout)
