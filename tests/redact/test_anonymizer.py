import ipaddress

import pytest

from raydoctor.redact.redactor import Redactor


@pytest.fixture
def redactor():
    redactor = Redactor(anonymize=True)
    redactor.learn_identity("host", "gpu-box7.acme.org")
    redactor.learn_identity("user", "alice")
    return redactor


def test_stand_ins_agree_in_text_paths_streams_and_json(redactor):
    assert redactor.text("hosts/gpu-box7/logs/10.0.0.7.log") == "hosts/anon-host-1/logs/198.18.0.1.log"
    assert b"".join(redactor.stream([b"(f pid=1, ip=10.0.", b"0.7)"])) == b"(f pid=1, ip=198.18.0.1)"
    assert redactor.json([{"node:10.0.0.7": 1.0, "hostname": "gpu-box7.acme.org", "user": "alice"}]) == [
        {"node:198.18.0.1": 1.0, "hostname": "anon-host-1.example.com", "user": "anon-user-1"}
    ]
    assert redactor.stand_ins == {
        "gpu-box7": "anon-host-1",
        "gpu-box7.acme.org": "anon-host-1.example.com",
        "alice": "anon-user-1",
        "10.0.0.7": "198.18.0.1",
    }


@pytest.mark.parametrize(
    ("template", "original"),
    [
        ("connect to §:6379 failed", "34.201.5.77"),
        ("node §.", "10.0.0.12"),
        (r'"a\n§"', "192.168.1.4"),
        ("\x1b[36m§\x1b[0m", "172.16.0.3"),
        ("ipv6:[§]:6379", "2600:1f18:2a::17"),
        ("at §:63790", "fd00:10:244::5"),
        ("on § now", "ip-10-0-1-5.ec2.internal"),
        ("--address=§:6379", "train-head-svc.ml.svc.cluster.local"),
        ("GET https://§/api", "mlflow.acme.org"),
        ('File "/home/§/train.py"', "bob.smith"),
        ("/tmp/torchinductor_§/x", "alice"),
        ("owner <§>", "alice.w@acme.org"),
    ],
)
def test_identities_are_replaced_once(redactor, template, original):
    masked = redactor.text(template.replace("§", original))
    assert masked == template.replace("§", redactor.stand_ins[original])
    assert original not in masked
    assert redactor.text(masked) == masked


@pytest.mark.parametrize("escape", ["\x1b", "^[", "\\x1b", ""])
@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("<[01;32mbobby@rack4-n17<[00m:<[01;34m~/ray<[00m$ ray status", ["bobby", "rack4-n17"]),
        ("<[32mhostname<[0m: <[33mtrainer-a9<[0m", ["trainer-a9"]),
        ("<[35m/home/<[0m<[95mcarol<[0m", ["carol"]),
        ("wandb: Currently logged in as: <[33mcarol<[0m (<[33mvision-lab<[0m)", ["carol", "vision-lab"]),
        ("lost <[38;5;208mgpu-box7<[0m at <[38;5;208m10.0.0.7<[0m", ["gpu-box7", "10.0.0.7"]),
        ("lost <[01;31mgpu<[0m-box7", ["box7"]),
        ("<[36mnode<[0m10.0.0.7", ["10.0.0.7"]),
        ("<[36mtrainer |<[0m rack4-n17: [2026-03-01 14:00:00,000] [INFO] started", ["rack4-n17"]),
        ("**hostname**: trainer-a9", ["trainer-a9"]),
    ],
)
def test_colours_and_bold_hide_no_name(redactor, escape, template, names):
    text = template.replace("<", escape)
    for masked in (redactor.json({"message": text})["message"], redactor.text(text)):
        assert [name for name in names if name in masked] == []
        assert redactor.text(masked) == masked


def test_a_colour_code_can_end_a_labelled_name(redactor):
    assert "trainer" not in redactor.text("\x1b[33mhostname: trainer\x1b[0m is up")


def test_a_name_has_one_stand_in_however_it_is_coloured(redactor):
    assert (
        redactor.text("\x1b[31mgpu\x1b[1m-box7\x1b[0m gpu-box7") == "\x1b[31manon-host-1\x1b[0m anon-host-1"
    )


def test_addresses_stay_distinct_addresses(redactor):
    originals = [f"10.0.{n // 200}.{n % 200}" for n in range(600)] + ["fd00::1"]
    assert len({ipaddress.ip_address(redactor.text(address)) for address in originals}) == len(originals)


@pytest.mark.parametrize(
    "text",
    [
        "127.0.0.1:8265 0.0.0.0 [::1]:6379 localhost 255.255.255.0",
        "nvidia-curand-cu12==10.3.2.106 opencv-python>=4.8.0.74 libcudnn.so.8.9.2.26",
        "opencv-python      4.8.0.74",
        "opencv_python-4.8.0.74-cp37-abi3.whl",
        'version 1.2.3.4, v5.6.7.8, {"kernel": "5.15.0.1.2", "cuda_version": "12.1.3.1"}',
        "2024-05-01 12:30:45,123 2024:10:10 0000:3b:00.0 ray::rpc::Face::Add",
        "/home/ray/anaconda3 root ubuntu malice https://docs.ray.io/en/latest git@github.com:a/b",
        "@ray.remote memcpy@GLIBC_2.14 ray._private.internal jdk.internal.reflect",
    ],
)
def test_what_identifies_no_one_survives(redactor, text):
    assert redactor.text(text) == text


def test_names_are_learnt_from_tables():
    redactor = Redactor(anonymize=True)
    redactor.learn([{"hostname": "rack4-n17", "cmdline": ["/home/carol/bin/python"]}])
    assert redactor.text("carol on rack4-n17") == "anon-user-1 on anon-host-1"


def test_a_name_that_is_also_a_word_goes_only_where_names_stand(redactor):
    redactor.learn_identity("user", "max")
    redactor.learn_identity("host", "head")
    assert (
        redactor.text("max_retries, max 3, /home/max/x, head")
        == "max_retries, max 3, /home/anon-user-2/x, head"
    )


def test_nothing_is_replaced_unless_asked():
    redactor = Redactor()
    redactor.learn_identity("user", "alice")
    assert redactor.text("alice at 10.0.0.7") == "alice at 10.0.0.7"
    assert redactor.stand_ins == {}
