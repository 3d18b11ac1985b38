"""The size cap, through `collect --session-dir` and `redact` on real files."""

import json
import random
import zipfile
from itertools import accumulate

import pytest

from raydoctor.bundle import cuts
from tests.support.analysis import ROOT, diagnose_path, only
from tests.support.bundles import Collected
from tests.support.commands import raydoctor

WORKER = f"worker-{'ab' * 28}-01000000-4242.err"
CRASH = """\
*** SIGSEGV received at time=1700000000 on cpu 3 ***
PC: @     0x7f1ed49b1a80  (unknown)  decode_frame
    @     0x7f1ed0f80900       3392  (unknown)
Fatal Python error: Segmentation fault

Stack (most recent call first):
  File "/app/video.py", line 41 in decode
"""
DISK_FULL = (
    "[2023-11-14 22:13:20,000 E 77 99] (raylet) file_system_monitor.cc:111: /tmp/ray/session_x is over 95%"
    " full, available space: 1073741824; capacity: 107374182400. Object creation will fail if spilling is"
    " required.\n"
)
LINES = 40_000


def noise(count, seed):
    """Lines that compress badly. Ids in place of the numbers would be slow to mask."""
    draw = random.Random(seed).random
    return "".join(f"step {n} loss {draw():.14f} {draw():.14f} {draw():.14f}\n" for n in range(count))


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray") / "session_2023-11-14_22-00-00_000000_1"
    (folder / "logs").mkdir(parents=True)
    marked = noise(LINES // 2, 1) + ":actor_name:Decoder\n" + noise(LINES // 2, 2)
    (folder / "logs" / WORKER).write_text(marked + CRASH + noise(LINES, 3))
    (folder / "logs/raylet.out").write_text(noise(LINES, 4) + DISK_FULL + noise(LINES, 5))
    for pid in range(20):
        chatter = noise(2000, pid) + "ValueError: the same again\n" * 2000
        (folder / f"logs/worker-{pid:056x}-01000000-{pid}.out").write_text(chatter)
    return folder


def collected(session, output, *options):
    return raydoctor("collect", "--session-dir", session, "-o", output, *options)


def redacted(session, output, *options):
    return raydoctor("redact", session, "-o", output, *options)


def cut_twice(session, output, *options):
    collected(session, output.with_name("first.zip"), "--max-size=1MB")
    return redacted(output.with_name("first.zip"), output, *options)


@pytest.fixture(scope="module", params=[collected, redacted, cut_twice])
def capped(request, session, tmp_path_factory):
    bundle = tmp_path_factory.mktemp("out") / "bundle.zip"
    assert "--max-size 0 keeps everything" in request.param(session, bundle, "--max-size=300kB").stderr
    return bundle


def member(bundle, name):
    with zipfile.ZipFile(bundle) as archive:
        return archive.read(next(path for path in archive.namelist() if path.endswith(name))).decode()


def test_the_cap_holds_and_is_mostly_used(capped):
    assert 265_000 < capped.stat().st_size <= 300_000


def test_buried_faults_keep_their_findings_actor_and_line_numbers(capped):
    report = diagnose_path(capped)
    crash = only(report, "native-crash")
    assert "Decoder" in crash.title + crash.summary
    assert LINES + 2 in [evidence.line for evidence in crash.evidence]
    assert only(report, "disk-full").evidence[0].line == LINES + 1


def test_every_kept_line_stands_at_its_original_number(capped, session):
    original, number = (session / "logs/raylet.out").read_text().splitlines(), 0
    for line in member(capped, "raylet.out").splitlines():
        assert cuts.is_marker(line) or line == original[number]
        number += cuts.lines_cut(line) or 1
    assert number == len(original)


def test_the_manifest_lists_the_cuts(capped, session):
    entry = next(e for e in json.loads(member(capped, "manifest.json"))["files"] if "raylet" in e["path"])
    kept = [line for line in member(capped, "raylet.out").splitlines() if not cuts.is_marker(line)]
    assert len(kept) + sum(cut["count"] for cut in entry["cuts"]) == 2 * LINES + 1
    assert entry["original_size"] == (session / "logs/raylet.out").stat().st_size


def test_system_logs_get_more_room_than_chatty_workers(capped):
    assert len(member(capped, "raylet.out")) > 4 * len(member(capped, "-7.out"))


@pytest.mark.parametrize("name", ["ray-2.60.zip", "ray-2.9.zip"])
def test_the_smallest_cap_keeps_every_cited_line_of_a_real_cluster(name, tmp_path):
    source = ROOT / "fixtures/bundles" / name
    redacted(source, tmp_path / "small.zip", "--max-size=100kB")
    assert 85_000 < (tmp_path / "small.zip").stat().st_size <= 100_000
    whole, small = diagnose_path(source), diagnose_path(tmp_path / "small.zip")
    assert only(small, "native-crash").title == only(whole, "native-crash").title
    files = Collected(tmp_path / "small.zip").files
    cited = [line for finding in whole.findings for line in finding.evidence if "/logs/" in line.file]
    assert cited
    for line in cited:
        numbers = accumulate(
            (cuts.lines_cut(text) or 1 for text in files[line.file].decode().split("\n")), initial=1
        )
        kept = dict(zip(numbers, files[line.file].decode().split("\n"), strict=False))
        assert not cuts.is_marker(kept[line.line])


def test_no_cap_keeps_everything_and_can_stream(session, tmp_path):
    result = raydoctor("collect", "--session-dir", session, "--max-size=0", "-o", "-", text=False)
    (tmp_path / "piped.zip").write_bytes(result.stdout)
    assert member(tmp_path / "piped.zip", WORKER) == (session / "logs" / WORKER).read_text()


@pytest.mark.parametrize("make", [collected, redacted])
def test_no_user_logs_keeps_only_the_trace_and_its_marker(make, session, tmp_path):
    make(session, tmp_path / "b.zip", "--no-user-logs")
    kept = [line for line in member(tmp_path / "b.zip", WORKER).splitlines() if not cuts.is_marker(line)]
    assert kept == [":actor_name:Decoder", *CRASH.splitlines()]
    assert member(tmp_path / "b.zip", "raylet.out") == (session / "logs/raylet.out").read_text()


@pytest.mark.parametrize(("size", "complaint"), [("2kB", "at least 100.0 kB"), ("lots", "such as 10MB")])
def test_a_cap_that_cannot_work_is_refused(size, complaint, session, tmp_path):
    result = raydoctor("collect", "--session-dir", session, "--max-size", size, cwd=tmp_path, status=2)
    assert complaint in result.stderr
    assert not list(tmp_path.iterdir())
