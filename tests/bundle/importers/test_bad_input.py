"""A stranger's files, through the command line, under a memory cap and a time limit."""

import gzip
import io
import json
import os
import random
import struct
import subprocess
import sys
import tarfile
import zipfile
from functools import reduce
from itertools import chain, repeat

import pytest

from raydoctor.bundle.archive import write_zip
from raydoctor.bundle.importers.compression import zstd
from raydoctor.bundle.importers.limits import MAX_FILES
from raydoctor.bundle.spool import Spool
from tests.support.analysis import ROOT, diagnose_path
from tests.support.archives import folder_of, tar_of, zip_of

FAULT = b"ray::load() (pid=7, ip=10.0.0.7)\nModuleNotFoundError: No module named 'pyarrow'\n"
NOISE = random.Random(0).randbytes(100_000)
FILLER = NOISE.hex("\n", 40)
LOGS = {"logs/raylet.err": FAULT, "logs/raylet.out": FILLER}
SLOW_UNITS = (b"(", b"(a", b" ", b"1 ", b"[1", b"\\", b"> ", b"`")
MEGABYTE = b"x" * 1_000_000


def bundle(files=None, **manifest):
    document = json.dumps({"format": 1, "tool_version": "1"} | manifest)
    return zip_of({"manifest.json": document, "hosts/h/logs/raylet.err": FAULT} | (files or {}))


def flipped(content, place):
    return (
        content[:place] + bytes(byte ^ 0xFF for byte in content[place : place + 20]) + content[place + 20 :]
    )


def special(kind, **fields):
    info = tarfile.TarInfo()
    info.type = kind
    for name, value in fields.items():
        setattr(info, name, value)
    return info


def with_last_entry(content, offset, form, value):
    """Change a field of the zip directory's last entry."""
    changed = bytearray(content)
    struct.pack_into(form, changed, content.rindex(b"PK\1\2") + offset, value)
    return bytes(changed)


def with_entries_repeated(content, times):
    """The last member's data is named many times over, as in the best known zip bombs."""
    first, last, end = content.index(b"PK\1\2"), content.rindex(b"PK\1\2"), content.rindex(b"PK\5\6")
    directory = content[first:end] + content[last:end] * times
    return content[:first] + directory + struct.pack("<4s8xII2x", b"PK\5\6", len(directory), first)


def zip_with_long_line():
    output, spool = io.BytesIO(), Spool(None)
    write_zip(output, {"logs/raylet.err": spool.add(chain(repeat(MEGABYTE, 600), [b"\n" + FAULT]))})
    spool.close()
    return output.getvalue()


def tar_header(kind, size):
    return special(kind, name="logs/raylet.out", size=size).tobuf(tarfile.GNU_FORMAT)


def special_files(folder):
    folder_of(folder, LOGS | {"logs/core": NOISE})
    os.mkfifo(folder / "logs/gcs_server.out")
    (folder / "logs/monitor.log").symlink_to("/dev/zero")
    (folder / "logs/loop").symlink_to(folder)


