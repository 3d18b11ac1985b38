import io
import random
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydoctor.bundle.archive import write_zip
from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.bundle.reader import read_bundle
from raydoctor.bundle.spool import Spool
from raydoctor.bundle.writer import BundleWriter
from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import Redactor
from tests.support.archives import tar_of, zip_of

NAMES = st.text("abé中 -", min_size=1, max_size=5).map("hosts/h/logs/f{}.log".format)
CHUNKS = st.lists(st.text("ab é\r\n\0", max_size=30).map(str.encode), max_size=4)
FILES = {
    f"logs/{name}": random.Random(name).randbytes(300).hex(" ", 4) for name in ("raylet.out", "monitor.log")
}


def contents(bundle):
    return {member.path: member.read() for member in bundle.members if member.is_log}


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.dictionaries(NAMES, CHUNKS, max_size=4))
def test_what_is_written_is_read_back_also_by_zipfile(tmp_path_factory, files):
    path = tmp_path_factory.mktemp("round") / "bundle.zip"
    with BundleWriter(path, Redactor()) as writer:
        for name, chunks in files.items():
            writer.add(name, [b"log\n" * 200, *chunks])
        writer.commit()
    expected = {name: b"log\n" * 200 + b"".join(chunks) for name, chunks in files.items()}
    with open_inputs([str(path)]) as bundle, zipfile.ZipFile(path) as archive:
        assert contents(bundle) == {name: archive.read(name) for name in files} == expected
        assert bundle.manifest.sources == []


@pytest.mark.parametrize("truncated", [False, True])
def test_zip64_is_written_and_read(tmp_path, monkeypatch, truncated):
    # With zipfile's thresholds lowered, every size, offset and count takes its 64-bit form.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 5)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    files = {"manifest.json": b'{"format": 1}', "text/a": b"a" * 100, "text/b": b"b" * 100}
    output, spool = io.BytesIO(), Spool(None)
    write_zip(output, {name: spool.add([content]) for name, content in files.items()})
    spool.close()
    content = output.getvalue()
    assert b"PK\6\6" in content
    (tmp_path / "b.zip").write_bytes(content[: content.index(b"PK\1\2")] if truncated else content)
    assert {member.path: member.read() for member in read_bundle(tmp_path / "b.zip").members} == files


@pytest.mark.parametrize(
    "archive",
    [zip_of(FILES), zip_of(FILES, seekable=False), tar_of(FILES, ""), tar_of({"a.zip": zip_of(FILES)})],
    ids=["zip", "zip from a pipe", "tar", "nested"],
)
def test_a_mangled_archive_is_read_or_refused(tmp_path, archive):
    choose, path = random.Random(0), tmp_path / "input"
    members_read = 0
    for _ in range(100):
        content = bytearray(archive.rstrip(b"\0") + bytes(8))
        for _ in range(choose.randint(1, 4)):
            content[choose.randrange(len(content))] = choose.choice([0, 255, choose.randrange(256)])
        path.write_bytes(content[: choose.choice([None, choose.randrange(len(content))])])
        try:
            with open_inputs([str(path)]) as bundle:
                members_read += len(contents(bundle))
        except (RaydoctorError, OSError):
            continue
    assert members_read
