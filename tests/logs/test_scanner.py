import json
from datetime import datetime, timezone
from itertools import product

import pytest

from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import HostEntry, Manifest
from raydoctor.bundle.model import Member
from raydoctor.logs import pages, repeated_hits
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.excerpts import lines_around, tail_lines
from raydoctor.logs.lines.clock import Clock
from raydoctor.logs.model import Origin, Pattern
from raydoctor.logs.scanner import scan
from tests.support.analysis import bundle_of

WORKER = "ab" * 28
BOOM = Pattern(("boom",))
AROUND = Pattern(("boom",), before=2, after=2)


def hits(content, pattern=BOOM, name="raylet.out", **manifest):
    bundle = bundle_of({f"hosts/h/logs/{name}": content}, **manifest)
    return scan(bundle.members, [pattern], Clock(bundle.manifest)).hits[pattern]


def streamed(chunks, pattern=BOOM):
    return scan([Member("hosts/h/logs/raylet.out", 0, chunks)], [pattern], Clock(Manifest()))


def utc(*fields):
    return datetime(*fields, tzinfo=timezone.utc).timestamp()


def stamped(second, text):
    return (
        f"[2024-05-01 {second // 3600:02}:{second // 60 % 60:02}:{second % 60:02},000 E 7 7] a.cc:1: {text}\n"
    )


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SIZE", 200)
    monkeypatch.setattr(pages, "MARGIN", 100)


def test_a_hit_has_its_number_groups_and_neighbours():
    pattern = Pattern(("boom",), r"boom (?P<code>\d+)(?P<absent>!)?", before=1, after=1)
    (hit,) = hits("a\nb\r\nboom 7\r\nc\nboom x", pattern)
    assert (hit.cite(), hit.groups) == (Evidence("hosts/h/logs/raylet.out", 3, "boom 7"), {"code": "7"})
    assert [(line.number, line.text) for line in (*hit.before, *hit.after)] == [(2, "b"), (4, "c")]


def test_a_line_with_several_anchors_is_one_hit():
    assert [hit.count for hit in hits("boom bang boom", Pattern(("boom", "bang")))] == [1]


def test_a_pattern_can_be_limited_to_some_files():
    pattern = Pattern(("boom",), files=("gcs_server.*",))
    assert (len(hits("boom", pattern)), len(hits("boom", pattern, "gcs_server.out"))) == (0, 1)


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize("chunk_size", [1, 7, 64, 10_000])
def test_results_do_not_depend_on_where_chunks_and_pages_end(chunk_size):
    lines = [f"boom é {n}" if n % 7 == 0 else f"line {n}" for n in range(1, 301)]
    content = "\n".join(lines).encode()
    chunks = [content[i : i + chunk_size] for i in range(0, len(content), chunk_size)]
    found = streamed(lambda: iter(chunks), AROUND).hits[AROUND]
    assert [hit.line.number for hit in found] == list(range(7, 301, 7))
    for hit in found:
        assert hit.window.split("\n") == lines[hit.line.number - 3 : hit.line.number + 2]


def test_lines_after_a_cut_keep_their_numbers_and_windows_stop_at_it():
    content = b"one\n" + cuts.marker(100) + b"boom\nnext\n" + cuts.marker(None) + b"boom\n"
    first, second = hits(content, AROUND)
    assert (first.line.number, first.window) == (102, "boom\nnext")
    assert (second.line.number, second.window) == (None, "boom")


@pytest.mark.parametrize(
    ("name", "origin"),
    [
        (f"worker-{WORKER}-02000000-77.err", Origin(77, worker_id=WORKER, job_id="02000000")),
        (f"old/worker-{WORKER}-ffffffff-77.out", Origin(77, worker_id=WORKER)),
        (f"io_worker-{WORKER}-77.err", Origin(77, worker_id=WORKER)),
        (f"python-core-worker-{WORKER}_77.log.1", Origin(77, worker_id=WORKER)),
        (f"python-core-driver-03000000{'f' * 48}_9.log", Origin(9, None, f"03000000{'f' * 48}", "03000000")),
        ("job-driver-raysubmit_x1.log", Origin(job_id="raysubmit_x1")),
        ("raylet.1.out", Origin()),
    ],
)
def test_a_file_name_tells_who_wrote_it(name, origin):
    assert hits("boom", name=name)[0].line.origin == origin


