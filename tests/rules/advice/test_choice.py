import pytest

from tests.support.analysis import catalogue, diagnose_text

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
FRAGMENTED = (
    f"{OOM} Of the allocated memory 15.20 GiB is allocated by PyTorch, "
    "and 2.10 GiB is reserved by PyTorch but "
    "unallocated. If that is large try setting PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid it."
)
VERL = "/src/verl/verl/workers/fsdp_workers.py"


def raised(last, file="/env/site-packages/solver/core.py", before=""):
    text = f'{before}Traceback (most recent call last):\n  File "{file}", line 9, in run\n{last}\n'
    return diagnose_text(text).findings[0]


def test_with_nothing_specific_to_say_only_the_place_is_given():
    assert raised("KeyError: 'a'", "/app/train.py").remedy == "Start at `run (app/train.py:9)`."
    assert raised("KeyError: 'a'").remedy == ""
    [bare] = diagnose_text("KeyError: 'a'").findings
    assert (bare.summary, bare.remedy) == ("", "")


@pytest.mark.parametrize(
    ("message", "cure"),
    [
        ("This needs `accelerate`. Please run `pip install accelerate -U`.", "`pip install accelerate -U`"),
        ("The model has its own code. Set `trust_remote_code=True` to allow it.", "`trust_remote_code=True`"),
        ("Too long. To allow that, set the env var SOLVER_LONG=1", "SOLVER_LONG=1"),
        ("Key 'lr' is not in struct\n    full_key: trainer.lr\n    object_type=dict", "`+trainer.lr=VALUE`"),
        ("Missing mandatory value: data.path\n    full_key: data.path", "`data.path=VALUE`"),
    ],
)
def test_a_cure_in_the_message_is_the_advice(message, cure):
    assert cure in raised(f"ValueError: {message}").remedy


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: invalid argument\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1",
        "That failed. Please try again.",
        "This should not happen. Please report it and add `env_info` to the issue.",
        "The set `a_b` is empty.",
        "That is gone. Disable these warnings by setting SOLVER_QUIET=1",
    ],
)
def test_other_sentences_are_not_cures(message):
    assert raised(f"ValueError: {message}").remedy == ""


@pytest.mark.parametrize(("level", "is_cure"), [("ERROR", True), ("INFO", False), ("WARNING", False)])
def test_an_install_command_above_the_traceback_counts_only_in_an_error(level, is_cure):
    hint = f'{level} : No backend. Install the extra:\n\n    pip install -U "solver[ray]"\n\n'
    finding = raised("KeyError: 'ray'", before=hint)
    assert (finding.remedy == 'Run `pip install -U "solver[ray]"`.') == is_cure
    assert ("the program logged: No backend." in finding.summary) == is_cure


@pytest.mark.parametrize(
    ("file", "owner"),
    [
        (VERL, "The library `verl`"),
        ("/home/u/vllm/vllm/entrypoints/llm.py", "The library `vllm`"),
        ("openrlhf/trainer/ray/launcher.py", "The library `openrlhf`"),
        ("/src/verl/recipe/my_reward.py", "your own code"),
        ("/home/u/vllm/serve_it.py", "your own code"),
    ],
)
def test_a_library_in_a_checkout_is_not_the_users_code(file, owner):
    assert owner in raised("KeyError: 'a'", file).summary


def test_a_full_gpu_gets_the_settings_of_the_framework_and_the_tool_of_the_device():
    assert "num_gpus" in raised(OOM).remedy
    assert "ppo_micro_batch_size_per_gpu" in raised(OOM, VERL).remedy
    assert "num_gpus" not in raised(OOM, VERL).remedy
    assert "`rocm-smi`" in raised(OOM.replace("CUDA", "HIP")).remedy
    assert "-smi" not in raised("RuntimeError: MPS backend out of memory (MPS allocated: 8.9 GB)").remedy


