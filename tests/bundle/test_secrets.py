import gzip
import json
import re
import zipfile
from dataclasses import replace

import msgspec
import pytest

from raydoctor.api.masked_input import masked_view, redactor_for
from raydoctor.bundle import tables
from raydoctor.bundle.manifest import FileEntry, HostEntry, Manifest, Outcome
from raydoctor.bundle.masking import masked_manifest
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.repack import repack
from raydoctor.collect.settings import Settings
from raydoctor.redact.redactor import Redactor
from tests.support.analysis import FIXTURES, bundle_of, diagnose_bundle
from tests.support.credentials import SHAPED, generated

SECRET = generated("view")
WORKER = "hosts/a/logs/worker-1.out"


@pytest.mark.parametrize(
    "source",
    [
        {"cluster/jobs.json": [{"runtime_env": {"env_vars": {"ANY": SECRET}}}]},
        {"cluster/jobs.json": f'[{{"password": "{SECRET}"}}, {{"cut sho'},
        {"kubernetes/pods.json": [{"env": [{"name": "any", "value": SECRET}]}]},
        {"hosts/b/logs/monitor.log": f"{{'provider': {{'client_secret': '{SECRET}'}}}}\n"},
        {"hosts/b/logs/runtime_env_agent.log": f'{{"env_vars": {{"ANY": "{SECRET}"}}}}\n'},
        {"text/stdin": f"ray start --redis-password {SECRET}\n"},
    ],
)
def test_what_a_small_source_gives_away_is_masked_everywhere(source):
    view = masked_view(bundle_of({WORKER: f"one\ngot {SECRET}\nthree\n", **source}))
    assert view.get(WORKER).read() == b"one\ngot [masked]\nthree\n"
    assert not [member.path for member in view.members if SECRET.encode() in member.read()]


@pytest.mark.parametrize("variable", ["RAY_AUTH_TOKEN", "DB_PASSWORD"])
def test_the_readers_own_credentials_are_masked(monkeypatch, variable):
    monkeypatch.setenv(variable, SECRET)
    assert masked_view(bundle_of({WORKER: f"got {SECRET}"})).members[0].read() == b"got [masked]"


def test_a_password_in_the_readers_own_database_url_is_masked(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://etl:{SECRET}@db.example.com/sales")
    assert masked_view(bundle_of({WORKER: f"got {SECRET}"})).members[0].read() == b"got [masked]"


def wrapped_traceback(message):
    frame = '  File "/home/ray/anaconda3/lib/python3.11/site-packages/ray/_private/worker.py", line 9, in get'
    lines = ["Traceback (most recent call last):", frame, "    go()", frame, "    go()", message]
    return "".join(f"{line[start : start + 80]}\n" for line in lines for start in range(0, len(line), 80))


@pytest.mark.parametrize("printed", [SHAPED["github"], f"password={SECRET}", f"redis://:{SECRET}@db"])
def test_a_secret_is_masked_wherever_a_terminal_wrapped_it(printed):
    secret = SECRET if SECRET in printed else printed
    for column in range(80 - len(printed), 81):
        text = wrapped_traceback(f"{'ValueError: the hub refused':x<{column - 1}} {printed} today")
        masked = masked_view(bundle_of({"text/stdin": text})).members[0].read().decode()
        assert not [start for start in range(len(secret) - 5) if secret[start : start + 6] in masked], column
        assert "the hub refused" in masked


def test_a_report_never_puts_a_wrapped_secret_together():
    text = wrapped_traceback(f"{'ValueError: the hub refused':x<70} {SHAPED['github']} today")
    verdict = diagnose_bundle(bundle_of({"text/stdin": text})).verdict
    assert "[masked] today" in verdict


def test_json_without_secrets_keeps_its_layout():
    content = json.dumps([{"node_id": "ab", "state": "ALIVE"}], indent=4)
    assert masked_view(bundle_of({"cluster/nodes.json": content})).members[0].read() == content.encode()


def test_names_and_the_manifest_are_masked():
    name = f"text/{SHAPED['github']}.log"
    bundle = bundle_of({name: ""}, sources=[Outcome(source="x", status="failed", reason=f"--token {SECRET}")])
    bundle.members = [replace(bundle.members[0], origin=f"dump/{name}")]
    view = masked_view(bundle)
    assert (view.members[0].path, view.members[0].cited_as) == ("text/[masked].log", "dump/text/[masked].log")
    assert view.manifest.sources[0].reason == "--token [masked]"


def test_only_what_the_writer_made_is_passed_through():
    bundle = bundle_of({WORKER: "x"}, tool_version="1")
    bundle.manifest.files = [FileEntry(path=WORKER, size=1)]
    assert masked_view(bundle) is bundle
    bundle.members += bundle_of({"text/stdin": f"password={SECRET}"}).members
    assert masked_view(bundle).get("text/stdin").read() == b"password=[masked]"


def test_a_file_that_was_edited_after_it_was_written_is_masked():
    bundle = bundle_of({WORKER: f"x password={SECRET}"}, tool_version="1")
    bundle.manifest.files = [FileEntry(path=WORKER, size=1)]
    assert masked_view(bundle).get(WORKER).read() == b"x password=[masked]"


def test_a_member_that_cannot_be_masked_cannot_be_read():
    with pytest.raises(OSError, match="compressed"):
        masked_view(bundle_of({WORKER: gzip.compress(b"x")})).members[0].read()


def test_hosts_are_known_by_their_folders():
    redactor = redactor_for(bundle_of({"hosts/rack4-n17/logs/raylet.out": ""}), anonymize=True)
    assert redactor.text("on rack4-n17") == "on anon-host-1"


def test_no_pattern_can_break_a_manifest():
    manifest = Manifest(hosts=[HostEntry(name="a")], sources=[Outcome(source="logs", status="ok")])
    masked = masked_manifest(manifest, Redactor([".+"]))
    assert (masked.hosts[0].name, masked.sources[0].status) == ("[masked]", "ok")


def outline(bundle):
    findings = diagnose_bundle(bundle).findings
    return [(f.rule, f.severity, f.count, f.caused_by, len(f.nodes), len(f.evidence)) for f in findings]


def test_findings_are_the_same_after_anonymizing():
    def renamed(content):
        content = re.sub(rb'(hosts/|"(?:name|host|hostname)": ?")head\b', rb"\1rack4-n17", content)
        return content.replace(b"127.0.0.1", b"10.20.30.40")

    with zipfile.ZipFile(FIXTURES / "bundles" / "ray-2.60.zip") as archive:
        files = {renamed(name.encode()).decode(): renamed(archive.read(name)) for name in archive.namelist()}
    manifest = msgspec.json.decode(files.pop("manifest.json"), type=Manifest)
    original = replace(bundle_of(files), manifest=manifest)
    with BundleWriter(None, redactor_for(original, anonymize=True)) as writer:
        repack(original, Settings(max_size=None), writer)
        anonymized = writer.staged()
        assert outline(anonymized) == outline(original) != []
        content = tables.encode(anonymized.manifest) + b"".join(m.read() for m in anonymized.members)
    assert writer.redactor.stand_ins == {"rack4-n17": "anon-host-1", "10.20.30.40": "198.18.0.1"}
    assert not re.search(rb"rack4|10\.20\.30", content)