@pytest.mark.usefixtures("small_pages")
def test_markers_hold_until_the_next():
    filler = "filler\n" * 100
    content = f":job_id:01000000\n:task_name:f\n{filler}boom\n:task_name:g\nsay :task_name:h\n{filler}boom\n"
    origins = [hit.line.origin for hit in hits(content, name=f"worker-{WORKER}-ffffffff-5.err")]
    assert [(o.job_id, o.name) for o in origins] == [("01000000", "f"), ("01000000", "g")]


@pytest.mark.parametrize(
    ("prefix", "origin"),
    [
        ("(Trainer pid=5)", Origin(5, name="Trainer")),
        ("\x1b[36m(f pid=5, ip=10.0.0.2)\x1b[0m", Origin(5, "10.0.0.2", name="f")),
        ("(pid=5)", Origin(5)),
        ("(raylet, ip=10.0.0.2)", Origin(ip="10.0.0.2", name="raylet")),
        ("(pid=gcs_server)", Origin(name="gcs_server")),
        ("(autoscaler +1m5s)", Origin(name="autoscaler")),
        ("(MapWorker(Map(f)) pid=5)", Origin(5, name="MapWorker(Map(f))")),
        ("(Replica:a:B pid=4, ip=10.0.0.2) (Engine pid=5)", Origin(5, "10.0.0.2", name="Engine")),
    ],
)
def test_the_drivers_prefix_tells_who_wrote_a_line(prefix, origin):
    (hit,) = hits(f"{prefix} boom")
    assert (hit.line.text, hit.line.origin) == ("boom", origin)


@pytest.mark.parametrize(
    "line",
    [
        "[2024-05-01 12:00:03,500 E 1 1] a.cc:1: boom",
        "2024-05-01 12:00:03,500\tERROR a.py:1 -- boom",
        "ERROR 2024-05-01 12:00:03,500 controller 9 -- boom",
        "E0501 12:00:03.500000 77 tcp.cc:2] boom",
        "ERROR 05-01 12:00:03.5 [core.py:5] boom",
        "[Wed May  1 12:00:03.5 2024] boom",
        "2024-05-01T10:00:03.5Z stderr F boom",
        "2024-05-01T07:00:03.5-03:00 boom",
        "E0000 00:00:1714557603.500000 77 a.cc:1] boom",
        '{"asctime":"2024-05-01 12:00:03,500","levelname":"E","message":"boom"}',
        '{"message":"boom","timestamp":"1714557603.5"}',
        "2024-05-01 12:00:03,500\tINFO a.py:1 -- earlier\nboom",
    ],
)
def test_times_are_put_on_the_collectors_clock(line):
    host = HostEntry(name="h", utc_offset=7200, clock_offset=3.0)
    (hit,) = hits(line, hosts=[host], started_at=datetime(2024, 6, 1, tzinfo=timezone.utc))
    assert hit.time == utc(2024, 5, 1, 10) + 0.5


def test_a_time_without_a_year_can_be_last_years():
    (hit,) = hits("E1231 23:00:00.0 7 a.cc:1] boom", started_at=datetime(2025, 1, 1, tzinfo=timezone.utc))
    assert hit.time == utc(2024, 12, 31, 23)


@pytest.mark.parametrize("line", ["2024-13-45 99:00:00,000 boom", "boom received at time=1714557603"])
def test_a_time_that_is_impossible_or_in_an_unknown_zone_is_none(line):
    assert hits(line)[0].time is None


def test_the_drivers_own_count_of_repeats_is_added():
    suffix = " [repeated 31x across cluster] (Ray deduplicates logs by default. Set RAY_DEDUP_LOGS=0.)"
    assert [(h.line.text, h.count) for h in hits(f"(f pid=1) boom\n(f pid=2) boom{suffix}")] == [
        ("boom", 1),
        ("boom", 31),
    ]


def test_a_json_record_is_read_as_rays_text_would_be():
    record = {"asctime": "2024-05-01 10:00:00,000", "levelname": "C", "message": 'no "x"\nframe'}
    record |= {"component": "raylet", "filename": "a.cc", "lineno": 3}
    for anchor in ('no "x"', " C "):
        (hit,) = hits(json.dumps(record), Pattern((anchor,), after=1))
        assert hit.window == '[2024-05-01 10:00:00,000 C 0 0] (raylet) a.cc:3: no "x"\nframe'
        assert hit.cite().text == json.dumps(record)


