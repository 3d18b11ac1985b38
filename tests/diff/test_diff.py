import base64
import io
import json

import pytest

from raydoctor.bundle.manifest import Cut, FileEntry
from raydoctor.diff import render
from raydoctor.diff.compare import compare
from raydoctor.report.github_markdown import MAX_BODY
from tests.support.analysis import FIXTURES, bundle_of, diagnose_bundle, facts_of
from tests.support.clusters import Cluster, status
from tests.support.commands import raydoctor

HEALTHY, FAULTY = (FIXTURES / "bundles" / name for name in ("ray-2.60-healthy.zip", "ray-2.60.zip"))
FD_ERROR = "OSError: [Errno 24] Too many open files\n"


def diff_of(before, after):
    bundles = [bundle_of(side) if isinstance(side, dict) else side for side in (before, after)]
    return compare(tuple(map(facts_of, bundles)), tuple(map(diagnose_bundle, bundles)))


def values(changes):
    return {change.name: (change.before, change.after) for change in changes}


def findings(diff):
    return [
        (entry.change, (entry.after or entry.before).rule, entry.checked_in_both) for entry in diff.findings
    ]


def shown(diff):
    screen = io.StringIO()
    render.print_diff(diff, screen)
    return screen.getvalue()


def host(zombies=0, name="head", memory=10**8, environment=(), system_config=()):
    encoded = base64.b64encode(json.dumps(dict(system_config)).encode()).decode()
    ray = {
        "ppid": 1,
        "state": "S",
        "started": 5,
        "environment": {"RAY_RAYLET_PID": name, **dict(environment)},
    }
    rows = [
        {"pid": 1, "ppid": 0, "state": "S", "command": "sleep infinity"},
        {"pid": 2, "role": "raylet", "rss": memory, **ray},
        {"pid": 3, "role": "gcs_server", "command": f"gcs_server --config_list={encoded}", **ray},
        *({"pid": 10 + n, "ppid": 1, "name": "sh", "state": "Z", "lasting": True} for n in range(zombies)),
    ]
    return {f"hosts/{name}/processes.json": rows}


def nodes(**states):
    node = {"node_ip": "10.0.0.1", "resources_total": {"CPU": 4, "memory": len(states)}}
    return {"cluster/nodes.json": [{**node, "node_id": key, "state": state} for key, state in states.items()]}


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [(0, 6, "new"), (6, 20, "grown"), (20, 6, "shrunk"), (6, 0, "gone"), (6, 6, "same")],
)
def test_findings_are_paired(before, after, change):
    assert findings(diff_of(host(before), host(after))) == [(change, "zombie-processes", True)]


def test_a_finding_that_the_other_input_could_not_show_is_marked():
    diff = diff_of(host(6), {"hosts/head/logs/raylet.out": FD_ERROR})
    assert ("gone", "zombie-processes", False) in findings(diff)
    assert "but B lacks what the rule needs" in shown(diff)


def test_counts_and_the_process_that_grew():
    assert values(diff_of(host(6), host(20, memory=10**9)).counts) == {
        "zombies": (6, 20),
        "memory of Ray's processes": (10**8, 10**9),
        "memory of raylet (pid 2)": (10**8, 10**9),
    }


def test_a_little_more_memory_is_no_difference():
    assert shown(diff_of(host(), host(memory=10**8 + 4096))).startswith(
        "No differences in what could be compared"
    )


def test_hosts_with_other_names_are_still_compared():
    before = host(name="old", environment={"RAY_a": "1"}, system_config={"x": 1, "y": True})
    after = host(3, name="new", environment={"RAY_b": ""}, system_config={"x": 2, "y": True})
    diff = diff_of(before, after)
    assert [(change.host, change.name) for change in diff.counts] == [("old -> new", "zombies")]
    assert values(diff.configuration) == {
        "RAY_a": ("1", None),
        "RAY_b": (None, ""),
        "system config x": ("1", "2"),
    }


def test_a_table_that_was_cut_is_not_counted():
    cut = bundle_of(host(6))
    cut.manifest.files = [
        FileEntry(path="hosts/head/processes.json", size=1, cuts=[Cut(unit="rows", count=14)])
    ]
    diff = diff_of(host(20), cut)
    assert diff.counts == []
    assert ("processes", "B") in [(entry.what, entry.missing_from) for entry in diff.not_compared]


def test_one_clusters_nodes_are_compared_by_id_and_two_clusters_by_size():
    assert values(diff_of(nodes(a="ALIVE", b="ALIVE"), nodes(a="ALIVE", b="DEAD", c="ALIVE")).nodes) == {
        "10.0.0.1 (b)": ("ALIVE", "DEAD"),
        "10.0.0.1 (c)": (None, "ALIVE"),
    }
    (change,) = diff_of(nodes(a="ALIVE"), nodes(b="ALIVE", c="ALIVE")).nodes
    assert (change.before, change.after) == ("1 node", "2 nodes")


