"""Decide from the name of an option, a key or a variable whether its value is a secret."""

from enum import Enum, auto
from functools import lru_cache

from raydoctor.redact import value_checks
from raydoctor.redact.spans import compiled


class Secrecy(Enum):
    NONE = auto()
    # `key`, `token_value`: only a value that looks generated.
    POSSIBLE = auto()
    # `token`: anything but a number or a short word.
    LIKELY = auto()
    CERTAIN = auto()


# These match a name in snake case.
_PASSWORD = r"pass_?w(or)?ds?|pass_?phrase|requirepass|masterauth"
_CREDENTIAL = (
    r"secrets?|credentials?|creds|authorization|cookies?|connection_?string|conn_str"
    r"|(api|access|secret|private|account|app|auth|client|license|master|encryption|signing|subscription"
    r"|storage|shared|service|wandb|openai)_?keys?(_?id|_data)?"
    r"|(auth|access|api|hf|hub|refresh|bearer|session|security|secret|private|bot|sas|git|gitlab|slack"
    r"|vault|jwt|(^|_)id)_?token"
)
_SECRET = rf"({_PASSWORD}|{_CREDENTIAL})"
# A flag or an option that is named after one of these takes its key, as OpenRLHF's `--use_wandb` does.
SERVICES = (
    "wandb|swanlab|comet|neptune|clearml|mlflow|openai|anthropic|gemini|cohere|huggingface|kaggle|ngc|sentry"
)
_NOT_A_CREDENTIAL = (
    r"(^|_)(eos|bos|pad|unk|sep|cls|mask|eot|eod|stop|start|end|first|last|next|new|max|min|num|per|special"
    r"|image|video|audio|decoded|startup|to|page|continuation|cancellation)_token$"
    r"|(^|_)(public|cache|sort|primary|partition|group|hash|metric|topology|label|scheduling)_key$"
    r"|(^|_)pull_secrets?$"
)
_DESCRIPTIVE = (
    r"(^|_)(ids?|names?|namespace|host|hostname|nodes?|nodelist|ip|addr|address|port|endpoint|dir|path|file|home|root|prefix"
    r"|version|region|zone|type|kind|mode|method|class|model|image|project|group|queue|partition|cluster|user"
    r"|username|devices|uuid|ref|arn|commit|sha|revision|count|length|len|size|limit|timeout|ttl|seconds|ms|s"
    r"|expiry|expiration|enabled|required|provider|source|error|exception|warning|failed|found|status)$"
)
_CHECKSUM = r"(hash|digest|sum|md5|sha\d+|etag|fingerprint)$"
_ID = r"(^|_)(u?u?ids?|guid|commit|sha|rev|revision|version|hash(es)?|refs?|checksums?)(_(hex|str|\d+))?$"
# A word of a variable's name that makes even a number or a plain word suspect.
_SUSPECT = (
    r"(^|_)(pass\w*|pwd?|\w*secret\w*|\w*key|\w*token|auth|cred\w*|login|pin|salt|otp|code|licen[cs]e)(_|$)"
)
_HARMLESS_VARIABLE = (
    r"(_*RAY|KUBERAY|NCCL|CUDA|CUDNN|CUBLAS|NVIDIA|NV|OMP|KMP|MKL|OPENBLAS|NUMEXPR|TORCH|PYTORCH|VLLM|GLOO|UCX"
    r"|FI|TF|XLA|JAX|HIP|ROCR|HSA|TPU|NEURON|GRPC|MALLOC|LC|SLURM|TUNE|TRAIN|RLLIB|KUBERNETES_SERVICE)_\w+"
    r"|PYTHON[A-Z_]*|(LD_LIBRARY_)?PATH|LD_PRELOAD|HOME|(OLD)?PWD|SHELL|TERM|LANG|LANGUAGE|TZ|TMPDIR|HOSTNAME"
    r"|USER|LOGNAME|VIRTUAL_ENV|CONDA_(PREFIX|DEFAULT_ENV)|FQ_RAY_IP|MASTER_(ADDR|PORT)|(LOCAL_|NODE_)?RANK"
    r"|(LOCAL_)?WORLD_SIZE|TOKENIZERS_PARALLELISM|HF_HOME|AWS_(DEFAULT_)?REGION|(?i:no_proxy)|SPT_NOENV"
)


@lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    return compiled(r"(?<=[a-z0-9])(?=[A-Z])|[.-]+").sub("_", name).strip("_").lower()


@lru_cache(maxsize=4096)
def is_descriptive(name: str) -> bool:
    """Return True if the value names or locates something, as with `password_file` or `secretName`."""
    return compiled(_DESCRIPTIVE).search(_snake_case(name)) is not None


def is_label(name: str) -> bool:
    """Return True if a generated value under this name is an id or a checksum."""
    return is_descriptive(name) or compiled(_CHECKSUM).search(_snake_case(name)) is not None


