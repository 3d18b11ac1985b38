"""Tell which libraries, platform and settings a run had, so that advice can fit them."""

import re
from functools import cached_property

from msgspec import Struct

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.job_settings import runtime_settings
from raydoctor.facts.pasted import pastes
from raydoctor.facts.runs.model import Run
from raydoctor.facts.state.tables import jobs
from raydoctor.text.lazy_regex import lazy_regex

# Text that shows each to be in use, and not merely installed.
MARKS = {
    "verl": (
        "verl/trainer",
        "verl/workers",
        "verl/single_c",
        "verl.trainer",
        "WorkerDict",
        "actor_rollout_ref",
    ),
    "easyr1": ("EasyR1", "worker.actor.", "verl.trainer.main "),
    "openrlhf": ("openrlhf/", "openrlhf.cli", "LLMRayActor"),
    "vllm": ("vllm/", "vllm serve", "vllm.entrypoints", "RayWorkerWrapper", "(EngineCore"),
    "flower": ("flwr/", "flwr\\", "ClientAppActor", "DefaultActor"),
    "rllib": ("/rllib/", "\\rllib\\", "RolloutWorker", "EnvRunner"),
    "tune": ("ray/tune/", "ray\\tune\\", "ImplicitFunc"),
    "train": ("RayTrainWorker",),
    "data": ("ray/data/", "MapBatches(", "MapWorker("),
    "serve": ("ServeReplica", "ray/serve/"),
    "kubernetes": ("kuberay", "KubeRay", "ray.io/v1", "kubectl ", ".svc.cluster.local", "\nkubernetes/"),
    "slurm": ("slurmstepd", "srun: ", "#SBATCH", "SLURM_JOB", "/slurmd/", "\nslurm/"),
    "client": ("ray/util/client/", "ray\\util\\client\\", "ray://"),
    "windows": ("\\site-packages\\", "[WinError ", "Windows fatal exception", "\\ray\\session_"),
    "unix": ("/site-packages/", "/dist-packages/", "/tmp/ray/session_"),
    "frames": ('File "',),
    "rocm": ("HIP out of memory", "HIP error", "HIP GPUs", "+rocm", "/opt/rocm"),
    "ascend": ("NPU out of memory", "torch_npu", "vllm_ascend"),
    "xpu": ("XPU out of memory",),
}
# A sentence that mentions or proposes a setting does not show that it is in effect. Hydra's list does.
_PROSE = lazy_regex(
    r"(?i)\b(?:try|set(?:ting)?|pass(?:ing)?|use|please|run with)\s|(?:\b[a-z]+,? ){4}[a-z(`]"
)
_OVERRIDES = "with overrides: ["


class Circumstances(Struct, dict=True):
    texts: list[str]

    def has(self, name: str) -> bool:
        return any(mark in text for text in self.texts for mark in MARKS[name])

    def sets(self, name: str, value: str) -> bool:
        """Return whether a command, a configuration or a line of source gives a setting this value."""
        setting = re.compile(
            rf"(?i)(?<![\w.]){re.escape(name)}[\"'\]]* ?[=:] ?[\"']?{re.escape(value)}(?![\w.])"
        )
        found = filter(None, (setting.search(line) for line in self._lines if name in line))
        return ("." in name and self._printed_values(name) == {value}) or any(
            _OVERRIDES in m.string or not _PROSE.search(m.string, max(m.start() - 120, 0), m.end() + 60)
            for m in found
        )

    def _printed_values(self, name: str) -> set[str]:
        """A printed dict nests the parts of a dotted name, so any key like its last part may be this one."""
        key = f"'{name.rpartition('.')[2]}': "
        return {re.split("[,}]", line.partition(key)[2])[0] for line in self._lines if key in line}

    @cached_property
    def _lines(self) -> list[str]:
        return [line for text in self.texts for line in text.split("\n")]


def circumstances(facts: Facts, run: Run | None, finding: str) -> Circumstances:
    """Gather what is known of a finding's run. `finding` is its own text."""
    frames = (frame.file for e in (run.exceptions[:20] if run else ()) for frame in e.chain.root.frames)
    started_with = [run.name] if run else []
    for job in optional(jobs, facts):
        if run and job.label in run.ids:
            started_with += [job.entrypoint, *map("=".join, runtime_settings(job).items())]
    return Circumstances([finding, "\n".join([*frames, *started_with]), _whole_input(facts)])


@view
def _whole_input(facts: Facts) -> str:
    folders = {f"{member.area}/" for member in facts.bundle.members}
    folders |= {host.session_dir or "" for host in facts.bundle.manifest.hosts}
    return "\n".join(["", *folders, *(line.text for paste in pastes(facts) for line in paste.lines)])
