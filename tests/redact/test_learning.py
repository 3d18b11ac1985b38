import base64
import json
from urllib.parse import quote

import pytest

from raydoctor.redact.redactor import Redactor
from tests.support.credentials import KEY_LINES, PRIVATE_KEY, base64_json, generated, hexadecimal, traces_of

SECRET = generated("learnt")


def taught(*sources):
    redactor = Redactor()
    for source in sources:
        redactor.learn(source)
    return redactor


@pytest.mark.parametrize(
    "source",
    [
        {"environment": {"INNOCENT": SECRET}},
        {"environment": {"CUSTOMER_ID": SECRET}},
        {"environment": {"DATABASE_URL": f"postgres://app:{SECRET}@db/prod"}},
        {"environment": {"RAY_JOB_HEADERS": json.dumps({"X-Team": SECRET})}},
        [{"runtime_env_info": {"serialized_runtime_env": json.dumps({"env_vars": {"INNOCENT": SECRET}})}}],
        [{"cmdline": ["gcs_server", "--redis_password", SECRET]}],
        [{"cmdline": ["gcs_server", "--config_list=" + base64_json({"uri": f"s3://me:{SECRET}@b"})]}],
        [{"spec": {"containers": [{"env": [{"value": SECRET, "name": "innocent"}]}]}}],
        f'Creating runtime env: {{"env_vars": {{"INNOCENT": "{SECRET}"}}}}',
        f"provider:\n  aws_secret_access_key: {SECRET}\n".encode(),
        f"password={SECRET}\n".encode("utf-16"),
    ],
)
def test_a_learnt_value_goes_wherever_it_appears(source):
    assert taught(source).text(f"request_id=x{SECRET}x") == "request_id=x[masked]x"


@pytest.mark.parametrize("value", ["hunter2hunter2", "correct-horse-battery-staple", hexadecimal(1, 32)])
def test_values_that_people_choose_are_hunted_too(value):
    assert taught({"environment": {"INNOCENT": value}}).text(f"got {value}") == "got [masked]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SHORT", "aB3xY9z"),
        ("DB_PIN", "4711"),
        ("UPSTREAM", "etl:sesame"),
        ("DB_PASSWORD", "production"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/gcp/key.json"),
        ("OWNER_NODE", hexadecimal(2, 56)),
    ],
)
def test_short_and_ordinary_values_are_masked_only_in_place(name, value):
    source = {"environment": {name: value}}
    redactor = taught(source)
    assert redactor.json(source) == {"environment": {name: "[masked]"}}
    assert redactor.text(f"saw {value}") == f"saw {value}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STAGE", "production"),
        ("SHARD_SIZE", "512"),
        ("MAX_TOKENS", "4096"),
        ("LR", "3e-4"),
        ("USE_AUTH", "false"),
        ("ATTN", "flash_attention_2"),
        ("PRECISION", "bfloat16"),
        ("POLICY", "Qwen/Qwen2.5-7B-Instruct"),
        ("DATA", "/mnt/data/imagenet"),
        ("POD_NAME", "train-head-x7k2p"),
        ("HEAD", "10.120.33.41:6379"),
        ("MLFLOW", "http://mlflow.tools:5000"),
        ("INTERPRETER", "python3.11"),
        ("GIT_COMMIT", hexadecimal(3, 40)),
    ],
)
def test_a_setting_stays_in_tables_and_in_text(name, value):
    source = {"env_vars": {name: value}}
    redactor, text = taught(source), f"{source} export {name}={value} && echo done"
    assert redactor.json(source) == source
    assert redactor.text(text) == text


def test_a_password_that_is_a_word_is_not_replaced_inside_another():
    redactor = taught({"CLICKHOUSE_PASSWORD": "clickhouse", "DB_PASSWORD": "tensorboard"})
    text = "No module named 'clickhouse_connect', clickhouse, tensorboardX or torch_tensorboard; "
    assert redactor.text(text + "got tensorboard") == text + "got [masked]"


def test_a_short_password_is_hunted():
    assert taught("password=hunter2x").text("got hunter2x") == "got [masked]"


@pytest.mark.parametrize(
    "source", ["password={}", "api_key: {}", "postgres://app:{}@db/prod", "export HF_TOKEN={}"]
)
def test_a_short_code_is_hunted_as_a_whole_word(source):
    text = r"got {0}, '{0}' a\n{0} a%20{0} in 03c9e1f0 and 3c9e1f00"
    assert taught(source.format("3c9e1f")).text(text.format("3c9e1f")) == text.format("[masked]")


@pytest.mark.parametrize("source", ["secret=base64", "secret=sha256", "secret: s3-creds", "token=gpt2xl"])
def test_a_short_word_or_a_vaguely_named_code_is_not_hunted(source):
    text = "base64 sha256 s3-creds gpt2xl"
    assert taught(source).text(text) == text


def test_a_variable_does_not_hide_the_name_of_a_host():
    redactor = taught({"environment": {"ME": "train-head-x7k2p"}}, [{"hostname": "train-head-x7k2p"}])
    assert redactor.text("hosts/train-head-x7k2p/logs") == "hosts/train-head-x7k2p/logs"


def test_source_code_teaches_nothing():
    assert taught("connect(password=redis_password)").text("no redis_password") == "no redis_password"


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        json.dumps,
        lambda value: json.dumps(json.dumps(value)),
        lambda value: quote(value, safe=""),
        lambda value: base64.b64encode(value.encode()).decode(),
        lambda value: base64.b64encode(f"me:{value}".encode()).decode(),
    ],
)
def test_other_spellings_are_hunted(spell):
    secret = 'Zq7"pä\\ss/' + SECRET[:8] + " '+x9"
    assert not traces_of(spell(secret), taught({"password": secret}).text(spell(secret)))


def test_a_token_is_known_when_shortened():
    redactor, token = Redactor(), hexadecimal("token", 64)
    redactor.learn_secret(token + "\n")
    assert redactor.text(f"{token} or {token[:30]}...") == "[masked] or [masked]..."


def test_one_line_of_a_learnt_key_is_known():
    assert taught({"environment": {"DEPLOY": PRIVATE_KEY}}).text(KEY_LINES[2]) == "[masked]"


def test_learning_may_continue_after_masking_has_begun():
    redactor = Redactor()
    assert redactor.text("blue-horse-4711") == "blue-horse-4711"
    redactor.learn_secret("blue-horse-4711")
    assert redactor.text("blue-horse-4711") == "[masked]"
