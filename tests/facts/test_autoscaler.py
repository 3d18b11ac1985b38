import pytest

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.snapshots import last_printed
from raydoctor.parsers.resource_shapes import parse_shapes
from tests.support.analysis import bundle_of, facts_of
from tests.support.clusters import status

STATUS = status(
    ["1.0/8.0 CPU (1.0 used of 4.0 reserved in placement groups)", "1.00GiB/4.00GiB object_store_memory"],
    [
        "{'CPU': 1.0}: 3+ pending tasks/actors",
        "{'CPU': 1.0} * 1, {'GPU': 1.0} * 4 (STRICT_PACK): 2+ pending placement groups",
    ],
)


def facts_in(text):
    return facts_of(bundle_of({"text/stdin": text}))


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("[{'GPU': 1.0}, {'GPU': 1.0}, {'CPU': 2}]", [({"GPU": 1}, 2), ({"CPU": 2}, 1)]),
        ('{"node:10.0.0.1": 0.001, "GPU": 0}*3', [({"node:10.0.0.1": 0.001}, 3)]),
        ("{CPU: 1.000000}, {memory: 2.000000 GiB}", [({"CPU": 1}, 1), ({"memory": 2**31}, 1)]),
        ("{} {'labels': 'none'} {'CPU': 1", []),
    ],
)
def test_shapes_in_each_notation(text, shapes):
    assert parse_shapes(text) == shapes


@pytest.mark.parametrize(
    "text",
    [
        STATUS,
        STATUS.replace("\n ", "\n"),
        " ".join(STATUS.split()),
        STATUS.partition("Usage:")[2].replace("Demands:", ""),
        STATUS.replace("1.00GiB/4.00GiB", "1.00/4.000 GiB").replace("Active:", "Healthy:"),
        STATUS.replace("Usage:", "Total Usage:").replace(
            "Demands:", "From request_resources:\n (none)\nPending Demands:"
        ),
        STATUS + STATUS[:200],
    ],
    ids=["whole", "unindented", "one-line", "no-headings", "ray-1", "ray-2.60", "then-cut-off"],
)
def test_status_reads_the_same_in_every_form(text):
    snapshot = last_printed(facts_in(text))
    assert (snapshot.usage["CPU"].free, snapshot.object_bytes) == (4, 2**30)
    assert [(demand.shape, demand.count) for demand in snapshot.demands] == [({"CPU": 1}, 3)]
    (group,) = snapshot.groups
    assert (group.bundles, group.strategy, group.count) == (
        [({"CPU": 1}, 1), ({"GPU": 1}, 4)],
        "STRICT_PACK",
        2,
    )


def test_v2s_config_has_a_timeout_for_each_type():
    config = autoscaler_config(
        facts_in(
            "2025-03-01 10:00:00,000\tINFO autoscaler.py:73 -- Using Autoscaling Config: \n"
            "available_node_types:\n  gpu:\n    idle_timeout_s: 600\n    max_workers: 2\n    resources:\n"
            "      GPU: 4\n  small:\n    max_workers: 0\n    resources: {}\nidle_timeout_minutes: 1.0\n"
            "provider:\n  type: kuberay\nsetup_commands:\n- 'echo max_workers: 9'\n"
        )
    )
    assert (config.idle_timeout("gpu"), config.idle_timeout("small")) == (600, 60)
    assert {name: entry.resources for name, entry in config.worker_types.items()} == {"gpu": {"GPU": 4}}


def test_a_config_that_was_cut_short_still_gives_its_timeout():
    text = "StandardAutoscaler: {'cluster_name': 'a', 'idle_timeout_minutes': 3, 'provider': {'ty"
    assert autoscaler_config(facts_in(text)).idle_timeout() == 180
