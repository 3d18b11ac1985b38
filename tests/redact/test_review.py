import base64
import pickle

import pytest

from raydoctor.bundle import review
from raydoctor.bundle.manifest import Cut
from raydoctor.bundle.writer import BundleWriter
from raydoctor.redact.redactor import Redactor
from tests.support.credentials import generated, hexadecimal

KEY = generated("review", 32)
LOG = "hosts/head/logs/worker-1.out"


@pytest.fixture
def writer(tmp_path):
    with BundleWriter(tmp_path / "b.zip", Redactor(anonymize=True)) as writer:
        yield writer


def contents(writer):
    return {member.path: member.read().decode() for member in writer.staged().members}


def test_what_a_later_file_reveals_is_removed_from_earlier_files(writer):
    cuts = [Cut(unit="lines", count=5, first_line=2, reason="size cap")]
    writer.add(
        "hosts/10.0.0.7/logs/gpu-b7.log", [f"{KEY} on gpu-b7\n".encode()], cuts=cuts
    ).original_size = 99
    writer.add_json("hosts/10.0.0.7/host.json", {"note": f"{KEY} gpu-b7"})
    writer.add(LOG, [f"api_key={KEY}\nsrun: error: gpu-b7: task 0: Killed\n".encode()])
    review.mask_again(writer)
    texts = contents(writer)
    assert texts["hosts/198.18.0.1/logs/anon-host-1.log"] == "[masked] on anon-host-1\n"
    assert '"[masked] anon-host-1"' in texts["hosts/198.18.0.1/host.json"]
    assert [(entry.cuts, entry.original_size) for entry in writer.staged().manifest.files] == [
        ([], None),
        (cuts, 99),
        ([], None),
    ]


def test_a_password_that_one_frame_names_is_masked_in_the_others(writer):
    writer.add(LOG, [b"args = ('db1', 'Summer2024x')\npassword = 'Summer2024x'\n"])
    review.mask_again(writer)
    assert contents(writer)[LOG] == "args = ('db1', '[masked]')\npassword = '[masked]'\n"


@pytest.mark.parametrize("size", [0, 1000, 200_000])
def test_a_pickled_exception_is_masked(writer, size):
    pickled = base64.b64encode(
        pickle.dumps(ValueError(*(f"{n} {KEY}" for n in range(size // 30 + 1))), 5)
    ).decode()
    writer.add_json("cluster/actors.json", [{"death_cause": {"serialized_exception": pickled}}])
    assert '"serialized_exception":"[masked]"' in contents(writer)["cluster/actors.json"]


def test_a_command_in_a_table_is_searched_as_a_whole(writer):
    writer.add_json("hosts/head/processes.json", [{"cmdline": ["docker", "login", "-p", "hunter2x", "reg"]}])
    assert '["docker","login","-p","[masked]","reg"]' in contents(writer)["hosts/head/processes.json"]


@pytest.mark.parametrize("value", [KEY, hexadecimal(1, 32), hexadecimal(2, 40), hexadecimal(3, 64)])
def test_a_value_that_looks_generated_is_listed_once_with_its_line(writer, value):
    writer.add(LOG, [b"step\n" * 100_000, f"using {value}\nagain {value}".encode()])
    [note] = review.review_notes(writer.staged())
    assert note.splitlines()[1:] == [f"  {LOG}:100001: {value[:6]}... ({len(value)} characters)"]


@pytest.mark.parametrize(
    "line",
    [
        f"node {hexadecimal(1, 56)} actor {hexadecimal(2, 24)}01000000 task {hexadecimal(3, 48)}",
        f"commit {hexadecimal(4, 40)} sha256:{hexadecimal(5, 64)} request_id={KEY}",
        f"/cache/snapshots/{hexadecimal(6, 40)}/config.json cmpl-{hexadecimal(7, 32)}",
        "raysubmit_Xk3jd8FhQ2mZp9Lw _ZN3ray4core10CoreWorker3GetERKSt6vectorINS_8ObjectIDE",
        "Qwen2VLForConditionalGeneration DeepSeek-R1-Distill-Qwen-32B",
        "ncclDevKernel_AllReduce_Sum_bf16_RING_LL",
    ],
)
def test_ids_hashes_and_long_names_are_not_listed(writer, line):
    writer.add(LOG, [line.encode()])
    assert review.review_notes(writer.staged()) == []


def test_a_file_full_of_values_does_not_hide_a_single_one(writer):
    writer.add("hosts/head/logs/a.log", ["".join(f"got {generated(n, 32)}\n" for n in range(50)).encode()])
    writer.add(LOG, [b"step\n" * 1000, KEY.encode()])
    lines = review.review_notes(writer.staged())[0].splitlines()
    assert KEY[:6] in lines[1]
    assert len(lines) == 10
    assert len(review.review_notes(writer.staged(), everything=True)[0].splitlines()) > 45


def test_the_quick_check_says_what_it_skipped(writer, monkeypatch):
    monkeypatch.setattr(review, "_QUICK_BYTES", 10)
    writer.add(LOG, [KEY.encode()])
    assert review.review_notes(writer.staged())[0].startswith("1 large file was not checked")
    assert KEY[:6] in review.review_notes(writer.staged(), quick=False)[0]
