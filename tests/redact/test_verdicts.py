"""Masking a real log that has no secret changes no verdict and no finding."""

import pytest

from raydoctor.api.masked_input import masked_view
from tests.support.analysis import FIXTURES, bundle_of, diagnose_bundle

LOGS = sorted(path for path in (FIXTURES / "logs").rglob("*") if path.suffix in (".txt", ".log"))
SETTINGS = "runtime_env={'env_vars': {'ATTN': 'flash_attention_2', 'SHARD_SIZE': '512', 'BACKEND': 'raylet'}}"


def answer(bundle):
    report = diagnose_bundle(bundle)
    return report.verdict, [(finding.rule, finding.title, finding.count) for finding in report.findings]


@pytest.mark.parametrize("path", LOGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_recorded_log_gives_the_same_answer_when_masked(path, monkeypatch):
    monkeypatch.setenv("WORKER_PASSWORD", "worker")
    bundle = bundle_of({"text/stdin": f"{SETTINGS}\n".encode() + path.read_bytes()})
    assert answer(masked_view(bundle)) == answer(bundle)


def test_a_setting_stays_in_the_verdict():
    crash = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n'
    crash += "ImportError: flash_attention_2 is missing"
    assert (
        "flash_attention_2 is missing"
        in answer(masked_view(bundle_of({"text/stdin": f"{SETTINGS}\n{crash}\n"})))[0]
    )