def test_of_a_very_long_line_the_part_around_the_match_is_quoted():
    first, second = hits("x" * 3_000_000 + " boom here " + "y" * 200_000 + "\nboom")
    assert " boom here " in first.cite().text
    assert len(first.cite().text) <= 1000
    assert (first.line.number, second.line.number) == (1, 2)


def test_a_flood_is_counted_exactly_in_few_hits():
    def flood():
        return (stamped(second, "boom").encode() * 250 for second in range(400))

    found = streamed(flood).hits[BOOM]
    assert sum(hit.count for hit in found) == found[-1].line.number == 100_000
    assert max(hit.last_time for hit in found) == utc(2024, 5, 1, 0, 6, 39)
    assert len(found) < 300


def test_what_differs_survives_in_a_flood():
    lines = [stamped(n, f"boom in {4000 + n % 300} with code 1") for n in range(3000)]
    lines[1500] = stamped(1500, "boom in 4000 with code 9")
    found = hits("".join(lines), Pattern(("boom",), r"in (?P<pid>\d+) with code (?P<code>\d)"))
    assert len({hit.groups["pid"] for hit in found}) == 300
    assert [(hit.line.number, hit.count) for hit in found if hit.groups["code"] == "9"] == [(1501, 1)]
    assert sum(hit.count for hit in found) == 3000


def test_a_repeated_line_with_other_neighbours_survives():
    found = hits("boom\nusual\n" * 500 + "boom\nrare\n" + "boom\nusual\n" * 500, Pattern(("boom",), after=1))
    assert [hit.count for hit in found if hit.after[0].text == "rare"] == [1]


def test_past_the_limit_the_count_the_latest_and_each_host_are_kept(monkeypatch):
    monkeypatch.setattr(repeated_hits, "MAX_HITS", 120)
    files = {f"hosts/h{n // 100}/logs/{n}.err": stamped(1000 - abs(n - 250), "boom") for n in range(500)}
    bundle = bundle_of(files)
    found = scan(bundle.members, [BOOM], Clock(bundle.manifest)).hits[BOOM]
    assert len(found) <= 120
    assert sum(hit.count for hit in found) == 500
    assert "250.err" in {hit.member.name for hit in found}
    assert len({hit.member.host for hit in found}) == 5


def test_past_the_limit_lines_of_other_wordings_are_counted_apart(monkeypatch):
    monkeypatch.setattr(repeated_hits, "MAX_HITS", 120)
    found = hits("".join(f"boom {''.join(word)}\n" for word in product("uvwxyz", repeat=4)))
    assert sum(hit.count for hit in found) == 6**4
    assert {hit.count - hit.unlike for hit in found} == {1}
    assert found[-1].line.text == "boom zzzz"


def test_hits_are_in_the_order_of_the_members():
    bundle = bundle_of({f"hosts/h/logs/{n}.err": "x\n" * (n % 5 * 20_000) + "boom" for n in range(30)})
    found = scan(bundle.members, [BOOM], Clock(bundle.manifest)).hits[BOOM]
    assert [hit.member for hit in found] == bundle.members


def test_a_damaged_member_is_searched_as_far_as_it_goes():
    def chunks():
        yield b"boom\n"
        raise OSError("it is truncated")

    result = streamed(chunks)
    assert len(result.hits[BOOM]) == 1
    assert "truncated" in result.problems["hosts/h/logs/raylet.out"]


def test_the_lines_around_evidence_are_found_across_cuts():
    bundle = bundle_of({"hosts/h/logs/a": b"one\ntwo\n" + cuts.marker(7) + b"\x1b[31mten\x1b[0m\neleven"})
    cited = [Evidence("hosts/h/logs/a", line, "") for line in (1, 10, 5, None)]
    assert lines_around(bundle, cited, radius=1) == {
        cited[0]: [(1, "one"), (2, "two")],
        cited[1]: [(10, "ten"), (11, "eleven")],
    }


@pytest.mark.parametrize(("max_bytes", "numbers"), [(8, [11, 12]), (1000, [10, 11, 12])])
def test_a_logs_tail_is_numbered_and_stops_at_a_cut(max_bytes, numbers):
    (member,) = bundle_of({"hosts/h/logs/a": b"one\n" + cuts.marker(8) + b" 10\n 11\n 12\n"}).members
    lines = tail_lines(member, Clock(Manifest()), max_bytes)
    assert [(line.number, line.text) for line in lines] == [(n, f" {n}") for n in numbers]
