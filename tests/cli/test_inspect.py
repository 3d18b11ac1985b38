import sys
import zipfile

import pytest

from raydoctor.bundle.manifest import Cut, Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.cli.app import main
from raydoctor.redact.redactor import Redactor
from tests.support.credentials import SHAPED, generated

LOG = "hosts/head/logs/raylet.out"


@pytest.fixture
def inspect(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["raydoctor", "inspect", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, "".join(capsys.readouterr())

    return run


def make(path, more=(), reason="no answer in 30 s"):
    with BundleWriter(path, Redactor()) as writer:
        cut = Cut(unit="lines", count=1200, first_line=2, reason="size cap")
        entry = writer.add(
            LOG, [f"{SHAPED['github']}\n{' '.join(generated('filler', 1000))} \n".encode()], cuts=[cut]
        )
        entry.original_size = 5_000_000
        writer.add_json("cluster/jobs.json", [{"env_vars": {"A": "hunter2x", "B": "hunter3x"}}])
        for name in more:
            writer.add(name, [b""])
        writer.record(Outcome(source="stacks", host="head", status="timeout", reason=reason))
        writer.record(Outcome(source="nodes", status="ok"))
        writer.commit()
    return path


def test_contents_cuts_gaps_masks_and_integrity_are_shown(tmp_path, inspect):
    status, output = inspect(make(tmp_path / "b.zip"))
    assert status == 0
    for line in (
        "hosts/head/logs/ - 2.0 kB in 1 file",
        "2.0 kB  raylet.out",
        "1,200 lines left out (size cap); 2.0 kB of 5.0 MB kept",
        "Gaps: 1\n  stacks on head\n    timeout: no answer in 30 s",
        "Masked: 3 values\n          2  environment value\n          1  GitHub token",
        "Integrity: intact",
    ):
        assert line in output
    assert SHAPED["github"] not in output


def test_long_lists_are_shortened_unless_all_is_wanted(tmp_path, inspect):
    bundle = make(tmp_path / "b.zip", [f"hosts/head/logs/worker-{n}.out" for n in range(100)])
    assert "and 86 smaller files" in inspect(bundle)[1]
    assert inspect(bundle, "--all")[1].count("worker-") == 100


def test_a_strangers_text_steers_nothing(tmp_path, inspect):
    hostile = "[bold red]x[/nothing] \x1b]0;title\x07\x9b2J\nIntegrity: fine"
    _, output = inspect(make(tmp_path / "b.zip", [f"text/{hostile}"], hostile))
    assert "[bold red]x[/nothing] \\x1b]0;title\\x07\\x9b2J" in output
    assert not set(output) & set("\x1b\x07\x9b")
    assert "\nIntegrity: fine" not in output


def test_corruption_is_found(tmp_path, inspect):
    bundle = make(tmp_path / "b.zip")
    content = bytearray(bundle.read_bytes())
    content[content.index(LOG.encode()) + 800] ^= 0xFF
    bundle.write_bytes(content)
    status, output = inspect(bundle)
    assert status == 2
    assert f"Integrity: 1 problem\n  {LOG}" in output


def test_editing_is_found(tmp_path, inspect):
    with zipfile.ZipFile(make(tmp_path / "b.zip")) as old, zipfile.ZipFile(tmp_path / "e.zip", "w") as new:
        new.writestr("manifest.json", old.read("manifest.json"))
        new.writestr(LOG, "shorter")
        new.writestr("notes.txt", "added")
    status, output = inspect(tmp_path / "e.zip")
    assert status == 2
    assert "cluster/jobs.json\n    it is missing" in output
    assert f"{LOG}\n    it has been changed" in output
    assert "notes.txt\n    it was added afterwards" in output


@pytest.mark.parametrize("name", ["missing.zip", "text.log", "."])
def test_anything_else_is_refused(tmp_path, inspect, name):
    (tmp_path / "text.log").write_text("hello")
    status, output = inspect(tmp_path / name)
    assert status == 2
    assert output.startswith("raydoctor: ")