def test_a_setting_that_is_in_effect_is_not_advised():
    assert "expandable_segments" in raised(FRAGMENTED).remedy
    exported = "+ export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n"
    assert "expandable_segments" not in raised(FRAGMENTED, before=exported).remedy
    for value, is_advised in (("True", False), ("False", True)):
        setting = f"actor_rollout_ref.actor.fsdp_config.optimizer_offload={value}"
        overrides = f"Error executing job with overrides: ['{setting}']\n"
        remedy = raised(OOM, VERL, overrides).remedy
        assert ("optimizer_offload" in remedy, "enable_gradient_checkpointing" in remedy) == (
            is_advised,
            True,
        )


@pytest.mark.parametrize(("other", "is_advised"), [(True, False), (False, True)])
def test_a_printed_configuration_shows_a_setting_if_all_keys_of_that_name_agree(other, is_advised):
    printed = f"{{'actor': {{'optimizer_offload': True}},\n 'critic': {{'optimizer_offload': {other}}}}}\n"
    assert ("optimizer_offload" in raised(OOM, VERL, printed).remedy) == is_advised


def test_only_the_alternative_that_was_tried_is_dropped():
    remedy = raised(
        "    ray.init(ignore_reinit_error=True)\nRuntimeError: Maybe you called ray.init twice"
    ).remedy
    assert remedy.startswith("Guard the call with `if not ray.is_initialized():`. To start again")


def test_an_aside_for_kubernetes_is_dropped_under_slurm():
    died = "ray.exceptions.WorkerCrashedError: The worker died unexpectedly while executing this task."
    assert "kubectl" in raised(died).remedy
    remedy = raised(died, before="#SBATCH --nodes=2\n").remedy
    assert ("kubectl" in remedy, "dmesg" in remedy) == (False, True)


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        (
            "Check failed: ok() Timed out waiting for file /tmp/ray/session_1/metrics_agent_port_f6",
            "local disk",
            "RAY_agent_register_timeout_ms",
        ),
        (
            "NotImplementedError: Reward function is not implemented for data_source='my_tasks'",
            "`reward.custom_reward_function.path`",
            "`custom_reward_function.path` setting",
        ),
        (
            "NotImplementedError: sequence_length=612 is larger than max_length=512",
            "filter_overlong_prompts",
            "truncation",
        ),
        (
            "ValueError: Only .zip, .tar.gz, .tgz, .tar.xz files are supported for working_dir URIs; got s3://a/b.rar.",
            ".tar.gz",
            "zip file",
        ),
    ],
)
def test_advice_follows_the_present_releases(text, wanted, unwanted):
    remedy = diagnose_text(text).findings[0].remedy
    assert (wanted in remedy, unwanted in remedy) == (True, False)


def test_an_import_error_that_says_what_to_install_is_believed():
    finding = raised("ImportError: The solver needs its backend. Please run `pip install solver[gpu]`.")
    assert finding.remedy.startswith("The message gives the fix: Please run `pip install solver[gpu]`.")


def test_a_sentence_that_mentions_a_setting_does_not_show_it_in_effect():
    mention = "Note that other jobs here run under PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n"
    assert "expandable_segments" in raised(FRAGMENTED, before=mention).remedy


def test_fail_fast_is_advised_from_the_module_that_accepts_it():
    assert "`ray.tune.FailureConfig(fail_fast=True)`" in catalogue().get("tune-trials-failed").remedy
    refused = "DeprecationWarning: `ray.train.FailureConfig(fail_fast)` is deprecated"
    assert "`FailureConfig` from `ray.tune`" in raised(refused).remedy


def test_a_cython_frame_without_a_folder_belongs_to_its_module():
    text = 'Traceback (most recent call last):\n  File "lib.pyx", line 9, in pandas._libs.lib.map_infer\n'
    [finding] = diagnose_text(text + "TypeError: no").findings
    assert "The library `pandas`" in finding.summary
