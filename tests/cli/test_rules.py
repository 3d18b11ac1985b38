import pytest
from click.testing import CliRunner

from raydoctor.cli.app import app
from raydoctor.errors import RaydoctorError
from tests.rules.test_custom import RULE
from tests.support.analysis import catalogue


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_rules_lists_every_id_at_the_start_of_a_line():
    starts = {line.split()[0] for line in run("rules").splitlines() if line.strip()}
    assert catalogue().rules.keys() <= starts


def test_explain_gives_the_advice_the_relations_and_an_example():
    text = " ".join(run("explain", "worker-start-timeout").split())
    assert catalogue().get("worker-start-timeout").remedy in text
    assert "Can be caused by import-failed" in text
    assert "job-start-timeout" in text.partition("Can lead to")[2]
    assert "have not registered" in text


def test_explain_suggests_the_nearest_id():
    with pytest.raises(RaydoctorError, match=r"Did you mean node-dead\?"):
        run("explain", "node-died")


def test_both_show_custom_rules(tmp_path):
    (tmp_path / "license.toml").write_text(RULE, "utf-8")
    assert "Custom\n  license-expired" in run("rules", "--rules-dir", tmp_path)
    assert "takes a seat" in run("explain", "license-expired", "--rules-dir", tmp_path)
