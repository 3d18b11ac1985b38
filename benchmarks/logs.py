"""A made-up Ray session: Ray's own line shapes with varied ids and times, near misses, and buried faults."""

import os
import random
import time
from collections.abc import Iterator
from pathlib import Path

SESSION = "session_2026-03-01_09-00-00_000000_1"
START = 1772355600

_CPP = "[{time} {level} {pid} {tid}] "
_SYSTEM = [
    "(raylet) worker_pool.cc:527: Started worker process with pid {n}, the token is {small}",
    "(raylet) node_manager.cc:1484: Disconnecting client, graceful=true, disconnect_type=1 worker_id={id}",
    "(raylet) local_resource_manager.cc:287: Object store memory is not idle.",
    "(raylet) store.cc:564: Plasma store debug dump: Current usage: {float} / 32.2 GB, {n} objects",
    "(gcs_server) gcs_actor_manager.cc:398: Registering actor job_id=01000000 actor_id={short}",
    "(gcs_server) gcs_actor_scheduler.cc:313: Leasing worker for actor actor_id={short} node_id={id}",
    "(gcs_server) gcs_placement_group_manager.cc:328: Successfully created placement group, id: {short}",
    "core_worker.cc:2875: Finished executing task {short}{short:.16}01000000, status=OK, took {float} ms",
    "task_event_buffer.cc:287: Task Event stats: {n} events sent, {small} dropped",
    "accessor.cc:770: Received notification for node, IsAlive = 1 node_id={id}",
]
_STATE_DUMP = [
    "[state-dump] \tNodeManagerService.grpc_server.RequestWorkerLease - {n} total ({small} active), "
    "Execution time: mean = {float} us, total = {float} s, Queueing time: mean = {float} us",
    "[state-dump] - num PYTHON workers: {small}",
    "[state-dump] - cumulative spill requests: 0",
]
_USER = [
    "{time} INFO train.py:{small} -- step {n} loss={float} lr=0.0003 grad_norm={float} tokens_per_second={n}",
    "INFO {time} engine.py:267] Added request cmpl-{short} max_tokens={small} tokenizer=gpt2",
    "{time} INFO loader.py:88 -- read s3://corpus/shard-{n}.parquet ({n} rows, key={small}) in {float} s",
    "Epoch {small}: {small}%|#####     | {n}/1000000 [{small}:17<41:02, {float}it/s]",
    "{{'eval_loss': {float}, 'eval_runtime': {float}, 'epoch': {small}, 'checkpoint': 'ckpt-{n}'}}",
]
# Lines that healthy clusters log and that look like trouble; one line in fifty.
_NEAR_MISSES = [
    "core_worker.cc:4021: Failed to look up actor with name 'worker-{n}'. This could because 1.",
    "task_manager.cc:1102: Task attempt {short} failed with error ACTOR_DIED Fail immediately? 0",
    "actor_task_submitter.cc:621: PushActorTask failed because of network error, task id {short}",
    "task_manager.cc:998: task {short} retries left: 0, oom retries left: -1, task failed due to oom: 0",
    "(raylet) node_manager.cc:1210: Disconnecting client due to connection error with code 2: End of file",
    "core_worker.cc:812: Force exit the process. Details: Worker exits because it was idle, pid {n}",
]
CRASH = """\
*** SIGSEGV received at time=1772357000 on cpu 3 ***
PC: @     0x7f1ed49b1a80  (unknown)  decode_frame
Fatal Python error: Segmentation fault

Stack (most recent call first):
  File "/app/video.py", line 41 in decode
"""
DISK_FULL = (
    "[2026-03-01 09:30:00,000 E 77 99] (raylet) file_system_monitor.cc:111: /tmp/ray/session is over 95% "
    "full, available space: 1073741824; capacity: 107374182400. Object creation will fail if spilling is "
    "required.\n"
)
FIRST_ERROR = "KeyError: 'labels'"
BURIED_RULES = {"native-crash", "disk-full"}


