import base64
import pickle

import pytest

from raydoctor.bundle import review
from raydoctor.bundle.manifest import Cut
from raydoctor.bundle.writer import BundleWriter
from raydoctor.redact.redactor import Redactor
from tests.support.credentials import generated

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


@pytest.mark.parametrize(("name", "value"), [("API_KEY", "abc12345xyz"), ("password", "Zx9kq1")])
def test_a_chosen_secret_that_a_later_log_names_is_removed_from_an_earlier_one(writer, name, value):
    writer.add(LOG, [f"rejected {value}\n".encode()])
    writer.add("hosts/head/logs/worker-2.out", [f"{name}={value}\n".encode()])
    review.mask_again(writer)
    assert contents(writer)[LOG] == "rejected [masked]\n"


def test_signed_urls_leave_room_for_a_password(writer):
    urls = "".join(f"GET https://b.io/o?X-Amz-Signature={generated(n, 32)}\n" for n in range(1100))
    writer.add(LOG, [b"rejected Winter2031\n"])
    writer.add("hosts/head/logs/worker-2.out", [f"{urls}password=Winter2031\n".encode()])
    review.mask_again(writer)
    assert contents(writer)[LOG] == "rejected [masked]\n"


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
