import json

import pytest
import yaml

from tests.support.analysis import alarms, diagnose_text
from tests.support.kuberay import diagnose_objects
from tests.support.kuberay_states import assert_found, states

NAMES = list(states())


class KubectlDumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


@pytest.mark.parametrize("name", NAMES)
def test_a_broken_state_is_the_first_finding(name):
    state = states()[name]
    assert_found(state, diagnose_objects(*state.broken, logs=state.logs), in_bundle=True)


@pytest.mark.parametrize("name", NAMES)
def test_its_healthy_twin_has_no_finding(name):
    assert [finding.title for finding in diagnose_objects(*states()[name].healthy).findings] == []


@pytest.mark.parametrize("name", [name for name, state in states().items() if state.shows_in_a_paste])
@pytest.mark.parametrize(
    "dump",
    [lambda value: yaml.dump(value, Dumper=KubectlDumper), lambda value: json.dumps(value, indent=4)],
    ids=["yaml", "json"],
)
def test_pasted_objects_give_the_same_finding(name, dump):
    def pasted(objects):
        document = dump(json.loads(json.dumps({"apiVersion": "v1", "items": objects, "kind": "List"})))
        return diagnose_text(
            f"It does not work:\n\n```\n$ kubectl get all -o ...\n{document}\n```\nAny idea?\n"
        )

    state = states()[name]
    assert_found(state, pasted(state.broken), in_bundle=False)
    # A paste does not show for how long a worker has waited.
    assert alarms(pasted(state.healthy)) <= ({"gcs-unreachable"} if name == "wait-gcs" else set())
