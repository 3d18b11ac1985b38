import bz2
import gzip
import io
import json
import lzma
import os
import sys
import threading
import zipfile

import pytest

from raydoctor.bundle.importers.inputs import open_inputs
from tests.support.analysis import FIXTURES, diagnose_path, only
from tests.support.archives import folder_of, tar_of, zip_of

NODE, OTHER_NODE = "a1" * 28, "b2" * 28
OLD, PREVIOUS, LATEST = (f"session_2024-05-0{day}_10-00-00_123456_7" for day in (1, 2, 3))
BUNDLE = FIXTURES / "bundles/ray-2.60-healthy.zip"


def logs(under="", node=NODE, address="10.0.0.1", hostname="head"):
    started = (
        f"[2024-05-03 10:00:01,000 I 84 84] (raylet) raylet.cc:129: Raylet of id, {node} started. Raylet "
        f"consists of node_manager and object_manager. node_manager address: {address}:43737 "
        f"object_manager address: {address}:36625 hostname: {hostname}\n"
    )
    return {
        f"{under}raylet.out": started,
        f"{under}monitor.log": "2024-05-03 10:00:00,368\tINFO monitor.py:689 -- Ray version: 2.9.3\n",
        f"{under}events/event_GCS.log": "",
    }


def host_logs(host, area="logs"):
    return set(logs(f"hosts/{host}/{area}/"))


def read(*inputs):
    """The manifest, and each member's citation and content by path."""
    with open_inputs([str(name) for name in inputs]) as bundle:
        return bundle.manifest, {member.path: (member.cited_as, member.read()) for member in bundle.members}


def saved(tmp_path, content, name="input"):
    (tmp_path / name).write_bytes(content)
    return tmp_path / name


@pytest.mark.parametrize(
    ("given", "cited"),
    [("", f"{LATEST}/logs/raylet.out"), (LATEST, "logs/raylet.out"), ("session_latest/logs", "raylet.out")],
)
def test_a_temp_session_or_logs_folder(tmp_path, given, cited):
    clutter = {f"{LATEST}/runtime_resources/a/raylet.out": "x", f"{LATEST}/ports_by_node.json": "{}"}
    folder_of(tmp_path, logs(f"{LATEST}/logs/") | clutter)
    (tmp_path / "session_latest").symlink_to(LATEST)
    manifest, members = read(tmp_path / given)
    assert set(members) == host_logs("head")
    assert members["hosts/head/logs/raylet.out"][0] == cited
    assert (manifest.ray_version, manifest.session, manifest.sources) == ("2.9.3", LATEST, [])
    assert [(host.addresses, host.node_ids) for host in manifest.hosts] == [(["10.0.0.1"], [NODE])]


def test_the_session_before_the_latest_is_previous_and_older_ones_are_gaps(tmp_path):
    files = logs(f"{OLD}/logs/") | logs(f"{PREVIOUS}/logs/", OTHER_NODE) | logs(f"{LATEST}/logs/")
    manifest, members = read(folder_of(tmp_path, files))
    assert set(members) == host_logs("head") | host_logs("head", "previous-logs")
    assert [(host.node_ids, host.previous_session_dir) for host in manifest.hosts] == [([NODE], PREVIOUS)]
    assert [gap.source for gap in manifest.sources] == [OLD]


def test_a_copy_of_the_latest_session_is_read_once(tmp_path):
    archive = zip_of(logs(f"ray/{LATEST}/logs/") | logs("ray/session_latest/logs/"))
    assert set(read(saved(tmp_path, archive))[1]) == host_logs("head")


