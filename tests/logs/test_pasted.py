import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydoctor.logs.evidence import Evidence
from raydoctor.logs.lines.clock import Clock
from raydoctor.logs.model import Pattern
from raydoctor.logs.paste import pasted
from raydoctor.logs.scanner import scan
from tests.support.analysis import FIXTURES, bundle_of, diagnose_text
from tests.support.damage import DAMAGE

WORKER = "3614ea13ccc6bdfa07df941c6e80d1fce0dd315fe9a8cff61657f800"
OUTPUT = f"""\
2024-05-01 10:00:00,120\tINFO worker.py:1538 -- Started a local Ray instance.
(Solver pid=4242) *** SIGSEGV received at time=1714557607 on cpu 3 ***
(Solver pid=4242) PC: @     0x7fd011069d5e  (unknown)  mesh::Grid::Refine()
(Solver pid=4242) Fatal Python error: Segmentation fault
(Solver pid=4242) Stack (most recent call first):
(Solver pid=4242)   File "/srv/app/solver.py", line 40 in step
(raylet) A worker died or was killed while executing a task by an unexpected system error. To troubleshoot \
the problem, check the logs for the dead worker. Worker ID: {WORKER} Worker IP address: 10.0.0.7 \
Worker port: 43059 Worker PID: 4242 Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly \
exits with a connection error code 2. End of file.
Traceback (most recent call last):
  File "/srv/app/main.py", line 9, in <module>
ray.exceptions.RayTaskError(ModuleNotFoundError): ray::load() (pid=4300, ip=10.0.0.7)
  File "/srv/app/main.py", line 4, in load
ModuleNotFoundError: No module named 'pyarrow'
"""
BOOM = Pattern(("boom",))


def scanned(text, pattern=BOOM):
    bundle = bundle_of({"text/stdin": text})
    return scan(bundle.members, [pattern], Clock(bundle.manifest))


def lines(text):
    return scanned(text).pastes[0].lines


def texts(text):
    return [line.text for line in lines(text)]


def verdict(report):
    return [(f.rule, f.title, f.count, f.caused_by, f.nodes) for f in report.findings]


@pytest.fixture(scope="module")
def clean_verdict():
    found = verdict(diagnose_text(OUTPUT))
    assert [rule for rule, *_ in found] == ["import-failed", "native-crash", "worker-died"]
    return found


@pytest.mark.parametrize("kind", DAMAGE)
def test_damaged_text_gives_the_same_findings_and_is_quoted_as_it_is(kind, clean_verdict):
    damaged = DAMAGE[kind](OUTPUT)
    report = diagnose_text(damaged)
    assert verdict(report) == clean_verdict
    if isinstance(damaged, str) and kind != "cr":
        for evidence in (evidence for finding in report.findings for evidence in finding.evidence):
            assert evidence.text in damaged.split("\n")[evidence.line - 1]


@pytest.mark.parametrize(
    "as_one_line", [repr, lambda text: json.dumps({"message": text})], ids=["repr", "json"]
)
@pytest.mark.parametrize("session", ["failed-check-2.9", "crashes-2.9", "crashes-2.60"])
def test_a_whole_output_on_one_line_is_still_many_lines(session, as_one_line):
    text = (FIXTURES / f"logs/sessions/{session}.out").read_text()
    text += "ModuleNotFoundError: No module named 'pyarrow'\nKeyError: 'label'"
    clean, packed = diagnose_text(text), diagnose_text(as_one_line(text))
    assert verdict(packed) == verdict(clean)
    assert [e.template for e in packed.unexplained] == [e.template for e in clean.unexplained]
    cited = [e for entry in (*packed.findings, *packed.unexplained) for e in entry.evidence]
    assert {(type(evidence), evidence.line) for evidence in cited} == {(Evidence, 1)}


@pytest.mark.parametrize(
    "kind", ["crlf", "utf-16", "colour-replaced", "cri", "slurm", "docker-json", "glued-bar"]
)
def test_damage_to_single_lines_is_also_undone_in_text_too_large_to_repair(kind, clean_verdict, monkeypatch):
    monkeypatch.setattr(pasted, "MAX_PASTE_SIZE", 0)
    monkeypatch.setattr(pasted, "_ENDS_SIZE", 0)
    found = verdict(diagnose_text(DAMAGE[kind](OUTPUT)))
    assert sorted(finding[:3] for finding in found) == sorted(finding[:3] for finding in clean_verdict)