def test_packages_and_versions():
    before = bundle_of(
        {"hosts/a/packages.txt": "numpy==1.26\nsix==1\n"}, ray_version="2.9.3", python_version="3.11"
    )
    files = {"hosts/b/packages.txt": "numpy==2.1\n", "hosts/c/packages.txt": "numpy==1.26\n"}
    diff = diff_of(before, bundle_of(files, ray_version="2.60.1", python_version="3.11.7"))
    assert values(diff.packages) == {"numpy": ("1.26", "1.26 and 2.1"), "six": ("1", None)}
    assert values(diff.versions) == {"Ray": ("2.9.3", "2.60.1")}


def test_what_one_input_lacks_has_not_been_removed():
    diff = diff_of({"hosts/a/packages.txt": "numpy==1.26\n", **nodes(a="ALIVE")}, {"text/paste": FD_ERROR})
    assert diff.packages == diff.nodes == []
    assert "B lacks nodes and packages." in shown(diff)


def test_a_strangers_text_stays_text_and_fits_a_comment():
    hostile = {f"RAY_{n} @someone <img src=x>": "`\x1b[2J\n# " + "é" * 900 for n in range(500)}
    diff = diff_of(host(), host(environment=hostile))
    markdown = render.render_markdown(diff)
    assert len(markdown.encode()) < MAX_BODY
    assert "- RAY_0 `@someone` \\<img src=x\\>: `(none)` → `'\\x1b[2J # é" in markdown
    assert "\x1b" not in markdown + shown(diff)
    assert "and 400 more" in shown(diff)


def test_real_bundles_in_json():
    diff = json.loads(raydoctor("diff", HEALTHY, FAULTY, "--format", "json").stdout)
    assert diff["schema"] == 1
    new = {entry["after"]["rule"] for entry in diff["findings"] if entry["change"] == "new"}
    assert {"zombie-processes", "native-crash"} <= new
    assert diff["versions"] == diff["packages"] == []


def test_raw_input_is_masked_and_the_suffix_picks_the_format(tmp_path):
    (tmp_path / "a.log").write_text("nothing\n")
    (tmp_path / "b.log").write_text(
        "OSError: [Errno 24] Too many open files: 's3://me:Zq8Lw3vNp0Rt@bucket/x'\n"
    )
    raydoctor("diff", "a.log", "b.log", "-o", "changes.json", cwd=tmp_path)
    document = (tmp_path / "changes.json").read_text()
    assert "bucket" in json.loads(document)["findings"][0]["after"]["summary"]
    assert "Zq8Lw3vNp0Rt" not in document


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-", "-"], "standard input"),
        ([HEALTHY, "absent.zip"], "absent.zip"),
        ([HEALTHY, FAULTY, "-o", "d.html"], "HTML"),
    ],
)
def test_wrong_usage_is_explained(arguments, words):
    assert words in raydoctor("diff", *arguments, status=2).stderr


GROUP_IN_STATUS = status(
    ["0.0/4.0 CPU", "0B/9.00GiB memory"],
    ["{'GPU': 1.0, 'CPU': 1.0} * 2 (STRICT_PACK): 1+ pending placement groups"],
)
GROUP_IN_WARNING = (
    "2024-03-01 10:00:00,290\tINFO monitor.py:438 -- :event_summary:Error: No available node types can "
    "fulfill resource request defaultdict(<class 'float'>, {'CPU': 2.0, 'GPU': 2.0}). Add suitable node "
    "types.\n"
)


@pytest.mark.parametrize(
    "text",
    [
        {"text/stdin": GROUP_IN_STATUS},
        {"hosts/head/logs/monitor.log": GROUP_IN_WARNING},
        {"hosts/head/logs/monitor.log": GROUP_IN_STATUS + GROUP_IN_WARNING},
    ],
    ids=["status", "warning", "both"],
)
def test_one_placement_group_is_one_finding_in_text_and_in_live_state(text):
    cluster = Cluster()
    cluster.group("trainers", [{"CPU": 1, "GPU": 1}] * 2, strategy="STRICT_PACK")
    for sides in ((text, cluster.bundle()), (cluster.bundle(), text)):
        assert [entry.change for entry in diff_of(*sides).findings] == ["same"]


def test_a_task_is_not_taken_for_a_placement_group_of_the_same_size():
    before, after = Cluster(), Cluster()
    before.group("trainers", [{"GPU": 1}])
    after.waiting("train", {"GPU": 1})
    assert [entry.change for entry in diff_of(before.bundle(), after.bundle()).findings] == ["new", "gone"]