@pytest.mark.parametrize(
    "pack",
    [
        zip_of,
        lambda files: zip_of(files, zipfile.ZIP_STORED),
        lambda files: zip_of(files, seekable=False),
        lambda files: zip_of({path.replace("/", "\\"): content for path, content in files.items()}),
        lambda files: zip_of(files | {"__MACOSX/logs/._raylet.out": b"\0\5\x16\7"}),
        lambda files: zip_of({"logs.tgz": tar_of(files)}),
        lambda files: tar_of({"logs.zip": zip_of(files)}),
        lambda files: gzip.compress(zip_of(files)),
        *(lambda files, kind=kind: tar_of(files, kind) for kind in ("", "gz", "bz2", "xz")),
    ],
)
def test_an_archive_is_known_by_its_content(tmp_path, pack):
    manifest, members = read(saved(tmp_path, pack(logs("./logs/")), "misnamed.txt"))
    assert {path: content.decode() for path, (_, content) in members.items()} == logs("hosts/head/logs/")
    assert manifest.sources == []


def test_a_cluster_dump(tmp_path):
    extras = {"pip_packages.txt": "ray==2.9.3\n", "meta/process_info.txt": "pid: 1\n"}
    dump = {
        "ray_head_3.8.0.1.tar.gz": tar_of(logs("logs/") | extras),
        "ray_node_3.8.0.2.tar.gz": tar_of(logs("logs/", OTHER_NODE, "10.0.0.2")),
        # `--local` on the head collects it twice.
        "local_node.tar.gz": tar_of(logs("logs/")),
    }
    _, members = read(saved(tmp_path, tar_of(dump)))
    beside = {"hosts/3.8.0.1/packages.txt", "hosts/3.8.0.1/process-info.txt"}
    assert set(members) == host_logs("3.8.0.1") | host_logs("3.8.0.2") | beside
    assert members["hosts/3.8.0.2/logs/raylet.out"][0] == "ray_node_3.8.0.2.tar.gz/logs/raylet.out"


def test_a_dump_made_by_ray_with_json_logs():
    report = diagnose_path(FIXTURES / "dumps/cluster-dump-2.60.tar.gz")
    crash = only(report, "native-crash")
    assert crash.evidence[0].file.startswith("local_node.tar.gz/logs/worker-")
    assert only(report, "worker-died").caused_by == crash.id
    assert (report.cluster.ray_version, report.gaps) == ("2.60.1", [])


def test_the_tree_of_kubectl_ray_log(tmp_path):
    files = logs("c-head-x7k2p/") | {"c-head-x7k2p/stdout.log": "up", "c-worker-9qm4z/stdout.log": "up"}
    stdouts = {"hosts/c-head-x7k2p/logs/stdout.log", "hosts/c-worker-9qm4z/logs/stdout.log"}
    assert set(read(folder_of(tmp_path, files))[1]) == host_logs("c-head-x7k2p") | stdouts


@pytest.mark.parametrize(
    ("session", "node_logs", "events"),
    [
        (f"cluster-history/raycluster/ns/c/{LATEST}", "{}/logs/", f"{NODE}/node_events/{NODE}-10-1.jsonl.gz"),
        (f"c_default/{LATEST}", "logs/{}/", f"node_events/{NODE}-10-1.jsonl.gz"),
    ],
    ids=["1.7", "1.6"],
)
def test_a_history_servers_tree(tmp_path, session, node_logs, events):
    groups = [{"placement_group_id": "g", "state": "PENDING"}]
    replies = {
        "api__v0__cluster_metadata": {"data": {"rayVersion": "2.52.0", "pythonVersion": "3.11.9"}},
        "timezone": {"offset": "-05:30", "value": "x"},
        "api__v0__placement_groups?detail=1&limit=10000": {"data": {"result": {"result": groups}}},
        "api__serve__applications": {"applications": {}},
        "api__data__datasets__01000000": {},
    }
    files = {f"fetched_endpoints/restful__{route}": json.dumps(reply) for route, reply in replies.items()}
    files |= logs(node_logs.format(NODE)) | logs(node_logs.format(OTHER_NODE), OTHER_NODE, hostname="worker")
    files[events] = gzip.compress(b"{}\n")
    tree = {f"{session}/{path}": content for path, content in files.items()}
    manifest, members = read(folder_of(tmp_path, tree | {f"cluster-metadata/raycluster/ns_c/{LATEST}": ""}))
    assert set(members) - host_logs("head") - host_logs("worker") == {
        "cluster/placement-groups.json",
        "cluster/serve.json",
        f"hosts/head/logs/node_events/{NODE}-10-1.jsonl",
    }
    assert json.loads(members["cluster/placement-groups.json"][1]) == groups
    assert members["hosts/head/logs/raylet.out"][0] == f"{session}/{node_logs.format(NODE)}raylet.out"
    assert (manifest.ray_version, manifest.python_version, manifest.sources) == ("2.52.0", "3.11.9", [])
    assert [(host.node_ids, host.utc_offset) for host in manifest.hosts] == [
        ([NODE], -19800),
        ([OTHER_NODE], -19800),
    ]


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, bz2.compress, lzma.compress, lambda text: text.decode().encode("utf-16")]
)
def test_one_file_is_pasted_text_in_utf_8(tmp_path, pack):
    path = saved(tmp_path, pack("héllo\n".encode()), "raylet.out")
    assert read(path)[1] == {"text/raylet.out": (str(path), "héllo\n".encode())}