@pytest.mark.parametrize(
    "text",
    [
        'File "C:\\new\\site-packages\\numpy\\tests\\a.py", line 3, in run',
        "ray::f() (pid=44886, ip=10.0.3.99)",
        "- (ip=127.0.0.1, pid=55617) world_rank=1",
        "[2024-05-01 10:00:00,000 E 1 1] (raylet) main.cc:1: stopping",
        "RuntimeError: Request failed with status code 500: Traceback (most recent call last):",
        "timeouts were [30m] and [1m, 5m]",
        ">>> ray.init()",
        "IP Address | PID | Type | Call Site",
        "[1318952.007948] Memory cgroup out of memory",
        "There are some potential root causes. (1) The process is killed. (2) Ray was stopped. (3) It crashed. (4) Or not.",  # noqa: E501
        "workers: worker1 worker2 worker3 worker4 worker5 worker6 on the nodes node1 node2 node3 node4 node5 node6",  # noqa: E501
        '{"kind": "Pod", "status": {"phase": "Failed"}}',
        "\n".join(f"ray {n} 35  15   11.6g   1.5g 619488 R  79.1   4.8   0:27.96 ray::IDLE_Spill+" for n in range(1000, 1009)),  # noqa: E501
        'Traceback (most recent call last):\n  File "/usr/lib/python3.11/site-packages/ray/_private/worker.py", line 9, in get\n    raise value',  # noqa: E501
    ],
)  # fmt: skip
def test_sound_text_is_left_alone(text):
    assert texts(text) == text.split("\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "(A pid=1) *** done ***2024-05-01 10:00:00,000\tINFO a.py:1 -- next(B pid=2) last",
            ["*** done ***", "2024-05-01 10:00:00,000\tINFO a.py:1 -- next", "last"],
        ),
        (
            (
                'Traceback (most recent call last): File "a.py", line 1, in <module> run() '
                "File \"b.py\", line 2, in run raise KeyError(name) KeyError: 'x'"
            ),
            [
                "Traceback (most recent call last):",
                ' File "a.py", line 1, in <module>',
                " run()",
                ' File "b.py", line 2, in run',
                " raise KeyError(name)",
                "KeyError: 'x'",
            ],
        ),
        (
            (
                "The actor died before finishing this task.7\tclass_name: Trainer8\tpid: 8329\tip:"
                " 10.2.4.3710The actor is dead."
            ),
            [
                "The actor died before finishing this task.",
                "\tclass_name: Trainer",
                "\tpid: 832",
                "\tip: 10.2.4.37",
                "The actor is dead.",
            ],
        ),
        ("`ValueError: no`\n**ValueError: no**\n```ValueError: no```", ["ValueError: no"] * 3),
        ("ERROR 06-16 10:59:13 [core.py:505] KeyError: 1\nE   KeyError: 1", ["KeyError: 1"] * 2),
        ("ray start —head &lt;x&gt; <http://10.0.0.1|10.0.0.1>", ["ray start --head <x> 10.0.0.1"]),
    ],
)
def test_repairs(text, expected):
    assert texts(text) == expected


def test_a_messages_own_ids_and_figures_are_never_taken_for_line_numbers():
    report = (
        "Memory on the node (IP: 10.0.0.1, ID: 1f) where the task (task ID: 2f, name=f, pid=1, memory"
        " used=0.1GB) was running was 1.1GB / 2.1GB (0.9), which exceeds 0.9. Ray killed this worker (ID: 3f)"
        " because of it. Top 10 memory users:\tPID\tMEM(GB)\tCOMMAND" + "\t1\t0.1\tray::IDLE" * 10
    )
    choose = random.Random(0)
    lines = [
        re.sub(r"\d", lambda _: choose.choice("0123456789"), line)
        for line in [report, OUTPUT.split("\n")[6].removeprefix("(raylet) ")] * 150
    ]
    assert texts("\n".join(lines)) == lines


def test_a_wrapped_line_is_cited_where_the_match_is():
    text = (
        "The first part of this message is long enough to fill a terminal's line, so that\nboom comes later"
    )
    (hit,) = scanned(text).hits[BOOM]
    assert hit.line.text.startswith("The first part")
    assert (hit.cite().line, hit.cite().text) == (2, "boom comes later")


@pytest.mark.parametrize("ending", [" to Be\nCome", "\nto BeCome"])
def test_a_wording_that_spans_a_break_proves_a_wrap(ending):
    text = f"Error: timed out waiting for GCS{ending}"
    pattern = Pattern(("waiting for GCS to BeCome",))
    assert len(scanned(text, pattern).hits[pattern]) == 1


def test_a_writer_and_a_time_end_with_their_block():
    heading = f"==> logs/worker-{WORKER}-01000000-77.err <=="
    text = f"```\n{heading}\n:actor_name:A\n2024-05-01 10:00:00,000 x\nboom\n```\nAnd then:\n```\nboom\n```"
    first, second = scanned(text).hits[BOOM]
    assert (first.line.origin.pid, first.line.origin.name, first.time) == (77, "A", 1714557600)
    assert (second.line.origin.pid, second.line.origin.name, second.time) == (None, None, None)


FRAGMENTS = [
    *OUTPUT.split(),
    *"\0\x85\u2028٣²é[(2",
    "\n",
    "\r",
    "\\n",
    "\t",
    " ",
    "> ",
    "| ",
    "```",
    "\x1b[",
    '{"log":"',
    '"}',
    "boom",
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join))
def test_any_text_gives_ordered_lines_that_quote_the_original(text):
    text = f"start\n{text}"
    found = lines(text)
    numbers = [line.number for line in found]
    assert numbers == sorted(numbers)
    for line in found:
        assert "\n" not in line.text
        assert line.raw == text.split("\n")[line.number - 1].rstrip("\r")


@pytest.mark.parametrize(
    ("line", "happened"),
    [
        ("ulimit -n 65536  # avoids boom", False),
        ("# work around: RuntimeError: boom", False),
        ('If you see "boom", add a disk.', False),
        ("# RuntimeError: boom", True),
        ("root@head:/# python fix.py RuntimeError: boom", True),
        ("If you see this often, report it. RuntimeError: boom", True),
        ("RuntimeError: boom. To avoid this, add a disk.", True),
    ],
)
def test_an_error_that_is_only_guarded_against_is_no_hit(line, happened):
    assert bool(scanned(line).hits[BOOM]) is happened
