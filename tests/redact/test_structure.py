import copy
import json

import pytest

from raydoctor.redact.redactor import RedactionError, Redactor
from tests.support.credentials import SHAPED, generated

SECRET = 'it\'s a "secret"'


def documents(secret):
    pod = {"env": [{"name": "A", "value": secret}, {"name": "RAY_PORT", "value": "6379"}]}
    return [
        {"environment": {"ANY": secret, "RAY_AUTH_TOKEN": secret, "RAY_AUTH_MODE": "token", "EMPTY": ""}},
        {"runtime_env": {"env_vars": {"lower": secret, "NCCL_DEBUG": "INFO"}, "pip": ["torch==2.1.0"]}},
        {"serialized_runtime_env": json.dumps({"env_vars": {"ANY": secret}})},
        {"spec": pod, "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(pod)}},
        {"env": [{"name": "B", "valueFrom": {"secretKeyRef": {"name": "redis", "key": "password"}}}]},
        {"rayStartParams": {"redis-password": secret, "num-cpus": "1"}},
        {"cmdline": ["raylet", "--redis-password", secret, f"--db-password={secret}", "--port", "1"]},
        {"cmdline": ["docker", "run", "-e", f"ANY={secret}", "image"]},
        {"httpHeaders": [{"name": "Authorization", "value": secret}, {"name": "Accept", "value": "*/*"}]},
        {"credentials": {"login": secret, "type": "basic"}, "api_keys": [secret]},
        {"kind": "Secret", "data": {"anything": secret}},
        {"volumes": [{"secret": {"secretName": "tls", "defaultMode": 420}}], "automountToken": True},
        {"tolerations": [{"key": "nvidia.com/gpu", "value": "present"}], "max_tokens": 128, "password": None},
    ]


@pytest.mark.parametrize("index", range(len(documents(""))))
def test_secrets_go_and_the_rest_stays(index):
    document, expected = documents(SECRET)[index], documents("[masked]")[index]
    original = copy.deepcopy(document)
    assert Redactor().json(document) == expected
    assert Redactor().json([document]) == [expected]
    assert Redactor().json(expected) == expected
    assert document == original


def test_types_are_kept():
    masked = Redactor().json({"password": 12345678, "env_vars": {"A_PIN": 1.5, "B": True, "C": None}})
    assert json.dumps(masked) == '{"password": 0, "env_vars": {"A_PIN": 0.0, "B": true, "C": null}}'


def test_keys_are_masked_without_losing_entries():
    assert Redactor().json({SHAPED["github"]: 1, SHAPED["slack"]: 2}) == {"[masked]": 1, "[masked]'": 2}


def test_arguments_that_are_not_utf8_are_handled():
    rows = [{"cmdline": ["\udcff", "--password=hunter2x"]}]
    assert Redactor().json(rows)[0]["cmdline"][1] == "--password=[masked]"


def test_too_deep_a_value_is_refused():
    value = {}
    for _ in range(5000):
        value = {"a": value}
    with pytest.raises(RedactionError, match="nested too deeply"):
        Redactor().json(value)


def test_every_key_after_one_flag_is_masked():
    keys = [generated("first"), generated("second")]
    masked = Redactor().json(["vllm", "--api-key", *keys, "serve.py", "--run", "baseline-2x"])
    assert masked == ["vllm", "--api-key", "[masked]", "[masked]", "serve.py", "--run", "baseline-2x"]
