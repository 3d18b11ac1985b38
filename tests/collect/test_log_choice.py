from raydoctor.collect.logs.selection import choose_logs

WORKER = "worker-" + "ab" * 28


def chosen(modified_by_name, jobs=(), since=None):
    listing = [{"name": name, "modified": modified} for name, modified in modified_by_name.items()]
    return [log["name"] for log in choose_logs(listing, jobs, since, user_logs=True)]


def test_since_keeps_the_autoscalers_config():
    logs = {"logs/monitor.log": 10, "logs/dashboard.log": 10, "logs/raylet.out": 30}
    assert chosen(logs, since=20) == ["logs/monitor.log", "logs/raylet.out"]


def test_job_keeps_its_own_logs_and_those_that_could_be_its():
    ours = [f"{WORKER}-02000000-5.err", f"{WORKER}-ffffffff-6.err", "job-driver-train.log", "raylet.out"]
    others = [f"{WORKER}-03000000-7.err", "job-driver-eval.log", "jobs/supervisor-eval.log"]
    logs = {f"logs/{name}": 1 for name in ours + others}
    assert chosen(logs, jobs={"02000000", "train"}) == [f"logs/{name}" for name in ours]
