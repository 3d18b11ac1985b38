import os
from collections import defaultdict

import pytest

from raydoctor.probe.log_files import follow


class Followed:
    """A folder and all that a follower has sent of it."""

    def __init__(self, folder):
        self.folder, self.frames = folder, []
        self.look = follow.Follower(str(folder), self.frames.append).look

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def texts(self):
        """By each file's last name."""
        names, texts = {}, defaultdict(str)
        for kind, meta, data in self.frames:
            names[meta["id"]] = meta["name"] + " (gone)" * (kind == "gone")
            texts[meta["id"]] += f"<{meta['lines']} lines>" if kind == "gap" else data.decode()
        return {names[key]: text for key, text in texts.items()}


@pytest.fixture
def logs(tmp_path):
    followed = Followed(tmp_path)
    followed.append("raylet.out", "one\n")
    followed.look()
    return followed


def test_each_line_is_sent_once_and_only_when_whole(logs):
    logs.append("raylet.out", "two\nthr")
    logs.look()
    logs.look()
    assert logs.texts() == {"raylet.out": "one\ntwo\n"}
    logs.append("raylet.out", "ee\n")
    logs.look()
    assert logs.texts() == {"raylet.out": "one\ntwo\nthree\n"}


@pytest.mark.parametrize("moved_to", ["raylet.out.1", "old/raylet.out"])
def test_a_rotated_file_is_read_to_its_end(logs, moved_to):
    logs.append("raylet.out", "two\n")
    (logs.folder / "old").mkdir()
    (logs.folder / "raylet.out").rename(logs.folder / moved_to)
    logs.append("raylet.out", "three\n")
    logs.look()
    assert logs.texts() == {moved_to: "one\ntwo\n", "raylet.out": "three\n"}


@pytest.mark.parametrize("text", ["x\n", "longer than it was\n"])
def test_a_truncated_file_begins_again(logs, text):
    (logs.folder / "raylet.out").write_text(text)
    logs.look()
    assert logs.texts() == {"raylet.out (gone)": "one\n", "raylet.out": text}


def test_a_deleted_file_is_gone(logs):
    (logs.folder / "raylet.out").unlink()
    logs.look()
    logs.look()
    assert logs.texts() == {"raylet.out (gone)": "one\n"}


def test_the_middle_of_a_flood_is_skipped_and_counted(logs, monkeypatch):
    monkeypatch.setattr(follow, "LOOK_BYTES", 10_000)
    logs.append("raylet.out", "".join(f"line {number}\n" for number in range(2, 50_001)))
    logs.look()
    head, rest = logs.texts()["raylet.out"].split("<")
    skipped, tail = rest.split(" lines>")
    assert len(head + tail) <= 10_010
    assert tail.startswith(f"line {head.count(chr(10)) + int(skipped) + 1}\n")
    assert tail.endswith("line 50000\n")


def test_links_and_pipes_are_left_alone(logs):
    (logs.folder / "link.log").symlink_to(logs.folder / "raylet.out")
    os.mkfifo(logs.folder / "pipe.log")
    logs.look()
    assert logs.texts() == {"raylet.out": "one\n"}
