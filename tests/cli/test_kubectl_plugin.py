import pytest

from raydoctor.cli.kubectl_plugin import translate
from raydoctor.collect.platforms.kubernetes.kubectl import cause_of_failure


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("collect", "collect --via=kubernetes"),
        ("collect -n ml -o a.zip", "collect --namespace=ml -o a.zip"),
        ("-nml --context=prod --verbose watch", "--verbose watch --namespace=ml --context=prod"),
        ("collect --cluster rayjob/train --no-user-logs", "collect --cluster rayjob/train --no-user-logs"),
        ("run -n=ml -- python a.py -n 3", "run --namespace=ml -- python a.py -n 3"),
        ("analyze a.zip -n ml", "analyze a.zip"),
        ("--help", "--help"),
    ],
)
def test_kubectls_flags_become_raydoctors(given, meant):
    assert translate(given.split()) == (meant.split(), None)


def test_kubeconfig_is_passed_apart():
    assert translate(["collect", "--kubeconfig", "/my config"]) == (
        ["collect", "--via=kubernetes"],
        "/my config",
    )


def test_the_cause_of_a_kubectl_error_comes_before_its_retries_and_advice():
    expired = "Error loading SSO Token: Token for prod does not exist\n"
    retry = 'E0301 10:00:00.000000   41 memcache.go:265] "Unhandled Error" err=<\n\tno API group list\n >\n'
    failure = "Unable to connect to the server: exec: executable aws failed\n"
    text = cause_of_failure(((expired + retry) * 5 + failure + "To learn more, read on.\n" * 99).encode())
    assert text.startswith(f"{expired.strip()} {failure.strip()}")