@lru_cache(maxsize=4096)
def is_id(name: str) -> bool:
    """Return True if a generated value under this name is an id, a commit or a hash, and opens nothing."""
    words = _snake_case(name)
    is_login = compiled(r"secret|passw|session_?id|key_?id").search(words)
    return not is_login and compiled(f"{_ID}|{_CHECKSUM}").search(words) is not None


@lru_cache(maxsize=4096)
def is_password(name: str) -> bool:
    return compiled(_PASSWORD).search(_snake_case(name)) is not None


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    if not compiled(r"[\w./-]{1,200}").fullmatch(name):
        return Secrecy.NONE
    words = _snake_case(name).rstrip("0123456789_")
    if compiled(_NOT_A_CREDENTIAL).search(words) or name in ("PWD", "OLDPWD"):
        return Secrecy.NONE
    if compiled(rf"{_SECRET}$").search(words):
        return Secrecy.CERTAIN
    if is_descriptive(name):
        return Secrecy.NONE
    is_variable = name.isupper()
    if compiled(r"token$|(^|_)(pwd|pw|jwt)$").search(words):
        return Secrecy.CERTAIN if is_variable or name.startswith("-") else Secrecy.LIKELY
    if compiled(r"(^|_)(key|pass|auth|pat|dsn)$").search(words):
        return Secrecy.CERTAIN if is_variable or words.endswith("db_pass") else Secrecy.POSSIBLE
    if compiled(rf"{_SECRET}_").search(words) or (is_variable and compiled(r"_(token|key)_").search(words)):
        return Secrecy.LIKELY
    vague = rf"(^|_)(token_(value|str)|(keys|tokens|[as]k|bearer|{SERVICES})$)"
    return Secrecy.POSSIBLE if compiled(vague).search(words) else Secrecy.NONE


def is_secret(name: str, value: str) -> bool:
    level = secrecy(name)
    if level is Secrecy.NONE or value_checks.is_placeholder(value):
        return False
    # `--api-key API_KEY` in a usage message.
    if name.startswith("--") and value == _snake_case(name).upper():
        return False
    if level is Secrecy.CERTAIN and is_password(name):
        return True
    if value_checks.is_path(value):
        return False
    if level is Secrecy.CERTAIN:
        return value not in ("0", "1")
    if level is Secrecy.LIKELY:
        return len(value) >= (12 if value.isalpha() else 6) and not value_checks.is_number(value)
    if _snake_case(name).endswith("pass") and len(value) >= 8 and not value_checks.is_number(value):
        return compiled(r"\d").search(value) is not None
    is_rows = _snake_case(name) in ("key", "keys") and not name.startswith("-") and _holds_id(value)
    is_chosen = _snake_case(name) not in ("key", "keys") and value_checks.is_password_like(value)
    return is_chosen or (value_checks.looks_random(value) and not is_rows and " " not in value)


def is_certain_code(name: str, value: str) -> bool:
    """Return True for a secret that is no word, and that a plain name or else its position revealed."""
    return (not name or secrecy(name) is Secrecy.CERTAIN) and value_checks.is_code(value)


def _holds_id(value: str) -> bool:
    """Return True for the key of a row or an object, such as `actor:<id>`. Bare hex is an API key."""
    if compiled(r"[0-9a-f-]{32,}").fullmatch(value):
        return value_checks.without_ray_ids(value) != value
    return value_checks.is_hex(value) or not value_checks.looks_random(
        compiled(r"[0-9a-f-]{8,}").sub(" ", value)
    )


def _is_plain(name: str, value: str) -> bool:
    if (
        is_descriptive(name)
        and compiled(r"[\w./:,+-]+").fullmatch(value)
        and not value_checks.looks_random(value)
    ):
        return not value_checks.is_password_like(value)
    if name.upper().endswith(("COMMIT", "SHA", "REVISION", "ACTOR_ID", "GROUP_ID", "JOB_ID")):
        return value_checks.is_hex(value)
    if compiled(_SUSPECT).search(_snake_case(name)):
        return value_checks.is_placeholder(value) or value in ("0", "1")
    return value_checks.is_setting(value)


def hides_variable(name: str, value: str) -> bool:
    """Return True unless the environment variable is known to be harmless, or holds a plain setting."""
    if not value:
        return False
    if is_secret(name, value) or name.endswith("_HEADERS"):
        return True
    if not compiled(_HARMLESS_VARIABLE).fullmatch(name):
        return not _is_plain(name, value)
    # Anyone can call a variable RAY_SOMETHING.
    is_one_token = compiled(r"[\w+/=-]+").fullmatch(value) is not None and not value_checks.is_ordinary(value)
    return is_one_token and value_checks.looks_random(value) and not is_descriptive(name)