def session(root: Path, megabytes: int, files: int, fresh_ids: bool = False) -> Path:
    """Generate the session under `root`, unless it is already there. A fifth of it is the two daemons'."""
    folder = root / f"{megabytes}MB-{files}{'-ids' * fresh_ids}" / SESSION
    if (folder / "ready").exists():
        return folder
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    generator, total = random.Random(0), megabytes * 1_000_000
    plan = [("raylet.out", total // 10, DISK_FULL), ("gcs_server.out", total // 10, "")]
    weights = [generator.lognormvariate(0, 1) for _ in range(files - len(plan))]
    scale = 0.8 * total / sum(weights)
    for index, weight in enumerate(weights):
        worker, pid = f"{generator.getrandbits(224):056x}", 1000 + index
        names = (f"worker-{worker}-01000000-{pid}.err", f"worker-{worker}-01000000-{pid}.out")
        name = (*names, f"python-core-worker-{worker}_{pid}.log")[index % 3]
        plan.append((name, int(weight * scale), CRASH if index == 0 else ""))
    for name, size, fault in plan:
        lines = _lines(generator, size, name.startswith("worker-"), fresh_ids)
        lines.insert(len(lines) // 2, fault)
        header = ":job_id:01000000\n:actor_name:Trainer\n" if name.startswith("worker-") else ""
        (folder / "logs" / name).write_text(header + "".join(lines))
    (folder / "ready").touch()
    return folder


def multiplied(source: Path, root: Path, times: int) -> Path:
    """The same logs several times over, as hard links."""
    folder = root / f"{source.parent.name}-x{times}" / SESSION
    if not folder.exists():
        (folder / "logs").mkdir(parents=True)
        for log in (source / "logs").iterdir():
            for copy in range(times):
                os.link(log, folder / "logs" / (f"{log.name}.{copy}" if copy else log.name))
    return folder


def flood(count: int) -> Iterator[str]:
    """One error a hundred times a second, with its figures changing."""
    for number in range(count):
        line = DISK_FULL.replace("1073741824;", f"{10**9 + number};")
        yield f"[{_log_time(START + number / 100)}{line[24:]}"


def tracebacks(count: int, ranks: int) -> Iterator[str]:
    """A driver's log in which one rank fails, and then every rank prints tracebacks, again and again.

    Ray relays a few lines from each rank in turn, so the tracebacks are interleaved.
    """
    frames = [
        f'  File "/venv/lib/site-packages/torch/nn/layer_{n}.py", line {n + 40}, in forward\n'
        "    return self.inner(*args, **kwargs)"
        for n in range(8)
    ]

    def traceback(rank: int, error: str) -> list[str]:
        own = '  File "/app/train.py", line 88, in step\n    loss = model(batch)'
        prefix = f"\x1b[36m(RayTrainWorker pid={2000 + rank}, ip=10.0.0.{rank // 8})\x1b[0m [rank{rank}]: "
        text = "\n".join(["Traceback (most recent call last):", own, *frames, error])
        return [f"{prefix}{line}\n" for line in text.split("\n")]

    yield from (first := traceback(ranks // 2, FIRST_ERROR))
    for turn in range(count // ranks // len(first)):
        closed = "RuntimeError: Connection closed by peer [10.0.0.{}]:{}"
        texts = [traceback(rank, closed.format(rank // 8, 30_000 + turn)) for rank in range(ranks)]
        for group in range(0, ranks, 8):
            for start in range(0, len(first), 5):
                for text in texts[group : group + 8]:
                    yield from text[start : start + 5]


def _log_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment)) + f",{int(moment % 1 * 1000):03}"


def _lines(generator: random.Random, size: int, user: bool, fresh_ids: bool) -> list[str]:
    lines, now, pid = [], START + generator.random() * 600, generator.randrange(100, 60000)
    while size > 0:
        now += generator.random() / 50
        kind, bits = generator.random(), generator.getrandbits(224)
        if user:
            template = generator.choice(_USER)
        elif kind < 0.3:
            template = generator.choice(_STATE_DUMP)
        else:
            template = _CPP + generator.choice(_NEAR_MISSES if kind > 0.98 else _SYSTEM)
        if fresh_ids and "{id}" not in template and "{short}" not in template and bits % 5 < 3:
            template += " request_id={request}"
        line = template.format(
            time=_log_time(now),
            level="W" if kind > 0.98 else "I",
            pid=pid,
            tid=pid + bits % 7,
            n=bits % 1_000_000,
            small=bits % 97,
            float=f"{kind * 100:.3f}",
            id=f"{bits:056x}",
            request=f"{bits >> 96:032x}",
            short=f"{bits >> 128:024x}",
        )
        lines.append(line + "\n")
        size -= len(line) + 1
    return lines