def test_joined_gzip_streams_are_one_text(tmp_path):
    path = saved(tmp_path, gzip.compress(b"one\n") + gzip.compress(b"two\n"), "out.log.gz")
    assert read(path)[1] == {"text/out.log": (str(path), b"one\ntwo\n")}


def test_what_is_saved_beside_the_logs_is_pasted_text(tmp_path):
    _, members = read(folder_of(tmp_path, logs() | {"ps.txt": "PID", "debug_state.txt": "NodeManager:"}))
    assert set(members) - host_logs("head") == {"text/ps.txt", "hosts/head/logs/debug_state.txt"}


def test_a_shells_glob_of_a_logs_folder_is_that_folder(tmp_path):
    assert set(read(*sorted(folder_of(tmp_path, logs()).iterdir()))[1]) == host_logs("head")


def test_several_inputs_are_kept_apart_and_each_is_cited(tmp_path, monkeypatch):
    monkeypatch.chdir(folder_of(tmp_path, logs("a/") | logs("b/", OTHER_NODE) | {"c/out": "1", "d/out": "2"}))
    _, members = read("a", "b/", "c/out", "d/out", "a")
    assert set(members) == host_logs("head") | host_logs("head-2") | {"text/out", "text/2/out"}
    assert members["hosts/head-2/logs/raylet.out"][0] == "b/raylet.out"
    assert members["text/2/out"] == ("d/out", b"2")


def test_standard_input_and_pipes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"typed")))
    os.mkfifo(pipe := tmp_path / "63")
    threading.Thread(target=pipe.write_bytes, args=[b"piped"], daemon=True).start()
    assert read("-", pipe)[1] == {"text/stdin": ("stdin", b"typed"), "text/63": (str(pipe), b"piped")}


@pytest.mark.parametrize("form", ["unzipped", "zipped again", "on standard input"])
def test_a_bundle_in_any_form(tmp_path, monkeypatch, form):
    with zipfile.ZipFile(BUNDLE) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(BUNDLE.read_bytes())))
    given = {
        "unzipped": lambda: folder_of(tmp_path, files),
        "zipped again": lambda: saved(tmp_path, zip_of({f"b/{path}": data for path, data in files.items()})),
        "on standard input": lambda: "-",
    }[form]()
    manifest, members = read(given)
    assert {path: content for path, (_, content) in members.items()} == files
    expected = read(BUNDLE)[0]
    assert (manifest.hosts, manifest.sources, manifest.live) == (expected.hosts, expected.sources, True)


def test_a_bundle_with_a_paste(tmp_path):
    manifest, members = read(saved(tmp_path, b"text"), BUNDLE)
    assert set(members) == {"text/input", *read(BUNDLE)[1]}
    assert manifest.started_at == read(BUNDLE)[0].started_at


def test_of_two_bundles_one_gives_each_table(tmp_path):
    manifest, members = read(BUNDLE, saved(tmp_path, BUNDLE.read_bytes()))
    assert set(members) == set(read(BUNDLE)[1])
    assert any("raydoctor diff" in gap.reason for gap in manifest.sources)
