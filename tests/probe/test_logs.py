import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydoctor.probe.log_files.excerpts import Log, Omission, choose
from raydoctor.probe.protocol import Output
from raydoctor.probe.steps import listing, logs


class MemoryLog(Log):
    def __init__(self, content, name="a.log"):
        super().__init__(name, len(content), 1)
        self.content = content

    def read(self, start, end):
        return self.content[start:end]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([b"", b"short", b"x" * 300]), max_size=40), st.booleans(), st.data())
def test_any_ranges_give_whole_lines_and_account_for_the_rest(lines, final_newline, data):
    log = MemoryLog(b"\n".join(lines) + b"\n" * final_newline)
    edges = sorted(data.draw(st.sets(st.integers(0, log.size), max_size=8)))
    log.kept = list(zip(edges[::2], edges[1::2], strict=False))
    remaining = log.content.splitlines(keepends=True)
    for piece in log.pieces():
        count = piece.lines if isinstance(piece, Omission) else len(piece.splitlines())
        assert isinstance(piece, Omission) or piece == b"".join(remaining[:count])
        assert 0 < count <= len(remaining)
        del remaining[:count]
    assert remaining == []


def test_a_rare_error_is_kept_before_the_repeats_of_a_common_one():
    lines = [b"Error: again %d %s\n" % (n, os.urandom(20).hex().encode()) for n in range(50_000)]
    lines[1500] = b"Error: something new\n"
    lines[30_000] = b"Check failed: rare\n"
    log, offset = MemoryLog(b"".join(lines)), 0
    for line in lines:
        log.note(line[:6], offset)
        offset += len(line)
    choose([log], 60_000)
    kept = b"".join(piece for piece in log.pieces() if not isinstance(piece, Omission))
    assert all(lines[number] in kept for number in (0, 1500, 30_000, -1))


@pytest.mark.parametrize(
    "line",
    [b"x " * 5000 + b"needle", b"needle" + b" x" * 10_000, b"\r 50%|#####     | 5/10" * 20_000 + b"needle"],
    ids=["late in a record", "early in a record", "after a progress bar"],
)
def test_evidence_in_a_long_line_is_kept_at_its_number(line):
    noise = os.urandom(200_000).hex("\n", 20).encode() + b"\n"
    log = MemoryLog(noise + line + b"\n" + noise)
    log.note(b"needle", log.content.index(b"needle"))
    choose([log], 30_000)
    kept = b"".join(b"\n" * piece.lines if isinstance(piece, Omission) else piece for piece in log.pieces())
    assert b"needle" in kept.split(b"\n")[noise.count(b"\n")]


def list_folder(folder):
    frames = []
    listing.list_logs(str(folder), None, Output(frames.append))
    return [{**entry, "weight": 1, "traces_only": False} for entry in json.loads(frames[0].data)["logs"]]


def send(entries, budget):
    frames = []
    logs.run(
        {"logs": entries, "seconds": 60, "literals": ["needle"], "budget": budget}, Output(frames.append)
    )
    return frames


def test_links_and_fifos_are_passed_over_and_a_moved_file_is_followed(tmp_path):
    (tmp_path / "worker-1.out").write_text("output\n")
    (tmp_path / "link.log").symlink_to("/etc/passwd")
    os.mkfifo(tmp_path / "pipe.log")
    entries = list_folder(tmp_path)
    (tmp_path / "old").mkdir()
    (tmp_path / "worker-1.out").rename(tmp_path / "old/worker-1.out")
    assert [frame.data for frame in send(entries, None) if frame.data] == [b"output\n"]


def test_without_grep_heads_and_tails_are_sent_and_the_gap_is_named(tmp_path, monkeypatch):
    (tmp_path / "raylet.out").write_text(f"first\n{os.urandom(200_000).hex(chr(10), 20)}\nlast\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    frames = send(list_folder(tmp_path), 20_000)
    assert [frame.kind for frame in frames] == [
        "log_start",
        "log_data",
        "log_cut",
        "log_data",
        "log_end",
        "outcome",
    ]
    assert frames[1].data.startswith(b"first\n")
    assert frames[3].data.endswith(b"last\n")
    assert "only their head and tail" in frames[-1].meta["reason"]