# Each of these still yields the fault, and a gap that holds this text.
PARTLY_READ = {
    "truncated zip": (lambda: zip_of(LOGS)[:-30_000], "truncated"),
    "truncated zip from a pipe": (lambda: zip_of(LOGS, seekable=False)[:-30_000], "truncated"),
    "truncated stored zip": (lambda: zip_of(LOGS, zipfile.ZIP_STORED, seekable=False)[:-30_000], "truncated"),
    "zip cut inside the member": (
        lambda: zip_of({"raylet.err": FAULT + FILLER.encode()})[:50_000],
        "truncated",
    ),
    "truncated bundle": (lambda: bundle({"hosts/h/logs/raylet.out": FILLER})[:-30_000], "truncated"),
    "corrupt member": (lambda: flipped(zip_of(LOGS), 50_000), "raylet.out"),
    "corrupt directory": (lambda: zip_of(LOGS).replace(b"PK\1\2", b"XXXX"), "corrupt"),
    "wrong offset": (lambda: with_last_entry(zip_of(LOGS), 42, "<I", 2**31), "raylet.out"),
    "encrypted member": (lambda: with_last_entry(zip_of(LOGS), 8, "<H", 1), "encrypted"),
    "unknown method": (lambda: with_last_entry(zip_of(LOGS), 10, "<H", 9), "method"),
    "link in a zip": (lambda: with_last_entry(zip_of(LOGS), 38, "<I", 0o120777 << 16), "link"),
    "truncated tar": (lambda: tar_of(LOGS, "")[:50_000], "truncated"),
    "truncated tar.gz": (lambda: tar_of(LOGS)[:50_000], "truncated"),
    "truncated gzip": (lambda: gzip.compress(FAULT + FILLER.encode())[:50_000], "truncated"),
    "truncated zstd": (lambda: zstd.compress(FAULT + FILLER.encode())[:-1000], "truncated"),
    "corrupt tar header": (lambda: flipped(tar_of(LOGS, ""), 1024), "corrupt"),
    "corrupt nested archive": (
        lambda: tar_of(LOGS | {"node.tar.gz": b"\x1f\x8b\x08" + NOISE}),
        "node.tar.gz",
    ),
    "zip bomb": (lambda: with_last_entry(zip_of(LOGS), 24, "<I", 4_000_000_000), "limit"),
    "zip bomb that hides its size": (lambda: with_last_entry(zip_of(LOGS), 24, "<I", 10), "declared size"),
    "overlapping zip bomb": (lambda: with_entries_repeated(zip_of(LOGS), 5000), "overlaps"),
    "tar bomb": (lambda: tar_of(LOGS, "")[:1024] + tar_header(tarfile.REGTYPE, 10**15), "limit"),
    "huge tar header": (lambda: tar_of(LOGS, "")[:1024] + tar_header(tarfile.XHDTYPE, 10**10), "too large"),
    "link in a tar": (lambda: tar_of(LOGS | {"x": special(tarfile.SYMTYPE, linkname="/etc")}), "link"),
    "device in a tar": (lambda: tar_of(LOGS | {"x": special(tarfile.CHRTYPE)}), "special file"),
    "special files in a folder": (special_files, "gcs_server.out"),
    "manifest that is no JSON": (lambda: bundle({"manifest.json": '{"format": 1, "hos'}), "manifest.json"),
    "manifest of wrong types": (lambda: bundle(hosts=[{"name": 3}, 7], sources="x", live=[]), "wrong type"),
    "table that is no JSON": (lambda: bundle({"cluster/nodes.json": NOISE}), "nodes.json"),
    "table of wrong types": (
        lambda: bundle({"cluster/actors.json": '[{"actor_id": []}, {}]'}),
        "actors.json",
    ),
    "deep JSON": (lambda: bundle({"cluster/nodes.json": "[" * 100_000 + "]" * 100_000}), "nodes.json"),
    "deep row": (
        lambda: bundle({"cluster/jobs.json": "[" + '{"a":' * 700 + "1" + "}" * 700 + "]"}),
        "jobs.json",
    ),
    "huge table": (lambda: with_last_entry(bundle({"cluster/tasks.json": "[]"}), 24, "<I", 10**9), "limit"),
}
# These yield the fault.
READ = {
    "paths that climb": lambda: zip_of({"../../up/raylet.err": FAULT, "/abs/raylet.out": "", "C:\\a": "x"}),
    "paths that climb in a tar": lambda: tar_of({"../escaped/raylet.err": FAULT, "/abs/\x1b[2J": "x"}),
    "zstd log": lambda: zstd.compress(b"starting\n") + zstd.compress(FAULT),
    "zstd log in a tar.zst": lambda: zstd.compress(tar_of({"logs/raylet.err.zst": zstd.compress(FAULT)}, "")),
    "600 MB line": zip_with_long_line,
    "noise in a log": lambda: zip_of({"raylet.err": NOISE + b"\n" + FAULT + NOISE}),
    "zeros before a log": lambda: bytes(100_000) + FAULT,
    "impossible times": lambda: bundle(
        started_at="0001-01-01T00:00:00", hosts=[{"name": "h", "utc_offset": 10**18, "clock_offset": 1e308}]
    ),
    "lines made to be slow": lambda: FAULT + b"".join(unit * 30_000 + b" Error: \n" for unit in SLOW_UNITS),
}
# These are refused with this text.
REFUSED = {
    "empty file": (lambda: b"", "is empty"),
    "empty folder": (lambda folder: folder.mkdir(), "is empty"),
    "empty zip": (lambda: zip_of({}), "is empty"),
    "missing file": (lambda path: None, "No such file"),
    "dangling link": (lambda path: path.symlink_to("/tmp/ray/session_gone"), "link to /tmp/ray/session_gone"),
    "device": (lambda path: path.symlink_to("/dev/zero"), "not a file"),
    "binary noise": (lambda: NOISE, "neither text nor"),
    "7-Zip": (lambda: b"7z\xbc\xaf\x27\x1c" + NOISE, "7-Zip"),
    "corrupt zstd": (lambda: b"\x28\xb5\x2f\xfd" + NOISE, "corrupt"),
    "zstd bomb": (lambda: zstd.compress(MEGABYTE * 10) * 1000, "limit"),
    "newer bundle": (lambda: bundle(format=2, hosts={"laid out": "anew"}), "upgrade raydoctor"),
    "gzip bomb": (lambda: gzip.compress(gzip.compress(MEGABYTE * 10) * 1000), "limit"),
    "deep nesting": (
        lambda: reduce(lambda inner, _: zip_of({"a.zip": inner}), range(20), FAULT),
        "layers deep",
    ),
    "too many members": (lambda: with_entries_repeated(zip_of({"a": ""}), MAX_FILES), "100,000 files"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("bad")
    inputs, work = root / "inputs", root / "a/b/work"
    inputs.mkdir()
    work.mkdir(parents=True)
    makers = READ | {name: make for name, (make, _) in (PARTLY_READ | REFUSED).items()}
    for name, make in makers.items():
        if make.__code__.co_argcount:
            make(inputs / name)
        else:
            (inputs / name).write_bytes(make())
    before = set(root.rglob("*"))
    command = [sys.executable, "-m", "tests.support.capped", *(str(inputs / name) for name in makers)]
    env = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(work)}
    outcomes = json.loads(
        subprocess.run(command, cwd=work, env=env, check=True, stdout=subprocess.PIPE).stdout
    )
    assert set(root.rglob("*")) == before, "something was written"
    return {name: outcomes[str(inputs / name)] for name in makers}


def report_of(result):
    assert (result["status"], result["stderr"]) == (0, "")
    report = json.loads(result["stdout"])
    assert [finding["rule"] for finding in report["findings"]] == ["import-failed"]
    assert not [entry for entry in report["not_checked"] if "crashed" in entry["reason"]]
    return report


@pytest.mark.parametrize("name", PARTLY_READ)
def test_what_is_readable_is_used_and_the_rest_is_a_gap(results, name):
    gaps = json.dumps(report_of(results[name])["gaps"])
    assert PARTLY_READ[name][1] in gaps.replace(name, "")


@pytest.mark.parametrize("name", READ)
def test_odd_input_is_read(results, name):
    cited = report_of(results[name])["findings"][0]["evidence"][0]
    assert "No module named" in cited["text"]
    assert ".." not in cited["file"]


@pytest.mark.parametrize("name", REFUSED)
def test_unusable_input_is_refused_with_the_cause(results, name):
    result = results[name]
    assert (result["status"], result["stdout"], result["stderr"].count("\n")) == (2, "", 1)
    assert REFUSED[name][1] in result["stderr"].replace(name, "", 1)


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_jobs_results_are_not_gaps_but_other_binary_files_are(tmp_path, is_packed):
    results = ["events.out.tfevents.1700000000.gpu1", "videos/0.mp4", "checkpoint_1/model.pt"]
    files = dict.fromkeys([*results, "trace.dat"], NOISE) | {"from-base.pt/job.log": FAULT}
    files["checkpoint_3/checkpoint-3"] = b"\x80\x04" + NOISE
    if is_packed:
        (tmp_path / "job").write_bytes(tar_of(files))
    else:
        folder_of(tmp_path / "job", files)
    report = diagnose_path(tmp_path / "job")
    assert [finding.rule for finding in report.findings] == ["import-failed"]
    assert [gap.source.rpartition("/")[2] for gap in report.gaps] == ["trace.dat"]
