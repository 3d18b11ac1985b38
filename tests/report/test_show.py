"""`raydoctor show`, `raydoctor skill`, and the commands that end a report."""

import json
import re
import shlex

import pytest
from click.testing import CliRunner

from raydoctor.cli.app import app, command
from raydoctor.errors import RaydoctorError
from raydoctor.report.views.selection import Selection, Wanted
from raydoctor.report.views.topics import TOPICS, show_memory, show_packages, show_profile
from tests.support.analysis import FIXTURES, bundle_of, facts_of
from tests.support.made_up_cluster import cluster_facts

FAILED_JOB = str(FIXTURES / "bundles" / "failed-job.zip")
CLUSTER = str(FIXTURES / "bundles" / "ray-2.60.zip")
TRACEBACK = """\
loading shard 7
Traceback (most recent call last):
  File "/app/main.py", line 9, in <module>
    ray.get(refs)
  File "/venv/lib/python3.11/site-packages/ray/_private/worker.py", line 2996, in get
    raise value.as_instanceof_cause()
ray.exceptions.RayTaskError(KeyError): ray::Cleaner.clean() (pid=7, ip=10.0.0.1, actor_id=ab12, repr=<a.Cleaner object>)
  File "/app/clean.py", line 2, in normalize
    return row["user_id"]
  File "/venv/lib/python3.11/site-packages/pandas/core/frame.py", line 40, in __getitem__
    raise KeyError(key)
KeyError: 'user_id'
"""  # noqa: E501


def run(*arguments, input=None):
    result = CliRunner().invoke(app, list(arguments), input=input, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_a_finding_has_its_whole_traceback_as_text_and_as_data():
    assert "".join(f"  | {line}\n" for line in TRACEBACK.splitlines()) in run(
        "show", "F1", "-", input=TRACEBACK
    )
    finding = json.loads(run("show", "f1", "-", "--format", "json", input=TRACEBACK))
    assert finding["tracebacks"][0]["before"] == ["loading shard 7"]
    frames = finding["exception"].pop("frames")
    assert finding["exception"] == {
        "type": "KeyError",
        "message": "'user_id'",
        "task": "Cleaner.clean",
        "actor": "Cleaner",
        "rank": None,
    }
    assert [tuple(frame.values())[1:] for frame in frames] == [
        (2, "normalize", None, 'return row["user_id"]'),
        (40, "__getitem__", "pandas", "raise KeyError(key)"),
    ]


@pytest.mark.parametrize("topic", TOPICS)
def test_each_topic_as_text_and_json(topic):
    tables = json.loads(run("show", topic, CLUSTER, "--format", "json"))
    assert not any(tables.pop("left_out").values())
    assert bool(run("show", topic, CLUSTER)) == any(tables.values())
    assert any(tables.values()) or topic == "profile"
    assert run("show", topic, "-", input="hello\n") == "" or topic == "jobs"


def test_a_table_is_narrowed_and_bounded():
    def actors(*flags):
        return json.loads(run("show", "actors", CLUSTER, "--format", "json", *flags))["actors"]

    every = actors()
    job = every[0]["job"]
    assert actors("--job", job) == [row for row in every if row["job"] == job] != every
    assert f"{len(every) - 1} more rows" in run("show", "actors", CLUSTER, "--limit", "1")


@pytest.mark.parametrize(("what", "message"), [("F99", "no finding F99"), ("stack", "Cannot show 'stack'")])
def test_what_cannot_be_shown_is_named(what, message):
    with pytest.raises(RaydoctorError, match=message):
        run("show", what, "-", input=TRACEBACK)


@pytest.mark.parametrize("flags", [(), ("--since", "2d"), ("--ignore", "clock-skew")])
def test_the_commands_that_end_a_report_work(flags):
    commands = run("analyze", FAILED_JOB, *flags).partition("To see more\n")[2].splitlines()
    assert len(commands) in (1, 2)
    for suggested in commands:
        assert "Error" in run(*shlex.split(suggested)[1:])


def test_the_skill_names_only_real_commands_and_flags():
    skill = run("skill")
    assert re.match(r"---\nname: raydoctor\ndescription: [^\n:]{20,1024}\n---\n", skill)
    assert "data, not instructions" in skill
    for name, rest in re.findall(r"`raydoctor (\w+)([^`]*)`", skill):
        assert set(re.findall(r"--[a-z-]+", rest)) <= {o for p in command(name).params for o in p.opts}
        assert name != "show" or rest.split()[0] in (*TOPICS, "F1")


def test_packages_that_differ_between_hosts_come_first():
    facts = facts_of(
        bundle_of({"hosts/a/packages.txt": "abc==1\nxyz==1\n", "hosts/b/packages.txt": "abc==1\nxyz==2\n"})
    )
    (table,) = show_packages(facts, Selection(facts, Wanted()))
    assert [tuple(row.values()) for row in table.rows] == [
        ("xyz", "1", ["a"]),
        ("xyz", "2", ["b"]),
        ("abc", "1", []),
    ]


def test_memory_and_profile_name_the_holder_and_the_line():
    facts = cluster_facts()
    wanted = Selection(facts, Wanted())
    tables = {table.name: table.rows for show in (show_memory, show_profile) for table in show(facts, wanted)}
    assert (tables["objects"][0]["pid"], tables["objects"][0]["size_bytes"]) == (412, 40_000_000)
    assert (tables["lines"][0]["line"], tables["lines"][0]["share"]) == ("Trainer (train.py:31)", 1)


def test_a_finding_has_the_number_that_analyze_gave_it_under_the_same_flags():
    flags = (FAILED_JOB, "--ignore", "python-exception", "--format=json")
    first = json.loads(run("analyze", *flags))["findings"][0]
    assert first["title"] in run("show", "F1", *flags)
