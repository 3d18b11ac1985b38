import json
import os
import zipfile
from pathlib import Path

import pytest

from raydoctor.bundle.archive import write_atomically
from raydoctor.bundle.integrity import Integrity, check_integrity
from raydoctor.bundle.reader import read_bundle
from raydoctor.bundle.writer import BundleWriter
from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import RedactionError, Redactor


def contents(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_source_that_breaks_off_leaves_nothing_in_the_zip(tmp_path):
    def lost():
        yield b"first half\n"
        raise EOFError

    with BundleWriter(tmp_path / "b.zip", Redactor()) as writer:
        with pytest.raises(EOFError):
            writer.add("lost.log", lost())
        writer.add("whole.log", [b"one\n", b"two\n"])
        assert writer.projected_size() >= writer.commit() == (tmp_path / "b.zip").stat().st_size
    assert list(contents(tmp_path / "b.zip")) == ["manifest.json", "whole.log"]
    assert contents(tmp_path / "b.zip")["whole.log"] == b"one\ntwo\n"


def test_a_file_that_cannot_be_masked_is_left_out_and_listed(tmp_path):
    class Failing(Redactor):
        def stream(self, chunks):
            yield b"masked so far\n"
            raise RedactionError("unknown encoding")

    with BundleWriter(tmp_path / "b.zip", Failing()) as writer:
        assert writer.add("odd.log", [b"?"]) is None
        writer.commit()
    (manifest,) = contents(tmp_path / "b.zip").values()
    assert "unknown encoding" in json.loads(manifest)["sources"][0]["reason"]


def test_files_whose_names_mask_alike_are_both_kept(tmp_path):
    with BundleWriter(tmp_path / "b.zip", Redactor([r"acct-\d+"])) as writer:
        writer.add("acct-1.log", [b"one"])
        writer.add("acct-2.log", [b"two"])
        writer.commit()
    files = contents(tmp_path / "b.zip")
    assert b"acct-" not in files.pop("manifest.json")
    assert sorted(files.values()) == [b"one", b"two"]


def test_an_earlier_bundle_survives_a_run_that_does_not_finish(tmp_path):
    with BundleWriter(tmp_path / "b.zip", Redactor()) as writer:
        writer.commit()
    earlier = (tmp_path / "b.zip").read_bytes()
    with BundleWriter(tmp_path / "b.zip", Redactor()) as writer:
        writer.add("a.log", [b"text"])
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("b.zip", earlier)]


def test_a_file_that_is_not_a_bundle_is_not_replaced(tmp_path):
    (tmp_path / "train.log").write_text("step 1")
    with pytest.raises(RaydoctorError, match="would overwrite"):
        BundleWriter(tmp_path / "train.log", Redactor())


def test_a_missing_folder_is_refused_before_any_work(tmp_path):
    with pytest.raises(RaydoctorError, match="No such file"):
        BundleWriter(tmp_path / "missing/b.zip", Redactor())


def test_a_pipe_is_not_replaced_by_the_bundle(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(RaydoctorError, match="not a plain file"):
        BundleWriter(tmp_path / "pipe", Redactor())


def test_odd_file_names_do_not_look_like_damage(tmp_path):
    with BundleWriter(tmp_path / "b.zip", Redactor()) as writer:
        for name in ("a\\b.log", "a\nb.log", "a\tb.log"):
            writer.add(f"hosts/a/logs/{name}", [b"text"])
        writer.commit()
    bundle = read_bundle(tmp_path / "b.zip")
    assert (len(bundle.manifest.files), check_integrity(bundle)) == (3, Integrity())


def test_two_bundles_with_one_default_name_are_both_kept(tmp_path):
    writers = [BundleWriter(tmp_path / "b.zip", Redactor(), overwrite=False) for _ in range(2)]
    for number, writer in enumerate(writers):
        with writer:
            writer.add("a.log", [b"%d" % number])
            writer.commit()
    assert [writer.destination.name for writer in writers] == ["b.zip", "b-2.zip"]
    assert [contents(writer.destination)["a.log"] for writer in writers] == [b"0", b"1"]


def test_a_name_is_not_taken_while_the_bundle_is_written(tmp_path):
    path = tmp_path / "b.zip"
    write_atomically(path, lambda file: file.write(b"early" if path.exists() else b"whole"), replace=False)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("b.zip", b"whole")]


@pytest.mark.parametrize("replace", [True, False])
def test_a_relative_name_is_resolved_once(tmp_path, monkeypatch, replace):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    name, _ = write_atomically(Path("b.zip"), lambda file: monkeypatch.chdir(elsewhere) or 0, replace)
    assert (name, list(tmp_path.rglob("*.zip"))) == (Path("b.zip"), [tmp_path / "b.zip"])
